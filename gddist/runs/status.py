"""What a run's summary says of its state, once its driver's silence is taken into account."""

import datetime
import os
import socket
from typing import Any

from gddist.core import environment
from gddist.core.errors import CANCELLED_STATUS
from gddist.optim import RAISABLE
from gddist.runs.damage import damaged, has_shape, parsing
from gddist.runs.store import STATE, SUMMARY, RunFolder, parse_json
from gddist.runs.summary import Summary, checked_summary

LIVE = ("queued", "running")
_REQUIRE_CONVERGED = f"{STATE}/require-converged"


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


def check_heartbeat(driver: dict[str, Any], url: str) -> None:
    if not has_shape(driver, {"heartbeat": str, "timeout": int | float, "machine": str, "pid": int | None}):
        raise damaged(url)
    with parsing(url):
        _silence(driver)


def _silence(driver: dict[str, Any]) -> float:
    return (datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(driver["heartbeat"])).total_seconds()


def is_lost(driver: dict[str, Any]) -> bool:
    if _silence(driver) > driver["timeout"]:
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


def parse_summary(content: bytes, folder: RunFolder) -> Summary:
    saved = parse_json(content, url := f"{folder.url}/{SUMMARY}")
    with parsing(url):
        summary = checked_summary(saved)
    check_heartbeat(summary["driver"], url)
    return summary


def written_summary(folder: RunFolder) -> Summary:
    """As its driver last wrote it."""
    return parse_summary(folder.read(SUMMARY), folder)


def as_seen(summary: Summary, folder: RunFolder) -> Summary:
    if summary["state"] in LIVE and is_lost(summary["driver"]):
        again = written_summary(folder)  # the driver may have ended in the meantime
        summary = {**again, "state": "lost"} if again["driver"] == summary["driver"] else again
    return {**summary, "run_dir": folder.url}  # the folder may have been moved


def read_summary(folder: RunFolder) -> Summary:
    return as_seen(written_summary(folder), folder)


def is_finished(summary: Summary) -> bool:
    """Whether it got as far as a verdict. Any other run that has ended can be resumed."""
    return summary["state"] in ("succeeded", "failed") and summary["verdict"] is not None


def should_be_retried(summary: Summary) -> bool:
    """Whether `resume --lost` takes it up."""
    return bool(summary["state"] == "lost" or (summary["state"] == "failed" and summary.get("retryable")))


def require_converged(folder: RunFolder) -> None:
    """Records the requirement, not its outcome: so it can be written before the run ends, and by any process."""
    if not folder.has(_REQUIRE_CONVERGED):
        folder.write(_REQUIRE_CONVERGED, b"")


def is_accepted(summary: Summary) -> bool:
    """Whether it has a model that no `--require-converged` rejects."""
    return bool(summary["state"] == "succeeded") and (
        summary["verdict"] == "converged" or not RunFolder(summary["run_dir"]).has(_REQUIRE_CONVERGED)
    )


def can_go_on(summary: Summary) -> bool:
    """Of a finished run: whether raising a limit would make a difference."""
    return any(candidate["stopped_by"] in RAISABLE for candidate in summary["candidates"])


def exit_status(summary: Summary) -> int:
    by_state = {"queued": 0, "running": 0, "succeeded": 0, "cancelled": CANCELLED_STATUS}
    return by_state.get(summary["state"], 2 if summary.get("invalid") else 1)
