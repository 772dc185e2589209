"""The cores, memory and disk that a job may use on this machine, within the limits of its container."""

import math
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from gddist.options.sections import Cluster
from gddist.options.values import byte_count

_DEFAULT_MEMORY_FRACTION = 0.75
_MEMORY_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes", "memory.soft_limit_in_bytes")


def threads_per_worker(settings: Cluster) -> int:
    return settings.threads or max(usable_cores() // (settings.workers or 1), 1)


def memory_per_worker(settings: Cluster) -> int:
    if settings.memory:
        return min(byte_count(settings.memory), usable_memory())
    return int(usable_memory() * _DEFAULT_MEMORY_FRACTION / (settings.workers or 1))


def scratch_folder() -> str:
    """The folder for rows that don't fit in memory, named by the variable that a Dask worker reads."""
    folder = os.environ.get("DASK_TEMPORARY_DIRECTORY") or tempfile.gettempdir()
    with suppress(OSError):  # it is reported if a job comes to need the folder
        os.makedirs(folder, exist_ok=True)
    return folder


def usable_cores(root: Path = Path("/")) -> int:
    """The least of this process's CPU affinity and its cgroups' quotas, rounded up. `root` holds /proc and /sys."""
    counts = [os.cpu_count() or 1]
    if sys.platform == "linux":
        counts.append(len(os.sched_getaffinity(0)))
    for group in _cgroups("cpu", root):
        version_2 = _positive_numbers(group / "cpu.max")
        match version_2 or _positive_numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def usable_memory(root: Path = Path("/")) -> int:
    """The least of the machine's memory and this process's limits, in bytes. `root` holds /proc and /sys."""
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        _, hard_limit = psutil.Process().rlimit(psutil.RLIMIT_RSS)  # as batch schedulers set
        if hard_limit > 0:
            limits.append(hard_limit)
    for group in _cgroups("memory", root):
        limits += _positive_numbers(*(group / name for name in _MEMORY_LIMIT_FILES))
    return min(limits)


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors. A container sees its own group as the topmost."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            group = PurePosixPath(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            yield from (mount / folder for folder in (group, *group.parents))


def _positive_numbers(*files: Path) -> list[int]:
    """The numbers in these files, without the `max`, -1 or 0 that stands for no limit."""
    return [int(word) for file in files for word in _text(file).split() if word.isdigit() and int(word) > 0]


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text()
    return ""
