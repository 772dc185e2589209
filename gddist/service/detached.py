"""Drivers that outlive their submitter: a process of their own, or a task on the scheduler's workers."""

import os
import subprocess
import sys
import threading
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
from gddist.service.driver import Driver

if TYPE_CHECKING:
    from gddist.execution.connect import Access

_COMMAND = ["-P", "-m", "gddist.service.detached"]
_MOST_RESTARTS = 20  # with no new checkpoint between them


def start_process(attempt: Attempt) -> subprocess.Popen[bytes]:
    nowhere = subprocess.DEVNULL
    command = [sys.executable, *_COMMAND, attempt.folder.url, str(attempt.number)]
    process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
    threading.Thread(target=process.wait, daemon=True).start()  # or it would linger as a zombie
    return process


def _processes_to_wait_for(store: str) -> int:
    """The queue of a store's runs on this machine is their processes, oldest first."""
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
    claim = latest_lease(folder)
    if claim and claim.number == handed_over and (attempt := Attempt.claim(folder, handed_over + 1, claim.request)):
        with suppress(GddistError, KeyboardInterrupt):  # the run's summary has it
            job = load_job(claim.request.job)
            Driver(attempt, job, Progress()).run(lambda: _processes_to_wait_for(os.path.dirname(url)))


def drive_as_task(access: "Access", url: str, order_id: str, first: int, expected: int) -> None:
    """The submitter's attempt was `first`. When this task was sent, the latest was `expected`."""
    from threadpoolctl import threadpool_limits

    from gddist.execution.connect import open_connection
    from gddist.execution.dask.launch import launch

    folder = RunFolder(url)
    claim, summary = latest_lease(folder), status.written_summary(folder)
    if not claim or claim.request.id != order_id or summary["state"] not in status.LIVE:
        return
    job = load_job(claim.request.job)
    if claim.number > expected:  # a restart, which Dask holds against this task. A fresh task has a clean record
        with open_connection(job.cluster, access) as connection:
            launch(connection, drive_as_task, url, order_id, first, claim.number)
        return
    if not (attempt := Attempt.claim(folder, claim.number + 1, claim.request, watch_process=False)):
        return
    if claim.number - max(first, (summary["checkpoint"] or {}).get("attempt", 0)) > _MOST_RESTARTS:
        error = f"The driver's worker died {_MOST_RESTARTS} times with no progress. It may need more memory."
        Journal(attempt, Progress()).end_unstarted("failed", error)
        return
    threadpool_limits(1, "blas")  # for good: drivers that share a worker would undo each other's limit
    with suppress(GddistError):
        Driver(attempt, job, Progress(), access).run()


if __name__ == "__main__":
    from gddist.service.process import as_command

    with as_command():
        drive_as_process(sys.argv[1], int(sys.argv[2]))
