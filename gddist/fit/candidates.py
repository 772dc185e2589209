"""The candidates of a fit: one for each penalty and learning rate."""

from dataclasses import dataclass
from typing import Any

from gddist.optim.method import Iterate, Method
from gddist.optim.penalty import ElasticNet
from gddist.optim.reference_optimum import ReferenceOptimum
from gddist.optim.stopping import Descent, StopRules


@dataclass(frozen=True, eq=False)
class Problem:
    """The cost under one penalty, and how a descent on it is judged."""

    l1: float
    l2: float
    penalty: ElasticNet
    rules: StopRules
    referee: ReferenceOptimum


@dataclass(frozen=True, eq=False)
class Entry:
    problem: Problem
    rate: float | None  # as given, or as the sweep started it
    candidate: Descent[Any]

    @property
    def saved(self) -> Iterate:
        return self.candidate.best if self.candidate.stopped_by == "patience" else self.candidate.last

    @property
    def dropped(self) -> bool:
        """By the sweep."""
        return self.candidate.stopped_by in ("rate_too_small", "rate_too_large")


class Entries(list[Entry]):
    def enter(self, problem: Problem, rate: float | None, method: Method, refereed: bool = True) -> Descent[Any]:
        candidate = Descent(method, problem.rules, problem.referee.best_cost if refereed else None, len(self))
        self.append(Entry(problem, rate, candidate))
        return candidate

    @property
    def candidates(self) -> list[Descent[Any]]:
        return [entry.candidate for entry in self]
