"""Records a descent as it goes: the cost log, and checkpoints by time."""

import time
from typing import Any

from gddist.core import environment
from gddist.core.errors import StorageError, Superseded
from gddist.fit import result
from gddist.fit.fitting import Fitting
from gddist.optim.loop import Observer
from gddist.optim.stopping import Descent
from gddist.runs.checkpoint import Checkpoint, packed
from gddist.runs.cost_log import CostLog
from gddist.runs.journal import Journal
from gddist.runs.store import CHECKPOINT

_FIRST_CHECKPOINT = 2.0  # seconds; a shorter run is quicker to repeat
_MOST_SHARE = 0.015  # of the time, for checkpoints
_SECONDS_PER_COEFFICIENT = 4e-7


class Recorder(Observer):
    def __init__(self, journal: Journal, log: CostLog, checkpoint: Checkpoint | None) -> None:
        self._journal, self._log, self._began = journal, log, time.perf_counter()
        self.started = self._began - (checkpoint.header["seconds"] if checkpoint else 0.0)
        self._due = self._began + min(_FIRST_CHECKPOINT, environment.checkpoint_seconds())
        self._fitting: Fitting | None = None  # None during a head start, which a resume would repeat

    def follow(self, fitting: Fitting) -> None:
        """Later checkpoints are spaced by what the last one took. The first has only the model's size to go by."""
        self._fitting = fitting
        likely = _SECONDS_PER_COEFFICIENT * fitting.coordinates.size * len(fitting.problems)
        self._due = max(self._due, self._began + likely / _MOST_SHARE)

    def iteration(self, candidate: Descent[Any]) -> None:
        now, seconds = candidate.last, time.perf_counter() - self.started
        number, iteration, passes = (
            candidate.number,
            candidate.iterations,
            self._fitting.rows.passes if self._fitting else 0,
        )
        self._log.add(iteration, number, now, passes, seconds)
        self._journal.iteration(number, iteration, now.logged_cost, now.validation_cost, passes, seconds)

    def between_rounds(self) -> None:
        reason = self._journal.stop_reason
        if reason or time.perf_counter() >= self._due:
            if not isinstance(reason, Superseded):
                self.checkpoint()
            if reason:
                raise reason

    def forget(self) -> None:
        self._log.clear()

    def checkpoint(self) -> None:
        """A failed one leaves the one before in place, and the run goes on."""
        if not (fitting := self._fitting):
            return
        journal, log, started = self._journal, self._log, time.perf_counter()
        segment, rows = log.next_segment(journal.attempt.number)
        header = {
            "seconds": started - self.started,
            "segments": [*log.segments, segment],
            "progress": (so_far := result.so_far(fitting)),
        }
        try:
            journal.attempt.publish({segment[0]: rows, CHECKPOINT: packed(header, fitting.state())})
            log.segments.append(segment)
            journal.update({"checkpoint": {"attempt": journal.attempt.number, "iterations": so_far["iterations"]}})
        except StorageError as error:
            journal.event(f"No checkpoint was taken. {error}")
        now = time.perf_counter()
        usual = min(max(now - self._began, _FIRST_CHECKPOINT), environment.checkpoint_seconds())
        self._due = now + max(usual, (now - started) / _MOST_SHARE)
