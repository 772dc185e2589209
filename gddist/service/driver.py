"""The driver: one function, whether it runs in the terminal, in a detached process, or as a task on a cluster."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from gddist.core.errors import (
    Cancelled,
    ClusterLost,
    GddistError,
    InvalidInput,
    Stopped,
    StorageError,
    Superseded,
    Unreachable,
)
from gddist.core.messages import plural
from gddist.job import yaml_text
from gddist.job.schema import Job
from gddist.progress import Progress
from gddist.runs import status, store
from gddist.runs.attempt import Attempt
from gddist.runs.journal import Journal
from gddist.service.crash import record_crash

if TYPE_CHECKING:
    from gddist.execution.dask.connection import Access
    from gddist.runs.cost_log import CostLog

_QUEUE_POLL = 0.2
_MOST_STORAGE_FAILURES = 10  # with no progress between them


class Driver:
    def __init__(self, attempt: Attempt, job: Job, progress: Progress, access: "Access | None" = None) -> None:
        self._job, self._access, self._folder = job, access, attempt.folder
        self._worker = access.worker if access else None
        self._journal = Journal(attempt, progress)
        self._log: CostLog | None = None
        self._started_from = self._checkpointed_iterations()

    def run(self, runs_to_wait_for: Callable[[], int] | None = None) -> None:
        """Trains, and records how the run ends. Raises whatever ended it, unless that was a verdict or `cancel`."""
        journal = self._journal
        try:
            with _signals_heard(journal):
                with journal.beating(self._check_worker):
                    files = self._train(runs_to_wait_for)
                self._end("succeeded" if files else "failed", files)
        except BaseException as error:
            reason = journal.stop_reason if isinstance(error, Stopped) and journal.stop_reason else error
            with suppress(GddistError):  # if the store fails too, the run will be seen as lost
                self._end_early(reason)
            if not isinstance(reason, Cancelled):
                raise reason from reason.__cause__
        else:
            self._tidy()

    def _train(self, runs_to_wait_for: Callable[[], int] | None) -> dict[str, bytes]:
        journal, job = self._journal, self._job
        if journal.attempt.number == 1:
            journal.insist({store.JOB: yaml_text.dump(journal.attempt.request.job).encode()})
        elif journal.attempt.cancel_requested():
            raise Cancelled
        elif not self._worker:
            journal.insist({})
        if runs_to_wait_for:
            self._wait_in_queue(runs_to_wait_for)
        with ExitStack() as stack:
            from gddist.execution.connect import describe_cluster, open_connection

            with journal.phase("cluster", describe_cluster(job.cluster)):
                connection = stack.enter_context(open_connection(job.cluster, self._access, self._folder.url))
            if self._worker:
                journal.update({"driver_worker": self._worker.address})
                journal.event(f"Attempt {journal.attempt.number} is driven from {self._worker.address}.")
                journal.insist({})  # tells the submitter that the run has its place in the queue
            self._wait_in_queue(connection.runs_to_wait_for)
            from gddist.runs.checkpoint import Checkpoint
            from gddist.runs.cost_log import CostLog
            from gddist.service.training import train

            checkpoint = Checkpoint.of(self._folder)
            self._log = CostLog.at(self._folder, checkpoint)
            return train(job, connection, journal, self._log, checkpoint)

    def _wait_in_queue(self, runs_to_wait_for: Callable[[], int]) -> None:
        if waiting := runs_to_wait_for():
            with self._journal.phase("queue", f"waiting for {plural(waiting, 'run')} to end"):
                while runs_to_wait_for():
                    self._journal.check()
                    time.sleep(_QUEUE_POLL)

    def _check_worker(self) -> None:
        if self._access:
            self._access.check_worker()

    def _end_early(self, reason: BaseException) -> None:
        journal, cancelled = self._journal, isinstance(reason, Cancelled | KeyboardInterrupt)
        self._check_worker()
        cluster_gone = isinstance(reason, ClusterLost | Unreachable)
        if isinstance(reason, Superseded) or (self._worker and cluster_gone):  # Dask may yet start the task again
            return None
        if (
            journal.attempt.number == 1
            and isinstance(reason, InvalidInput | Unreachable)
            and not self._folder.has(store.INPUTS)
        ):
            journal.attempt.check()
            return self._folder.discard()  # a refused job is not a run
        if cancelled:
            state, message = "cancelled", None
        elif isinstance(reason, GddistError):
            state, message = "lost" if cluster_gone else "failed", str(reason)
        else:
            state, message = "failed", record_crash(journal.attempt, reason)
        journal.update({"verdict": None, "error": message, "invalid": isinstance(reason, InvalidInput)})
        if isinstance(reason, StorageError):
            self._count_storage_failure()
        try:
            self._end(state, {})
        except GddistError:  # there may be room for the summary alone
            journal.publish()
        except Exception as error:  # in making the report, which may be what crashed in the first place
            journal.update({"state": "failed", "error": record_crash(journal.attempt, error)})
            journal.publish()

    def _checkpointed_iterations(self) -> int | None:
        return (self._journal.summary["checkpoint"] or {}).get("iterations")

    def _count_storage_failure(self) -> None:
        stuck = self._checkpointed_iterations() == self._started_from
        failures = 1 + (self._journal.summary.get("storage_failures", 0) if stuck else 0)
        self._journal.update({"storage_failures": failures, "retryable": failures < _MOST_STORAGE_FAILURES})

    def _end(self, state: str, files: dict[str, bytes]) -> None:
        from gddist.report.page import render_report
        from gddist.runs.cost_log import parquet_bytes, read_costs

        journal = self._journal
        journal.mark_ended(state)
        summary = journal.summary
        trained = "candidates" in summary
        costs, shown = (self._log.table(), summary) if self._log and trained else read_costs(self._folder, summary)
        files = files | {store.COSTS: parquet_bytes(costs), store.REPORT: render_report(self._folder, shown, costs)}
        if summary["verdict"] == "diverged":  # it may have had a model before its limits were raised
            journal.attempt.check()
            self._folder.remove(store.MODEL, store.COEFFICIENTS)
        journal.insist(files)

    def _tidy(self) -> None:
        if not status.can_go_on(self._journal.summary):
            with suppress(GddistError):
                self._journal.attempt.remove_checkpoint()


@contextmanager
def _signals_heard(journal: Journal) -> Iterator[None]:
    """Holds Ctrl-C back until the round ends, so that it can be checkpointed. A second one is not held back."""

    def hear(*_: Any) -> None:
        if journal.stop_reason or not journal.has_work_to_save:
            raise KeyboardInterrupt
        journal.stop(KeyboardInterrupt())

    in_main = threading.current_thread() is threading.main_thread()
    usual = signal.default_int_handler
    heard = [number for number in (signal.SIGINT, signal.SIGTERM) if in_main and signal.getsignal(number) is usual]
    for number in heard:
        signal.signal(number, hear)
    try:
        yield
    finally:
        for number in heard:
            signal.signal(number, usual)
