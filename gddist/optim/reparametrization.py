"""The coordinates that gd and sgd step in."""

from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.penalty import ElasticNet, Penalty


@dataclass(frozen=True)
class Reparametrization:
    """The job's own coordinates φ, against the objective's: θ = stretch · φ, plus shift · φ on the intercepts.

    Both arrays are (features, classes) flattened; the first `intercepts` coordinates are the intercepts.
    """

    stretch: Floats
    shift: Floats
    intercepts: int
    same: bool = False  # φ is θ

    def _sums(self, values: Floats) -> Floats:
        sums: Floats = (self.shift * values).reshape(-1, self.intercepts).sum(axis=0) if self.intercepts else values[:0]
        return sums

    def theta(self, phi: Floats) -> Floats:
        if self.same:
            return phi
        theta = self.stretch * phi
        theta[: self.intercepts] += self._sums(phi)
        return theta

    def phi(self, theta: Floats) -> Floats:
        phi = theta / self.stretch
        phi[: self.intercepts] -= self._sums(phi)
        return phi

    def gradient(self, gradient: Floats) -> Floats:
        """With respect to φ, from that with respect to θ."""
        if self.same:
            return gradient
        return self.stretch * gradient + self.shift * np.resize(gradient[: self.intercepts], len(gradient))

    def penalty(self, penalty: Penalty) -> Penalty:
        return ElasticNet(penalty.l1 * self.stretch, penalty.l2 * self.stretch**2)

    def squared_length(self, mean_squares: Floats) -> float:
        """Of a typical row, given the mean squares of θ's features."""
        return float(self.stretch**2 @ mean_squares + self.shift @ self.shift)
