"""The few directions in which correlated columns curve the cost far more than a diagonal Hessian can tell."""

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.objective import Hessian, Objective, Point

PROBES = 24
_NUDGE = 1e-5  # of a typical row's predictor
_LEAST_SPIKE = 2.0  # times the diagonal
_LEAST_REST = 1e-4  # of the diagonal; the differences are good to about this


def with_spikes(objective: Objective, point: Point, hessian: Hessian) -> Hessian:
    """A Nyström approximation, from two passes that difference the gradient along a few directions each."""
    scale = np.sqrt(np.maximum(hessian.diagonal, 1e-18 * hessian.diagonal.max() or 1.0))

    def products(directions: Floats) -> Floats:
        """With the Hessian scaled to a unit diagonal."""
        steps = directions / scale
        lengths = _NUDGE / np.sqrt(steps**2 @ objective.mean_squares)[:, None]
        here, *nudged = objective.measure([point, *((point[0] + step, point[1]) for step in lengths * steps)])
        found: Floats = np.array([one.gradient - here.gradient for one in nudged]) / lengths / scale
        return found

    rough = products(np.random.default_rng(0).normal(size=(PROBES, len(scale))))
    if not np.isfinite(rough).all():
        return hessian
    basis = np.linalg.qr(rough.T).Q.T
    pushed = products(basis)
    sizes, turns = np.linalg.eigh((basis @ pushed.T + pushed @ basis.T) / 2)
    kept = sizes > max(_LEAST_SPIKE, _LEAST_REST * sizes.max())
    factors = (turns[:, kept] / np.sqrt(sizes[kept])).T @ pushed
    rest = np.maximum(1 - np.square(factors).sum(axis=0), _LEAST_REST)
    return hessian._replace(diagonal=rest * scale**2, spikes=factors * scale)
