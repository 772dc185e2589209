"""A Nyström approximation: the few directions in which correlated columns curve the cost far beyond the diagonal."""

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.objective import Hessian, Objective, Point

PROBES = 24
_NUDGE = 1e-5  # of a typical row's predictor
_LEAST_EIGENVALUE = 2.0  # times the diagonal
_LEAST_REST = 1e-4  # of the diagonal; the differences are good to about this


def with_nystrom(objective: Objective, point: Point, hessian: Hessian) -> Hessian:
    """Adds a low-rank part to a diagonal Hessian, by two passes that difference the gradient along probes."""
    scale = np.sqrt(np.maximum(hessian.diagonal, 1e-18 * hessian.diagonal.max() or 1.0))

    def products(directions: Floats) -> Floats:
        """The Hessian, scaled to a unit diagonal, times each direction."""
        steps = directions / scale
        lengths = _NUDGE / np.sqrt(steps**2 @ objective.mean_squares)[:, None]
        here, *nudged = objective.measure([point, *((point[0] + step, point[1]) for step in lengths * steps)])
        found: Floats = np.array([one.gradient - here.gradient for one in nudged]) / lengths / scale
        return found

    rough = products(np.random.default_rng(0).normal(size=(PROBES, len(scale))))
    if not np.isfinite(rough).all():
        return hessian
    basis = np.linalg.qr(rough.T).Q.T
    images = products(basis)
    eigenvalues, eigenvectors = np.linalg.eigh((basis @ images.T + images @ basis.T) / 2)
    kept = eigenvalues > max(_LEAST_EIGENVALUE, _LEAST_REST * eigenvalues.max())
    factors = (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).T @ images
    rest = np.maximum(1 - np.square(factors).sum(axis=0), _LEAST_REST)
    return hessian._replace(diagonal=rest * scale**2, low_rank=factors * scale)
