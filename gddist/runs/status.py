"""What a run's summary says of its state, once its driver's silence is taken into account."""

import datetime
import os
import socket
from typing import Any

from gddist import environment
from gddist.errors import CANCELLED_STATUS
from gddist.optim import RAISABLE
from gddist.runs.store import SUMMARY, RunFolder

LIVE = ("queued", "running")


def now() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def _this_machine() -> str:
    """Where a process id means the same process. Containers can share a host name."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.stat(namespace).st_ino}" if os.path.exists(namespace) else socket.gethostname()


def heartbeat(watch_process: bool) -> dict[str, Any]:
    """`watch_process`: whether the run is lost as soon as this process is. Dask would start a task again."""
    pid = os.getpid() if watch_process else None
    return {"heartbeat": now(), "timeout": environment.timeout(), "machine": _this_machine(), "pid": pid}


def is_lost(driver: dict[str, Any]) -> bool:
    silence = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(driver["heartbeat"])
    if silence.total_seconds() > driver["timeout"]:
        return True
    if not driver["pid"] or driver["machine"] != _this_machine():
        return False
    import psutil

    try:
        return psutil.Process(driver["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def as_seen(summary: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
    if summary["state"] in LIVE and is_lost(summary["driver"]):
        again = folder.read_json(SUMMARY)  # the driver may have ended in the meantime
        summary = again | {"state": "lost"} if again["driver"] == summary["driver"] else again
    return summary | {"run_dir": folder.url}  # the folder may have been moved


def read_summary(folder: RunFolder) -> dict[str, Any]:
    return as_seen(folder.read_json(SUMMARY), folder)


def is_finished(summary: dict[str, Any]) -> bool:
    """Whether it got as far as a verdict. Any other run that has ended can be resumed."""
    return summary["state"] in ("succeeded", "failed") and summary["verdict"] is not None


def can_go_on(summary: dict[str, Any]) -> bool:
    """Of a finished run: whether raising a limit would make a difference."""
    return any(candidate["stopped_by"] in RAISABLE for candidate in summary["candidates"])


def exit_status(summary: dict[str, Any]) -> int:
    by_state = {"queued": 0, "running": 0, "succeeded": 0, "cancelled": CANCELLED_STATUS}
    return by_state.get(summary["state"], 2 if summary.get("invalid") else 1)
