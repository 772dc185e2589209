"""Batch gradient descent: θ ← θ − rate · ∇J, and with l1 the proximal form of that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gddist.arrays import Floats
from gddist.optim.method import Iterate, norm
from gddist.optim.objective import Measured, Penalty, Point, soft_threshold


@dataclass(frozen=True)
class Frame:
    """The job's own coordinates φ, against the objective's: θ = stretch · φ, plus shift · φ on the intercepts.

    Both arrays are (features, classes) flattened; the first `intercepts` coordinates are the intercepts.
    """

    stretch: Floats
    shift: Floats
    intercepts: int

    def _sums(self, values: Floats) -> Floats:
        sums: Floats = (self.shift * values).reshape(-1, self.intercepts).sum(axis=0) if self.intercepts else values[:0]
        return sums

    def theta(self, phi: Floats) -> Floats:
        theta = self.stretch * phi
        theta[: self.intercepts] += self._sums(phi)
        return theta

    def phi(self, theta: Floats) -> Floats:
        phi = theta / self.stretch
        phi[: self.intercepts] -= self._sums(phi)
        return phi

    def gradient(self, gradient: Floats) -> Floats:
        """With respect to φ, from that with respect to θ."""
        through_intercepts = self.shift * np.resize(gradient[: self.intercepts], len(gradient))
        return self.stretch * gradient + through_intercepts

    def penalty(self, penalty: Penalty) -> Penalty:
        return Penalty(penalty.l1 * self.stretch, penalty.l2 * self.stretch**2)


class GradientDescent:
    stalled = False

    def __init__(self, penalty: Penalty, frame: Frame | None, start: Floats, rate: float) -> None:
        self._penalty = frame.penalty(penalty) if frame else penalty
        self._frame, self._rate = frame, rate
        self._theta, self._phi = start, frame.phi(start) if frame else start
        self._step_norm = math.nan

    def propose(self) -> Sequence[Point]:
        return [(self._theta, 0.0)]

    def observe(self, measured: Sequence[Measured]) -> Iterate:
        ((loss, _, gradient, validation_loss, rounding),) = measured
        penalty, frame, phi, rate = self._penalty, self._frame, self._phi, self._rate
        gradient = penalty.smooth_gradient(phi, frame.gradient(gradient) if frame else gradient)
        size = norm(penalty.steepest(phi, gradient))
        iterate = Iterate(
            self._theta, loss + penalty.value(phi), validation_loss, size, self._step_norm, rate, rounding
        )
        self._phi, self._step_norm = phi - rate * gradient, rate * size
        if penalty.has_l1:
            self._phi = soft_threshold(self._phi, rate * penalty.l1)
            self._step_norm = norm(self._phi - phi)
        self._theta = frame.theta(self._phi) if frame else self._phi
        return iterate
