"""Rows that have been loaded onto an executor, and passes over them."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gddist.design.block import VALIDATION
from gddist.engine.loading import Dataset
from gddist.engine.passes import Accumulator, SumRequest, one_pass
from gddist.execution.executor import Executor

Result = TypeVar("Result")


@dataclass
class TrainingData:
    """A job's loaded rows, and how many times all of them have been read."""

    executor: Executor
    dataset: Dataset
    passes: int = 0
    held_out: int = VALIDATION  # the subset that serves as the validation rows
    _ask: Callable[[SumRequest, bool], Any] | None = None  # for a fold, whose passes are shared with the others
    _known: dict[Hashable, Any] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def total(self, accumulator: Callable[..., Accumulator[Result]], *args: Any, sample: bool = False) -> Result:
        """Makes a pass over the rows, or over their sample, with `accumulator(*args)` on each thread."""
        request = SumRequest(functools.partial(accumulator, *args), self.held_out)
        total: Result = self._ask(request, sample) if self._ask else self.totals([request], sample)[0]
        return total

    def totals(self, requests: Sequence[SumRequest], sample: bool = False) -> list[Any]:
        self.passes += not sample
        totals = self.executor.total(one_pass, requests, sample)
        assert totals
        return totals.by_request

    def once(self, ask: Callable[..., Result], *args: Hashable) -> Result:
        """Calls a method of the executor for a fact that all the folds share, unless the answer is known."""
        with self._lock:
            if (key := (ask.__name__, *args)) not in self._known:
                self._known[key] = ask(*args)
        known: Result = self._known[key]
        return known

    def without(self, fold: int, ask: Callable[[SumRequest, bool], Any]) -> "TrainingData":
        return replace(self, dataset=self.dataset.without(fold), held_out=fold, _ask=ask)
