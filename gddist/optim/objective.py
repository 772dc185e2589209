"""What a method may ask about the data, and the penalty that it adds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gddist.arrays import Floats, Ints
from gddist.optim.state import record

Point = tuple[Floats, float]  # coefficients, and the width that a kinked loss is smoothed over


@record("measured")
class Measured(NamedTuple):
    """Weighted means over the rows, with no penalty."""

    loss: float
    smooth_loss: float
    gradient: Floats  # of the smooth loss
    validation_loss: float  # NaN if no rows are held out
    rounding: float  # how far rounding may have moved the loss


@record("hessian")
class Hessian(NamedTuple):
    """Of the smooth loss: a dense matrix for the `head` coordinates, and the diagonal for all."""

    head: Ints
    matrix: Floats
    diagonal: Floats
    exact: bool  # from all rows, not a weighted sample of them
    spikes: Floats | None = None  # with no `head`: rows whose outer products add to the diagonal
    stride: float = 1.0  # if it is from the sample alone: the most times that it can exceed the true one

    @property
    def complete(self) -> bool:
        return len(self.head) == len(self.diagonal)


class Objective(Protocol):
    mean_squares: Floats  # of each coordinate's feature
    constant_curvature: bool
    refinable: bool  # whether passes are cheap enough to spend on digits beyond the tolerance
    least_width: float | None  # None: the loss is smooth
    leeway: Floats  # about each coordinate's standard error, per unit of a kinked loss
    hessian_cost: float  # in passes
    needs_spikes: bool  # whether its dense columns are too many for a Hessian to hold

    @property
    def passes(self) -> int: ...

    def measure(self, points: Sequence[Point]) -> list[Measured]:
        """All the points share one pass."""

    def hessian(self, point: Point, exact: bool = False) -> Hessian: ...

    def sample_hessian(self, point: Point) -> Hessian | None:
        """One that takes no pass, if the sample is large enough to give it."""

    def balanced(self, theta: Floats) -> Floats:
        """Coefficients with the same predictions, and the least l2 penalty among those known to have them."""


@dataclass(frozen=True)
class Penalty:
    """Strengths by coordinate."""

    l1: Floats
    l2: Floats

    @cached_property
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @cached_property
    def has_l2(self) -> bool:
        return bool(self.l2.any())

    def value(self, theta: Floats) -> float:
        return (0.5 * float((self.l2 * theta) @ theta) if self.has_l2 else 0.0) + self.l1_value(theta)

    def l1_value(self, theta: Floats) -> float:
        return float(self.l1 @ np.abs(theta)) if self.has_l1 else 0.0

    def smooth_gradient(self, theta: Floats, loss_gradient: Floats) -> Floats:
        return loss_gradient + self.l2 * theta if self.has_l2 else loss_gradient

    def steepest(self, theta: Floats, gradient: Floats) -> Floats:
        """The shortest subgradient of the cost, given the gradient of its smooth part. It is 0 at the optimum."""
        if not self.has_l1:
            return gradient
        return np.where(theta == 0, soft_threshold(gradient, self.l1), gradient + self.l1 * np.sign(theta))


def soft_threshold(values: Floats, by: Floats) -> Floats:
    return values - np.clip(values, -by, by)


@dataclass(frozen=True)
class Yardstick:
    """Turns a distance above the best cost into the relative gap."""

    tolerance: float
    constant_cost: float
    least_allowance: float = 0.0

    def divisor(self, cost: float) -> float:
        return max(cost, 1e-12 * self.constant_cost, 1e-300)

    def allowance(self, cost: float, rounding: float) -> float:
        """How far above the best cost still counts as converged."""
        return max(self.tolerance * self.divisor(cost), rounding, self.least_allowance)

    def gap(self, distance: float, cost: float) -> float:
        return min(max(0.0, distance / self.divisor(cost)), 1.0)
