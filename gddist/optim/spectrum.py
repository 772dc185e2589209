"""The Hessian's eigenvalues at the minimum, as gd and sgd meet it. It tells a poor rate from poor columns."""

import math
from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.objective import Hessian
from gddist.optim.penalty import Penalty
from gddist.optim.reparametrization import Reparametrization

_FLAT = 1e-13  # of the top curvature: aliased columns and one-outcome levels, along which there is nothing to gain
_MOST_ITERATIONS = 1e15


@dataclass(frozen=True)
class Spectrum:
    curvatures: Floats  # the Hessian's eigenvalues, rising
    left: Floats  # the cost still to gain along each eigenvector
    from_start: Floats
    scale_spread: float  # the condition number that unequal scales and off-centre columns alone would cause

    @property
    def condition(self) -> float:
        return float(self.curvatures[-1] / self.curvatures[0])

    def limit(self, momentum: float) -> float:
        """The largest stable rate of gd."""
        return 2 * (1 + momentum) / float(self.curvatures[-1])

    def best_rate(self, momentum: float) -> float:
        return min(0.8, 1 / (1 + 1 / self.condition)) * self.limit(momentum) * (1 if not momentum else 0.6)

    def iterations(self, rate: float, momentum: float, allowance: float, restart: bool) -> float:
        """How many gd needs to come within `allowance` of the minimum, from its start or from where it is."""
        half_trace = (1 + momentum - rate * self.curvatures) / 2
        contraction = np.abs(half_trace) + np.sqrt((half_trace**2 - momentum).clip(0))
        log_factors = 2 * np.log(np.maximum(contraction, max(math.sqrt(momentum), 1e-9)))
        gains, count = self.from_start if restart else self.left, 1.0
        if log_factors.max() > 0:
            return math.inf
        while gains @ np.exp(count * log_factors) > allowance:
            if (count := math.ceil(count * 1.1)) > _MOST_ITERATIONS:
                return math.inf
        return count


def spectrum_at(
    hessian: Hessian,
    penalty: Penalty,
    reparametrization: Reparametrization,
    start: Floats,
    theta: Floats,
    optimum: Floats,
) -> Spectrum | None:
    """The spectrum in the coordinates φ. None if the model is too wide for a full Hessian."""
    if not hessian.complete or not np.isfinite(hessian.matrix).all():
        return None
    matrix = hessian.matrix + np.diag(penalty.curvature)
    for _ in range(2):
        matrix = np.array([reparametrization.gradient(row) for row in matrix]).T
    curvatures, directions = np.linalg.eigh(matrix)
    flat = _FLAT * curvatures[-1] if reparametrization.same else 0.0
    if not (kept := curvatures > flat).any():
        return None
    with np.errstate(all="ignore"):
        gains = [
            (curvatures * (reparametrization.phi(point - optimum) @ directions) ** 2 / 2)[kept]
            for point in (theta, start)
        ]
    own = hessian.diagonal * reparametrization.stretch**2 + penalty.rescaled(reparametrization.stretch).curvature
    spread = 1.0 if reparametrization.same else float(matrix.diagonal().max() / own[own > 0].min())
    return Spectrum(curvatures[kept], gains[0], gains[1], spread)
