"""A candidate's progress, and the rules that end it."""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass

from gddist.optim.method import Iterate, Method
from gddist.optim.objective import Yardstick

_BLOWN_UP = 1e10  # times the first cost
_GROWN = 1e3
_RISES = 3
_ASK_REFEREE_AT = 1_000  # iterations, by when its few passes hardly count


@dataclass(frozen=True)
class Rules:
    yardstick: Yardstick
    use_tolerance: bool = True
    cost_change: float | None = None
    gradient_norm: float | None = None
    parameter_change: float | None = None
    patience: int | None = None
    max_iterations: int | None = None
    max_passes: int | None = None
    deadline: float | None = None  # on time.perf_counter()
    separable_below: float = 0.0  # a cost that proves every label is fitted
    rises_are_final: bool = False  # true of a quadratic cost under a constant rate
    stochastic: bool = False


class Candidate:
    first: Iterate
    last: Iterate
    best: Iterate  # on the validation rows

    def __init__(
        self, method: Method, rules: Rules, best_cost: Callable[[Iterate], float | None] | None = None
    ) -> None:
        """`best_cost` serves a method that can't tell how far it is from the optimum. It is asked at most once."""
        self.method, self.rules = method, rules
        self.costs = array("d")
        self.stopped_by: str | None = None
        self.best_iteration = 0
        self.learned = 0.0  # passes
        self.checks: list[tuple[int, float]] = []  # sgd's iterations with an exact cost
        self._best_cost = best_cost
        self._optimum: float | None = None
        self._rises = 0

    @property
    def iterations(self) -> int:
        return len(self.costs) - 1

    @property
    def distance(self) -> float | None:
        return self.last.distance if self._optimum is None else self.last.cost - self._optimum

    def advance(self, now: Iterate) -> None:
        cost = now.logged_cost
        change = cost - self.costs[-1] if self.costs else math.nan
        self.costs.append(cost)
        if self.rules.stochastic and now.exact:
            self.checks.append((self.iterations, now.cost))
        self.last = now
        if len(self.costs) == 1:
            self.first = now
        if len(self.costs) == 1 or now.validation_cost < self.best.validation_cost:
            self.best, self.best_iteration = now, self.iterations
        self._rises = self._rises + 1 if change > now.rounding else 0
        self.stopped_by = self._rule_that_fires(now, abs(change))

    def _rule_that_fires(self, now: Iterate, change: float) -> str | None:
        rules, cost, iterations = self.rules, now.cost, len(self.costs) - 1
        if not cost < math.inf or (self._rises and self._diverges(cost)):
            return "divergence"
        if cost < rules.separable_below and now.exact:
            return "separation"
        if rules.use_tolerance and now.exact:
            allowance = rules.yardstick.allowance(cost, now.rounding)
            # A step can't gain more than the gap, so there is no need to ask until the steps are this small.
            if self._best_cost and (len(self.checks) > 1 or change <= allowance or iterations == _ASK_REFEREE_AT):
                self._optimum, self._best_cost = self._best_cost(now), None
            if now.settled and (distance := self.distance) is not None and distance <= allowance:
                return "tolerance"
        if rules.cost_change is not None and change < rules.cost_change:
            return "cost_change"
        if rules.gradient_norm is not None and now.gradient_norm < rules.gradient_norm:
            return "gradient_norm"
        if rules.parameter_change is not None and now.step_norm < rules.parameter_change:
            return "parameter_change"
        if rules.patience is not None and now.exact and iterations - self.best_iteration >= rules.patience:
            return "patience"
        if rules.max_iterations is not None and iterations >= rules.max_iterations:
            return "max_iterations"
        return None

    def _diverges(self, cost: float) -> bool:
        scale = max(self.costs[0], self.rules.yardstick.constant_cost)
        if cost > _BLOWN_UP * scale:
            return True
        if self.rules.stochastic:
            return cost > _GROWN**2 * scale
        if self._rises < _RISES:
            return False
        a, b, c = self.costs[-3:]
        return c - b > b - a and (self.rules.rises_are_final or (cost > _GROWN * scale and self._rises > 2 * _RISES))
