"""What a container starts from: a built image, or a stand-in made of this machine's files."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from control_plane import REPOSITORY
from processes import run

import gddist

_OWN_MOUNTS = {"dev", "etc", "proc", "sys", "tmp"}
_FROM_ETC = ("alternatives", "group", "ld.so.cache", "nsswitch.conf", "passwd", "python3", "python3.11", "ssl")


@dataclass
class Image:
    files: dict[str, Path]  # by their place in the container
    env: dict[str, str]
    entrypoint: list[str]
    kernels: Path


def built(root, inspection):
    config = json.loads(inspection.read_text())["OCIv1"]["config"]
    files = {f"/{path.name}": path for path in root.iterdir() if path.name not in _OWN_MOUNTS}
    # File by file, which leaves room for mounts beside them.
    files |= {f"/etc/{name}": root / "etc" / name for name in _FROM_ETC}
    env = dict(item.split("=", 1) for item in config["Env"])
    return Image(files, env, config["Entrypoint"], root / "opt/gddist/kernels")


def stand_in(folder):
    """Laid out as the Dockerfile does it, around the venv that runs the tests."""
    kernels = folder / "kernels"
    run(sys.executable, "-m", "gddist.warmup", env=os.environ | {"NUMBA_CACHE_DIR": str(kernels)})
    shared = ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", sys.base_prefix, sys.prefix, *gddist.__path__]
    files = {path: Path(path) for path in shared if Path(path).exists()}
    files |= {"/opt/gddist/kernels": kernels, "/opt/gddist/entrypoint.sh": REPOSITORY / "deploy/entrypoint.sh"}
    env = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin", "HOME": "/tmp", "NUMBA_CACHE_DIR": "/tmp/kernels"}
    return Image(files, env, ["/opt/gddist/entrypoint.sh"], kernels)
