"""summary.json: the fit's keys, and those of the run around it."""

import functools
from typing import Any

from typing_extensions import TypedDict

from gddist.fit.summary import FitSummary
from gddist.runs.store import FORMAT, RunFolder


class NoticeSummary(TypedDict):
    kind: str
    column: str | None
    count: int | None
    message: str


class Summary(FitSummary, total=False):
    format: int
    run_id: str
    run_dir: str
    name: str
    loss: str
    method: str
    state: str
    phase: str | None
    started: str
    ended: str | None
    seconds: dict[str, float]  # by phase
    notices: list[NoticeSummary]
    versions: dict[str, str]
    error: str | None
    invalid: bool  # whether the error is in the job or its data
    retryable: bool
    storage_failures: int  # with no progress between them
    attempt: int
    driver: dict[str, Any]  # its last heartbeat
    driver_worker: str
    checkpoint: dict[str, int] | None
    layout: dict[str, Any] | None


def first_summary(folder: RunFolder, job: dict[str, Any], started: str) -> Summary:
    """Of a run that has done nothing yet. Every later summary has these keys too."""
    return {
        "format": FORMAT,
        "run_id": folder.run_id,
        "run_dir": folder.url,
        "name": job["name"],
        "state": "queued",
        "phase": "start",
        "loss": job["model"]["loss"],
        "method": job["optimizer"]["method"],
        "started": started,
        "verdict": None,
        "stopped_by": None,
        "evidence": None,
        "advice": None,
        "cost": None,
        "estimated_gap": None,
        "iterations": None,
        "passes": None,
        "rows": None,
        "learning_rate": None,
        "metrics": None,
        "error": None,
        "checkpoint": None,
        "layout": None,
        "ended": None,
        "suggested": {},
        "notices": [],
        "seconds": {},
        "versions": {},
        "attempt": 0,
        "driver": {},
    }


_ALWAYS = set(first_summary(RunFolder(""), {"name": "", "model": {"loss": ""}, "optimizer": {"method": ""}}, ""))
_WITH_A_VERDICT = ("verdict", "evidence", "advice", "iterations", "passes", "l1", "l2", "candidate", "candidates")
_STATES = ("queued", "running", "succeeded", "failed", "cancelled", "lost")


def checked_summary(saved: Any) -> Summary:
    """Raises ValueError unless it is whole, and every value has its type."""
    check_types(saved)
    has_verdict = saved.get("verdict") or saved.get("state") == "succeeded"
    lacks_verdict = has_verdict and any(saved.get(key) is None for key in _WITH_A_VERDICT)
    lacks_leader = ("candidates" in saved) != ("candidate" in saved)
    if _ALWAYS - saved.keys() or saved["state"] not in _STATES or lacks_verdict or lacks_leader:
        raise ValueError("The summary is not whole.")
    summary: Summary = saved
    return summary


def check_types(saved: Any) -> None:
    """Raises ValueError for a value of the wrong type."""
    _checker().validate_python(saved, strict=True)


@functools.cache
def _checker() -> Any:
    from pydantic import TypeAdapter  # slow to import

    return TypeAdapter(Summary)
