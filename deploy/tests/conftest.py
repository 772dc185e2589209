import os
from pathlib import Path

import images
import pytest
from control_plane import control_plane


def pytest_sessionstart():
    if not os.environ.get("GDDIST_TEST_ISOLATED"):
        pytest.exit("These tests change the network. Run them through deploy/test.sh, which gives them their own.", 2)
    for name in list(os.environ):
        if name.startswith(("AWS_", "DASK_", "HELM_", "KUBE", "GDDIST_STORE")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.umask(0o022)  # the pods' user reads what the tests write


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as started:
        yield started


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    if root := os.environ.get("GDDIST_TEST_IMAGE_ROOT"):
        return images.built(Path(root), Path(os.environ["GDDIST_TEST_IMAGE_JSON"]))
    return images.stand_in(tmp_path_factory.mktemp("image"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The servers' and pods' logs are deleted at the end, so a failure shows their last lines."""
    report = yield
    if report.failed:
        for log in sorted(Path(item.config.option.basetemp).glob("**/*.log")):
            if lines := log.read_text(errors="replace").replace("\0", "").splitlines()[-25:]:
                report.sections.append((f"{log.parent.name}/{log.name}", "\n".join(line[:300] for line in lines)))
    return report
