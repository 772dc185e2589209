"""What the loop needs from a descent method."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from gddist.arrays import Floats
from gddist.optim.objective import Measured, Point


class Iterate(NamedTuple):
    theta: Floats
    cost: float
    validation_cost: float
    gradient_norm: float
    step_norm: float
    learning_rate: float
    rounding: float
    distance: float | None = None  # the method's own, trusted estimate of cost − best cost
    settled: bool = True  # False while the method is still gaining digits that the cost can't show


class Method(Protocol):
    """Asks for points and is told their measurements, so that many candidates can share each pass."""

    stalled: bool

    def propose(self) -> Sequence[Point]: ...

    def observe(self, measured: Sequence[Measured]) -> Iterate | None:
        """The new iterate, if this completes an iteration. The first is the start."""


def norm(vector: Floats) -> float:
    return math.sqrt(vector.dot(vector))
