"""Starts a new run, or a new attempt at an old one."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gddist.core import environment
from gddist.core.errors import GddistError, InvalidInput, Superseded
from gddist.job import yaml_text
from gddist.job.load import load_job
from gddist.job.schema import Job
from gddist.optim import RAISABLE
from gddist.options.rules import applicable_settings
from gddist.progress import Progress
from gddist.runs import index, status, store
from gddist.runs.attempt import Attempt, Lease, RunRequest, first_format, latest_lease
from gddist.runs.inputs import changed_inputs
from gddist.runs.journal import Journal
from gddist.runs.store import RunFolder
from gddist.runs.summary import Summary
from gddist.service.driver import Driver
from gddist.service.run import Run
from gddist.service.watch import POLL_SECONDS, live_summary, wait

if TYPE_CHECKING:
    from gddist.execution.dask.connection import Access, DaskConnection


@dataclass(frozen=True)
class Starter:
    progress: Progress
    warn: Callable[[str], None]  # of what the caller must hear, even with no one watching the progress
    detach: bool = False
    require_converged: bool = False
    access: "Access | None" = None

    def submit(self, job: Job, run_id: str | None) -> RunFolder:
        """Starts a run. Under a `run_id`, a finished one is returned, a live one awaited, and any other resumed."""
        assert job.output
        index.check_writable(job.output)
        digest = _digest(job)
        while True:
            folder = (
                index.new_folder(job.output, job.name) if run_id is None else index.named_folder(job.output, run_id)
            )
            if run_id is None or not (lease := latest_lease(folder)):
                if run_id is not None and set(folder.names("")) - {store.STATE} and not latest_lease(folder):
                    raise InvalidInput(f"--run-id {run_id}: {folder.url} holds other files. Choose another id.")
                if self._start(folder, 1, _with_earlier_run_found(job), digest):
                    return folder
            elif lease.request.digest != digest and not _is_retry_from_format_1(folder, lease, job):
                raise InvalidInput(
                    f"--run-id {run_id} belongs to a different job, in {folder.url}/{store.JOB}. Choose another id."
                )
            elif self._retry(folder, lease, job):
                return folder

    def _retry(self, folder: RunFolder, lease: Lease, job: Job) -> bool:
        """Returns, awaits or resumes the run. False if another driver has taken it, and it needs another look."""
        summary = live_summary(folder, lease)
        self._record_requirement(folder)
        if summary and summary["state"] in status.LIVE:
            self.progress.event(f"The run {folder.run_id} has already been started.")
            if self.detach:
                return not self._falls_silent(folder, summary)
            return bool(wait(folder)["state"] != "lost")
        if summary and status.is_finished(summary):
            self._warn_of_changed_inputs(folder, job)
            return True
        resumed = load_job(lease.request.job).model_copy(update={"cluster": job.cluster})
        return self._start(folder, lease.number + 1, resumed, lease.request.digest)

    def _record_requirement(self, folder: RunFolder) -> None:
        if self.require_converged:
            status.require_converged(folder)

    def _warn_of_changed_inputs(self, folder: RunFolder, job: Job) -> None:
        from gddist.service.preflight import versions_seen_here

        returned = f"The finished run {folder.run_id} is returned as it is"
        try:
            if changes := changed_inputs(folder, versions_seen_here(job, folder)):
                self.warn(f"{returned}, but its input files have changed ({changes}). To train on them, use a new id.")
        except GddistError as error:
            self.warn(f"{returned}, but its input files may have changed. {' '.join(error.lines)}")

    def resume(self, folder: RunFolder, overrides: Sequence[str]) -> None:
        """Starts a new attempt at a run, unless it has nothing left to do."""
        while True:
            if not (lease := latest_lease(folder)):
                raise InvalidInput(f"{folder.url} has lost its {store.STATE} folder. Submit its {store.JOB} instead.")
            job, summary = _resumed_job(lease.request.job, overrides), live_summary(folder, lease)
            if summary and summary["state"] in status.LIVE:
                if self._falls_silent(folder, summary):
                    continue
                raise InvalidInput(f"The run {folder.run_id} is {summary['state']}. Use wait, or cancel it first.")
            same_limits = applicable_settings(job)["stop"] == lease.request.job["stop"]
            if summary and status.is_finished(summary) and (same_limits or not status.can_go_on(summary)):
                self._record_requirement(folder)
                return self.progress.event(f"The run has finished, by {summary['stopped_by']}. Nothing was resumed.")
            if self._start(folder, lease.number + 1, job, lease.request.digest):
                return None

    @staticmethod
    def _falls_silent(folder: RunFolder, summary: Summary) -> bool:
        """Waits for the next heartbeat, since a driver that has just died looks alive."""
        while (now := status.read_summary(folder))["state"] in status.LIVE and now["driver"] == summary["driver"]:
            time.sleep(POLL_SECONDS)
        return now["state"] not in status.LIVE

    def _start(self, folder: RunFolder, number: int, job: Job, digest: str) -> bool:
        """Starts attempt `number`, here or detached. False if another start came first."""
        request = RunRequest(uuid.uuid4().hex, applicable_settings(job), digest)
        if number > 1 or self.detach:
            from gddist.runs.checkpoint import Checkpoint
            from gddist.runs.cost_log import CostLog
            from gddist.service.preflight import checked

            CostLog.at(folder, Checkpoint.of(folder))  # damage, or a newer format, is refused before the run changes
            with checked(job, folder, self.access, self.detach) as connection:
                if self.detach:
                    return self._hand_over(Attempt.claim(folder, number, request, watch_process=False), connection)
        if not (attempt := Attempt.claim(folder, number, request)):
            return False
        self._record_requirement(folder)
        try:
            Driver(attempt, job, self.progress, self.access).run()
        except Superseded as error:
            self.progress.event(f"{error} Waiting for it.")
            wait(folder)
        except KeyboardInterrupt:
            raise Interrupted(folder) from None
        return True

    def _hand_over(self, attempt: Attempt | None, connection: "DaskConnection | None") -> bool:
        """Starts a detached driver, and waits until it has taken the run. False if there is no attempt."""
        from gddist.service.detached import drive_as_task, start_process

        if not attempt:
            return False
        folder, number, process = attempt.folder, attempt.number, None
        self._record_requirement(folder)
        journal = Journal(attempt, Progress())
        journal.insist({store.JOB: yaml_text.dump(attempt.request.job).encode()} if number == 1 else {})
        if connection:
            from gddist.execution.dask.launch import launch

            launch(connection, drive_as_task, folder.url, attempt.request.id, number, number)
        else:
            process = start_process(attempt)
        deadline = time.monotonic() + environment.timeout()
        while status.written_summary(folder)["attempt"] == number:  # Dask gives no word that a task has started
            if process and process.returncode is not None and status.written_summary(folder)["attempt"] == number:
                journal.end_unstarted(
                    "failed", error := f"The driver exited at once, with status {process.returncode}."
                )
                raise GddistError(f"{error} Run the job without --detach to see why.")
            if time.monotonic() > deadline:
                self.progress.event("No driver has started yet. The run counts as lost until one does.")
                break
            time.sleep(POLL_SECONDS / 4)
        return True


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, once the run has been recorded as cancelled."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(f"The run at {folder.url} was cancelled, and can be resumed.")
        self.folder = folder


def _digest(job: Job) -> str:
    """A retry may go to another cluster."""
    settings = {key: value for key, value in applicable_settings(job).items() if key not in ("cluster", "output")}
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


def _is_retry_from_format_1(folder: RunFolder, lease: Lease, job: Job) -> bool:
    """Whether the same job file began the run under format 1, where `l2` was 0 by default."""
    as_it_was = job.model_copy(update={"model": job.model.model_copy(update={"l2": (0.0,)})})
    return job.model.l2 == "auto" and lease.request.digest == _digest(as_it_was) and first_format(folder) == 1


def _with_earlier_run_found(job: Job) -> Job:
    """Resolves `optimizer.init` to a run folder now, since `latest` will soon mean this very run."""
    if job.optimizer.init in ("zeros", "random"):
        return job
    (earlier := Run.open(job.optimizer.init, job.output)).check_model()
    return job.model_copy(update={"optimizer": job.optimizer.model_copy(update={"init": earlier.folder.url})})


def _resumed_job(settings: dict[str, Any], overrides: Sequence[str]) -> Job:
    allowed = tuple(f"stop.{limit}" for limit in RAISABLE)
    keys = [text.partition("=")[0].strip() for text in overrides]
    if refused := [key for key in keys if key not in allowed and not key.startswith("cluster")]:
        raise InvalidInput(
            f"--set {refused[0]}: a resume can change only cluster settings and {', '.join(allowed)}. "
            "For more, submit a job that starts from this run, with optimizer.init."
        )
    moved = settings["cluster"]["address"] and os.environ.get("DASK_SCHEDULER_ADDRESS")
    if moved or any(key.startswith("cluster") for key in keys):
        settings = settings | {"cluster": {}}
    return load_job(settings, overrides)
