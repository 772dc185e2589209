"""Finds the best cost, to judge a method that can't judge itself. A flat curve proves nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from gddist.core.arrays import Floats
from gddist.optim.loop import Observer, descend
from gddist.optim.method import Iterate, Method
from gddist.optim.objective import Objective
from gddist.optim.state import Stateful
from gddist.optim.stopping import Descent, StopRules
from gddist.optim.tolerance import Tolerance

_MOST_ITERATIONS = 500
_ROUGHLY = 0.02  # of the distance being measured
_LOOSEST = 1e-5  # tolerance


@dataclass(frozen=True)
class _StopWhenClear(Observer):
    start: Iterate
    rules: StopRules

    def iteration(self, descent: Descent[Any]) -> None:
        now = descent.last
        if now.distance is not None and now.distance <= min(
            _ROUGHLY * (self.start.cost - now.cost), now.judged_cost / 1e3
        ):
            descent.stopped_by = descent.stopped_by or "tolerance"
        allowance = self.rules.tolerance.allowance(self.start.judged_cost, self.start.rounding)
        if self.rules.optimum_is_costly and self.start.cost - now.cost > allowance:  # which settles the verdict
            descent.stopped_by = descent.stopped_by or "max_iterations"


class ReferenceOptimum(Stateful):
    stored: ClassVar = {"best": "_best", "sure": "_sure", "separable": "separable", "optimum": "_optimum"}

    def __init__(
        self, objective: Objective, rules: StopRules, solver_from: Callable[[Floats, Tolerance], Method]
    ) -> None:
        self._objective, self._solver_from = objective, solver_from
        self._rules = rules
        self._best: float | None = None
        self._sure = False
        self.separable = False
        self._optimum: Floats | None = None

    def best_cost(self, start: Iterate) -> float | None:
        """The best cost, to well within the tolerance, or None if it can't be found."""
        if self._best is None:
            self._solve(start, roughly=False)
        return self._best if self._sure else None

    def distance(self, iterate: Iterate) -> tuple[float, bool]:
        """How far the iterate is above the best cost, and whether that is more than a lower bound."""
        if self._best is None:
            self._solve(iterate, roughly=True)
        assert self._best is not None
        return max(iterate.cost - self._best, 0.0), self._sure

    def optimum(self, start: Iterate) -> Floats:
        self.distance(start)
        assert self._optimum is not None
        return self._optimum

    def _solve(self, start: Iterate, roughly: bool) -> None:
        given = self._rules.tolerance
        tighter = replace(given, relative=min(given.relative / 4, 1.0 if self._rules.optimum_is_costly else _LOOSEST))
        rules = StopRules(tighter, max_iterations=_MOST_ITERATIONS, separable_below=self._rules.separable_below)
        solver = Descent(self._solver_from(start.theta, tighter), rules)
        descend(self._objective, [solver], _StopWhenClear(start, self._rules) if roughly else Observer())
        self._optimum = solver.last.theta
        self.separable = solver.stopped_by == "separation"
        self._sure = self.separable or solver.stopped_by == "tolerance"
        if self.separable:
            self._best = 0.0
        elif self._sure:
            self._best = min(solver.last.cost - (solver.last.distance or 0), start.cost)
        else:
            self._best = min(solver.last.cost, start.cost)
