"""Penalties: what is added to the mean loss to make the cost.

A penalty is a sum over coordinates. It has a smooth part, which methods differentiate along with the loss, and may
have a non-smooth part, which they meet through its subgradients and its proximal operator.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from gddist.core.arrays import Floats


class Penalty(Protocol):
    @property
    def is_smooth(self) -> bool:
        """Whether it has no non-smooth part."""

    @property
    def curvature(self) -> Floats:
        """The smooth part's second derivative along each coordinate."""

    @property
    def l1(self) -> Floats:
        """The weight of each |θ| in the non-smooth part, for proximal Newton's compiled coordinate descent."""

    def value(self, theta: Floats) -> float:
        """The sum of both parts."""

    def smooth_gradient(self, theta: Floats, loss_gradient: Floats) -> Floats:
        """The gradient of the loss plus the smooth part."""

    def nonsmooth_change(self, start: Floats, end: Floats) -> float:
        """How much the non-smooth part grows from `start` to `end`, accurate even for a tiny step."""

    def shortest_subgradient(self, theta: Floats, smooth_gradient: Floats) -> Floats:
        """The cost's subgradient of least norm. It is 0 at the optimum."""

    def proximal(self, theta: Floats, rate: float) -> Floats:
        """The x that minimises the non-smooth part plus ‖x − θ‖² / (2 · rate)."""

    def rescaled(self, stretch: Floats) -> Self:
        """The same penalty as a function of φ, where θ = stretch · φ."""


@dataclass(frozen=True)
class ElasticNet:
    """Σ l1 · |θ| + l2 · θ² / 2, with strengths by coordinate."""

    l1: Floats
    l2: Floats

    @cached_property
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @cached_property
    def has_l2(self) -> bool:
        return bool(self.l2.any())

    @property
    def is_smooth(self) -> bool:
        return not self.has_l1

    @property
    def curvature(self) -> Floats:
        return self.l2

    def value(self, theta: Floats) -> float:
        ridge = 0.5 * float((self.l2 * theta) @ theta) if self.has_l2 else 0.0
        lasso = float(self.l1 @ np.abs(theta)) if self.has_l1 else 0.0
        return ridge + lasso

    def smooth_gradient(self, theta: Floats, loss_gradient: Floats) -> Floats:
        return loss_gradient + self.l2 * theta if self.has_l2 else loss_gradient

    def nonsmooth_change(self, start: Floats, end: Floats) -> float:
        return float(self.l1 @ (np.abs(end) - np.abs(start))) if self.has_l1 else 0.0

    def shortest_subgradient(self, theta: Floats, smooth_gradient: Floats) -> Floats:
        if not self.has_l1:
            return smooth_gradient
        at_zero = _soft_threshold(smooth_gradient, self.l1)
        return np.where(theta == 0, at_zero, smooth_gradient + self.l1 * np.sign(theta))

    def proximal(self, theta: Floats, rate: float) -> Floats:
        return _soft_threshold(theta, rate * self.l1) if self.has_l1 else theta

    def rescaled(self, stretch: Floats) -> "ElasticNet":
        return ElasticNet(self.l1 * stretch, self.l2 * stretch**2)


def _soft_threshold(values: Floats, by: Floats) -> Floats:
    return values - np.clip(values, -by, by)
