"""The coordinates that gd and sgd step in."""

from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import Floats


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
        if not self.intercepts:
            return values[:0]
        sums: Floats = (self.shift * values).reshape(-1, self.intercepts).sum(axis=0)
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
        """The gradient with respect to φ, from that with respect to θ."""
        if self.same:
            return gradient
        return self.stretch * gradient + self.shift * np.resize(gradient[: self.intercepts], len(gradient))

    def squared_length(self, mean_squares: Floats) -> float:
        """The squared length of a typical row, given the mean squares of θ's features."""
        return float(self.stretch**2 @ mean_squares + self.shift @ self.shift)
