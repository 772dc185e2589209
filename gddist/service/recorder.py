"""Records a fit in its run folder as it goes: the summary, the cost log, and checkpoints by time."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from gddist.core import environment
from gddist.core.errors import StorageError, Superseded
from gddist.core.notices import Notice
from gddist.engine.loading import DataPlan
from gddist.fit.describe import describe_data, describe_progress
from gddist.fit.monitor import Monitor
from gddist.fit.solver import Solver
from gddist.job import yaml_text
from gddist.job.schema import Job
from gddist.optim import RAISABLE
from gddist.optim.stopping import Descent
from gddist.options.rules import applicable_settings
from gddist.runs import store
from gddist.runs.checkpoint import packed
from gddist.runs.cost_log import CostLog
from gddist.runs.inputs import inputs_json
from gddist.runs.journal import Journal

_FIRST_CHECKPOINT = 2.0  # seconds; a shorter run is quicker to repeat
_MOST_SHARE = 0.015  # of the time, for checkpoints
_SECONDS_PER_COEFFICIENT = 4e-7


class Recorder(Monitor):
    def __init__(self, job: Job, journal: Journal, log: CostLog) -> None:
        self._job, self._journal, self._log = job, journal, log
        self._solver: Solver | None = None
        self._plan: DataPlan | None = None
        self._began = self._due = 0.0

    def phase(self, name: str, detail: str = "") -> AbstractContextManager[None]:
        return self._journal.phase(name, detail)

    def notices(self, notices: list[Notice]) -> None:
        self._journal.notices(notices)

    def prepared(self, plan: DataPlan, solver: Solver) -> None:
        self._plan, self._solver, self._began = plan, solver, time.perf_counter()
        # Later checkpoints are spaced by what the last one took. The first has only the model's size to go by.
        likely = _SECONDS_PER_COEFFICIENT * solver.problem.coordinates.size * len(solver.costs)
        self._due = self._began + max(min(_FIRST_CHECKPOINT, environment.checkpoint_seconds()), likely / _MOST_SHARE)
        self._journal.update(describe_data(solver))
        inputs = inputs_json(plan.sources.versions, plan.sources.training.partition_types)
        job = self._resolved_job(plan, solver, knows_strengths=not solver.streams_strengths)
        self._journal.insist({store.JOB: job.encode(), store.INPUTS: inputs})

    def _resolved_job(self, plan: DataPlan, solver: Solver, knows_strengths: bool) -> str:
        settings = applicable_settings(self._job)
        settings["data"]["features"] = plan.features
        if knows_strengths and (self._job.model.l2 == "auto" or isinstance(self._job.model.l2, dict)):
            settings["model"]["l2"] = solver.costs[0].l2
        if "positive" in settings["data"] and self._job.data.positive is None:
            settings["data"]["positive"] = solver.problem.data.dataset.encoding.label_values()[1].as_py()
        return yaml_text.dump(settings)

    @contextmanager
    def solving(self, solver: Solver) -> Iterator[None]:
        try:
            yield
        finally:
            self._journal.update(describe_progress(solver))
        if any(descent.stopped_by in RAISABLE for descent in solver.descents):
            self._checkpoint(solver)  # for a resume that raises the limit
        if solver.streams_strengths and self._plan:
            self._journal.insist({store.JOB: self._resolved_job(self._plan, solver, knows_strengths=True).encode()})

    def iteration(self, descent: Descent[Any], passes: int, seconds: float) -> None:
        now, number, iteration = descent.last, descent.number, descent.iterations
        self._log.add(iteration, number, now, passes, seconds)
        self._journal.iteration(number, iteration, now.logged_cost, now.validation_cost, passes, seconds)

    def between_rounds(self) -> None:
        reason = self._journal.stop_reason
        if self._solver and (reason or time.perf_counter() >= self._due) and not isinstance(reason, Superseded):
            self._checkpoint(self._solver)
        if reason:
            raise reason

    def _checkpoint(self, solver: Solver) -> None:
        """A failed one leaves the one before in place, and the run goes on."""
        journal, log, started = self._journal, self._log, time.perf_counter()
        segment, rows = log.next_segment(journal.attempt.number)
        progress = describe_progress(solver)
        header = {"seconds": solver.seconds, "segments": [*log.segments, segment], "progress": progress}
        try:
            journal.attempt.publish({segment[0]: rows, store.CHECKPOINT: packed(header, solver.state())})
            log.segments.append(segment)
            journal.update(
                {"checkpoint": {"attempt": journal.attempt.number, "iterations": progress["iterations"] or 0}}
            )
        except StorageError as error:
            journal.event(f"No checkpoint was taken. {error}")
        now = time.perf_counter()
        usual = min(max(now - self._began, _FIRST_CHECKPOINT), environment.checkpoint_seconds())
        self._due = now + max(usual, (now - started) / _MOST_SHARE)
