"""What is added to the mean loss."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gddist.core.arrays import Floats


@dataclass(frozen=True)
class ElasticNet:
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


Penalty = ElasticNet
