"""A descent: one method's run, and the rules that end it."""

import math
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from gddist.optim import RAISABLE
from gddist.optim.method import Iterate, Method
from gddist.optim.state import Stateful
from gddist.optim.tolerance import Tolerance

MethodKind = TypeVar("MethodKind", bound=Method, covariant=True)

_BLOWN_UP = 1e10  # times the first cost
_GROWN = 1e3
_RISES = 3
_ASK_BEST_COST_AT = 1_000  # iterations, by when the few passes that it takes hardly count


@dataclass(frozen=True)
class StopRules:
    tolerance: Tolerance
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
    undoes_rises: bool = False  # if so, a wild running loss is no divergence
    optimum_is_costly: bool = False  # whether finding it takes many times the passes that sgd does


class Descent(Stateful, Generic[MethodKind]):
    """One method's run under stop rules: its iterates so far, and why it stopped."""

    stored: ClassVar = {
        "first": "first",
        "last": "last",
        "best": "best",
        "best_iteration": "best_iteration",
        "costs": "costs",
        "stopped_by": "stopped_by",
        "learned": "learned",
        "checks": "checks",
        "asked": "_asked",
        "optimum": "_optimum",
        "rises": "_rises",
    }
    first: Iterate
    last: Iterate
    best: Iterate  # on the validation rows

    def __init__(
        self, method: MethodKind, rules: StopRules, best_cost: Callable[[Iterate], float | None] | None = None,
        number: int = 0,
    ) -> None:  # fmt: skip
        """`best_cost` serves a method that can't tell how far it is from the optimum. It is asked at most once."""
        self.method, self.rules, self.number = method, rules, number
        self.costs = array("d")
        self.stopped_by: str | None = None
        self.best_iteration = 0
        self.learned = 0.0  # the passes that count towards `max_passes`
        self.checks: list[tuple[int, float]] = []  # sgd's iterations with an exact cost
        self._best_cost, self._asked = best_cost, False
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

    def reconsider(self) -> None:
        """Applies the rules again after a resume, which may have raised the limit that stopped it."""
        if self.stopped_by in RAISABLE:
            self.stopped_by = self._rule_that_fires(self.last, math.nan) or self.limit_reached(True)

    def limit_reached(self, between_iterations: bool) -> str | None:
        rules = self.rules
        if self.method.stalled:
            return "no_progress"
        if rules.stochastic and not between_iterations:  # the round just learned is still to be logged
            return None
        if rules.max_passes is not None and self.learned >= rules.max_passes - 1e-6:
            return "max_passes"
        return "max_time" if rules.deadline is not None and time.perf_counter() >= rules.deadline else None

    def _rule_that_fires(self, now: Iterate, change: float) -> str | None:
        rules, cost, iterations = self.rules, now.cost, len(self.costs) - 1
        is_final = now.exact or not rules.undoes_rises
        if is_final and (not cost < math.inf or (self._rises and self._diverges(cost))):
            return "divergence"
        if cost < rules.separable_below and now.exact:
            return "separation"
        if rules.use_tolerance and now.exact:
            allowance = rules.tolerance.allowance(now.judged_cost, now.rounding)
            # A step can't gain more than the gap, so there is no need to ask until the steps are this small.
            due = change <= allowance or iterations == _ASK_BEST_COST_AT
            if rules.stochastic:
                due = len(self.checks) > 1 and (not rules.optimum_is_costly or self.checks[-2][1] - cost <= allowance)
            if due and self._best_cost and not self._asked:
                self._optimum, self._asked = self._best_cost(now), True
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
        scale = max(self.costs[0], self.rules.tolerance.constant_cost)
        if cost > _BLOWN_UP * scale:
            return True
        if self.rules.stochastic:
            return cost > _GROWN**2 * scale
        if self._rises < _RISES:
            return False
        a, b, c = self.costs[-3:]
        return c - b > b - a and (self.rules.rises_are_final or (cost > _GROWN * scale and self._rises > 2 * _RISES))
