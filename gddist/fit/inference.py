"""Standard errors. A weight counts as that many copies of its row."""

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.core.notices import Notice
from gddist.design.block import INTERCEPT
from gddist.fit.problem import Problem
from gddist.model.fitted import StandardErrors
from gddist.model.metrics import Sums
from gddist.optim.basis import by_class, refined
from gddist.optim.factored import cholesky, damped_cholesky
from gddist.optim.objective import Weighting


def standard_errors(
    problem: Problem, theta: Floats, separating: Mask, sums: Sums
) -> tuple[StandardErrors, list[Notice]]:
    """Frozen and unbounded coordinates get none, nor do the `separating` ones. `sums` are the training rows'."""
    objective, coordinates, family, frozen = problem.objective, problem.coordinates, problem.family, problem.frozen
    robust, weight = problem.options.model.standard_errors == "robust", problem.data.dataset.weight
    unbounded = coordinates.by_coordinate(problem.structure.unbounded != 0) | separating.all()
    point, kept = (theta, 0.0), np.flatnonzero(~(frozen | unbounded))
    freedom, notices = weight - sums["unexposed"] - np.count_nonzero(~frozen), []
    dispersion = 1.0 if family.dispersion == "one" else sums["pearson"] / freedom if freedom > 0 else np.nan
    if freedom <= 0:
        text = "Standard errors count a weight as that many rows, and there are no more rows than coefficients"
        notices.append(Notice.about("standard_errors", None, text))
    weighting: Weighting = "curvature" if robust else "expected curvature"
    hessian = objective.hessian(point, True, weighting)
    hessian = refined(objective, point, hessian, np.zeros(len(theta)), frozen | unbounded, weighting=weighting)
    basis, classes, bread = hessian.basis, coordinates.classes, hessian.matrix[np.ix_(kept, kept)]
    scale = np.sqrt(np.where(bread.diagonal() > 0, bread.diagonal(), 1))
    unit = bread / scale / scale[:, None]
    # Separating coordinates stay in, since a combination of them may still be estimated from the other rows.
    if (lower := damped_cholesky(unit) if separating.any() else cholesky(unit)) is not None:
        root = np.linalg.inv(lower) / scale
    else:
        root = np.full(bread.shape, np.nan)
        notices.append(
            Notice.about("standard_errors", None, "The cost is flat in some direction, so there are no standard errors")
        )
    meat = objective.hessian(point, True, "squared slope", basis=basis).matrix[np.ix_(kept, kept)] if robust else None
    whitening = root @ by_class(basis, classes, kept).T if basis else root

    def variances_of(whitened: Floats) -> Floats:
        """Of the linear combinations that `whitening` maps to these columns."""
        if meat is None:
            return np.asarray((whitened**2).sum(axis=0) * (dispersion / weight))
        solved = root.T @ whitened
        return np.asarray((solved * (meat @ solved)).sum(axis=0) / weight)

    variances = np.full(coordinates.size, np.nan)
    variances[kept] = variances_of(whitening)
    errors = np.full((coordinates.slots, classes), np.nan)
    errors[coordinates.free] = np.sqrt(variances.clip(0)).reshape(-1, classes) / coordinates.scales[:, None]
    # The intercept in the data's units also takes up each dense column's centre.
    centres = np.zeros(coordinates.slots)
    centres[: len(coordinates.centres)] = -coordinates.centres
    centres[INTERCEPT] = 1
    loading = coordinates.by_coordinate(centres) / np.repeat(coordinates.scales, classes)
    for c in np.flatnonzero(np.isfinite(errors[INTERCEPT])):
        own = loading[kept] * (kept % classes == c)
        errors[INTERCEPT, c] = np.sqrt(variances_of(whitening @ own).clip(0))
    errors[separating] = np.nan
    stated = dispersion if family.dispersion else np.nan
    return StandardErrors("robust" if robust else "classical", errors, float(stated)), notices
