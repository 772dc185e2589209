"""What a descent has in place of its method while it waits its turn, and once it has ended: next to no memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from gddist.core.arrays import Floats
from gddist.optim.method import Iterate, norm
from gddist.optim.objective import Measured, Point
from gddist.optim.penalty import Penalty
from gddist.optim.state import Stateful


class Idle(Stateful):
    """It can measure the start, so that a descent has its first row in the cost log before its turn."""

    stored: ClassVar = {"idle_nonzero": "nonzero"}
    stalled = False

    def __init__(self, start: Floats, penalty: Callable[[], Penalty]) -> None:
        self._start, self._penalty = start, penalty
        self.nonzero: int | None = None  # of the descent's coefficients, once they have been dropped

    @classmethod
    def wrote(cls, state: dict[str, Any]) -> bool:
        return state.keys() == cls.stored.keys()

    def propose(self) -> Sequence[Point]:
        return [(self._start, 0.0)]

    def observe(self, measured: Sequence[Measured]) -> Iterate:
        (found,), theta, penalty = measured, self._start, self._penalty()
        steepest = penalty.shortest_subgradient(theta, penalty.smooth_gradient(theta, found.gradient))
        cost = found.loss + penalty.value(theta)
        return Iterate(theta, cost, found.validation_loss, norm(steepest), math.nan, math.nan, found.rounding)
