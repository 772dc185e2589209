"""What the loop needs from a descent method."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from gddist.core.arrays import Floats
from gddist.optim.state import record

Control = Literal["fixed", "step back", "line search"]  # whether a method may change its own rate


@record(
    "iterate",
    {
        "theta": "theta",
        "cost": "cost",
        "validation_cost": "validation_cost",
        "gradient_norm": "gradient_norm",
        "step_norm": "step_norm",
        "learning_rate": "learning_rate",
        "rounding": "rounding",
        "distance": "distance",
        "settled": "settled",
        "exact": "exact",
        "running_cost": "running_cost",
        "ordinary_cost": "ordinary_cost",
    },
)
class Iterate(NamedTuple):
    """The model after one iteration, with what the cost log and the stop rules need to know of it."""

    theta: Floats
    cost: float
    validation_cost: float
    gradient_norm: float
    step_norm: float
    learning_rate: float
    rounding: float
    distance: float | None = None  # the method's own, trusted estimate of cost − best cost
    settled: bool = True  # False while the method is still gaining digits that the cost can't show
    exact: bool = True  # False between sgd's checks, when `cost` is only the running loss
    running_cost: float | None = None  # at sgd's checks
    ordinary_cost: float | None = None  # without the wild rows, if there are any; `rounding` is then of this

    @property
    def judged_cost(self) -> float:
        """What the gap is a share of."""
        return self.cost if self.ordinary_cost is None else self.ordinary_cost

    @property
    def logged_cost(self) -> float:
        return self.cost if self.running_cost is None else self.running_cost


class Method(Protocol):
    """Asks for points and is told their measurements, so that many descents can share each pass."""

    stalled: bool

    def propose(self) -> Sequence[Any]: ...

    def observe(self, measured: Sequence[Any]) -> Iterate | None:
        """Takes the measurements, and returns the new iterate if they complete an iteration. The first is the start."""

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


class RatedMethod(Method, Protocol):
    """A method with a learning rate: gd or sgd."""

    rate: float
    control: Control

    def zigzags(self) -> bool: ...


def norm(vector: Floats) -> float:
    return math.sqrt(vector.dot(vector))
