"""Drivers that outlive their submitter: a process of their own, or a task on the scheduler's workers."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from gddist.core import environment
from gddist.core.errors import GddistError
from gddist.job.load import load_job
from gddist.progress import Progress
from gddist.runs import status
from gddist.runs.attempt import Attempt, latest_lease
from gddist.runs.journal import Journal
from gddist.runs.store import RunFolder
from gddist.service.crash import record_crash
from gddist.service.driver import Driver

if TYPE_CHECKING:
    from gddist.execution.dask.connection import Access

_COMMAND = ["-P", "-m", "gddist.service.detached"]
_MOST_RESTARTS = 20  # with no new checkpoint between them


def start_process(attempt: Attempt) -> subprocess.Popen[bytes]:
    nowhere = subprocess.DEVNULL
    command = [sys.executable, *_COMMAND, attempt.folder.url, str(attempt.number)]
    process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
    threading.Thread(target=process.wait, daemon=True).start()  # or it would linger as a zombie
    return process


def _processes_to_wait_for(store: str) -> int:
    """Counts the runs that must end first. A store's queue on this machine is its runs' processes, oldest first."""
    found = [
        (process.info["create_time"], process.pid)
        for process in psutil.process_iter(["cmdline", "create_time", "status"])
        if (words := process.info["cmdline"] or [])[1:-2] == _COMMAND
        and os.path.dirname(words[-2]) == store
        and process.info["status"] != psutil.STATUS_STOPPED
    ]
    place = [pid for _, pid in sorted(found)].index(os.getpid())
    return environment.wait_at(place)


def drive_as_process(url: str, handed_over: int) -> None:
    folder = RunFolder(url)
    lease = latest_lease(folder)
    if lease and lease.number == handed_over and (attempt := Attempt.claim(folder, handed_over + 1, lease.request)):
        with suppress(KeyboardInterrupt):  # the run's summary has it
            _drive(attempt, runs_to_wait_for=lambda: _processes_to_wait_for(os.path.dirname(url)))


def drive_as_task(access: "Access", url: str, request_id: str, first: int, expected: int) -> None:
    """Drives a run from a worker. The submitter's attempt was `first`, and the latest was `expected` at launch."""
    from gddist.execution.dask.connection import join_scheduler
    from gddist.execution.dask.launch import launch

    folder = RunFolder(url)
    lease, summary = latest_lease(folder), status.written_summary(folder)
    if not lease or lease.request.id != request_id or summary["state"] not in status.LIVE:
        return
    if lease.number > expected:  # a restart, which Dask holds against this task. A fresh task has a clean record
        with join_scheduler(lease.request.job["cluster"]["address"], access) as connection:
            launch(connection, drive_as_task, url, request_id, first, lease.number)
        return
    if not (attempt := Attempt.claim(folder, lease.number + 1, lease.request, watch_process=False)):
        return
    if lease.number - max(first, (summary["checkpoint"] or {}).get("attempt", 0)) > _MOST_RESTARTS:
        error = f"The driver's worker died {_MOST_RESTARTS} times with no progress. It may need more memory."
        Journal(attempt, Progress()).end_unstarted("failed", error)
        return
    _drive(attempt, access)


def _drive(attempt: Attempt, access: "Access | None" = None, runs_to_wait_for: Callable[[], int] | None = None) -> None:
    """Runs the driver. No one sees this process's output, so whatever ends the run goes to its folder."""
    with suppress(GddistError):  # the summary has it, or else the run is seen as lost
        try:
            driver = Driver(attempt, load_job(attempt.request.job), Progress(), access)
        except GddistError:
            raise
        except Exception as error:
            message = record_crash(attempt, error)
            Journal(attempt, Progress()).end_unstarted("failed", message)
        else:
            driver.run(runs_to_wait_for)


if __name__ == "__main__":
    from gddist.service.process import as_command

    with as_command():
        drive_as_process(sys.argv[1], int(sys.argv[2]))
