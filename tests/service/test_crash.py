"""An unexpected exception in a driver. Those on a cluster are in execution/test_scheduler.py."""

from pathlib import Path

import pytest
from samples import table

import gddist

# Python imports this as it starts. The disk then fails in a way that nothing expects, as the model is saved.
FAULT = """
import logging, os

def faulty_replace(source, target, usual=os.replace):
    if str(target).endswith("model.json"):
        logging.getLogger("distributed.core").error("A library's complaint")
        raise KeyError("no such luck")
    usual(source, target)

os.replace = faulty_replace
"""


@pytest.mark.parametrize("detach", [False, True])
def test_a_crash_leaves_its_traceback_in_the_run_folder(job_file, command, tmp_path, detach):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(FAULT)
    words, env = ["submit", job_file(table()), "--run-id", "run"], {"PYTHONPATH": str(site)}
    if detach:
        command(*words, "--detach", env=env)
        shown = command("wait", "run", status=1).stdout
    else:
        shown = command(*words, env=env, status=1).stderr
    (path,) = Path(tmp_path, "runs/run").glob("traceback-*.txt")
    assert f"Unexpected KeyError('no such luck'). The traceback is in {path}\n" in shown
    assert "in faulty_replace" in path.read_text()
    assert ("complaint" in path.read_text(), "complaint" in shown) == (True, False)
    assert gddist.resume(path.parent).summary["state"] == "succeeded"
