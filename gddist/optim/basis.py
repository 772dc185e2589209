"""Keeps a Hessian accurate when its columns are nearly dependent, as start and end times are, or powers of a year.

A Hessian squares the columns' condition number, so their small differences are lost in its rounding. The remedy is as
in Cholesky QR2: replace such a column by what the others leave unexplained of it, and take the Hessian again.
"""

import numpy as np

from gddist.core.arrays import Floats, Ints, Mask
from gddist.optim.cost import Cost
from gddist.optim.factored import cholesky, damped_cholesky
from gddist.optim.objective import Basis, Hessian, Objective, Point, Weighting

_WELL_DETERMINED = 1e-9  # the share of a column's curvature that the others leave unexplained
_ROUNDED = 1e-26  # the same share, if it is only rounding
DROWNED = 1e-11  # an ordinary share at which the gradient's rounding is worth a gap of 1e-10
_HELD_BY_L1, _HELD_BY_L2 = 1e-3, 1e-10  # of the penalty's slope, or curvature: the ordinary rows' is then negligible
_MOST_REFINEMENTS = 3  # each gains about 14 digits of that share


def refined(
    objective: Objective,
    point: Point,
    hessian: Hessian,
    ridge: Floats,
    frozen: Mask,
    linked: bool = True,
    weighting: Weighting = "curvature",
) -> Hessian:
    """The Hessian itself if its columns are well determined, and otherwise one taken on better columns."""
    for _ in range(_MOST_REFINEMENTS):
        if (basis := better_basis(hessian, objective.is_number, objective.classes, ridge, frozen)) is None:
            break
        hessian = objective.hessian(point, hessian.complete or hessian.exact, weighting, basis=basis, linked=linked)
    return hessian


def is_unresolved(objective: Objective, hessian: Hessian, cost: Cost) -> bool:
    """Whether columns are so extreme in the same rows that their difference is lost in the gradient's rounding."""
    shares, penalty = objective.feature_shares, cost.penalty
    slopes = shares * cost.tolerance.constant_cost**0.5  # about the most that the ordinary rows can give
    held = cost.frozen | (slopes < _HELD_BY_L1 * penalty.l1) | (shares**2 < _HELD_BY_L2 * penalty.curvature)
    drowned = (shares < DROWNED) & ~held
    return bool(drowned.any()) and better_basis(hessian, drowned, objective.classes, 0 * shares, ~drowned) is not None


def replaces_only_dependent(before: Hessian, after: Hessian) -> bool:
    """Whether refining found nothing but rounding in the columns that it replaced."""
    assert after.basis
    basis = after.basis
    old, new = (one.matrix.diagonal().reshape(len(basis.features), -1).sum(axis=1) for one in (before, after))
    return bool((new[np.searchsorted(basis.features, basis.replaced)] <= _ROUNDED * old @ basis.combinations**2).all())


def transform(basis: Basis | None, features: int) -> Floats:
    """The matrix T whose columns give each of the head's columns, as it was summed, from the original ones."""
    matrix = np.eye(features)
    if basis:
        matrix[:, np.searchsorted(basis.features, basis.replaced)] = basis.combinations
    return matrix


def better_basis(hessian: Hessian, is_number: Mask, classes: int, ridge: Floats, frozen: Mask) -> Basis | None:
    """None if no number column needs replacing. All classes share one basis."""
    features = hessian.head[::classes] // classes
    free = ~np.asarray(frozen.reshape(-1, classes).all(axis=1))[features]
    numbers = np.asarray(is_number.reshape(-1, classes).any(axis=1))[features] & free
    if not numbers.any() or not np.isfinite(hessian.matrix).all():
        return None
    gram = sum(hessian.matrix[c::classes, c::classes] for c in range(classes))
    earlier, strengths = transform(hessian.basis, len(features)), ridge[::classes][features]
    gram = gram + ((earlier.T * strengths) @ earlier if hessian.basis else np.diag(strengths))
    # Levels come first, since only a number can be replaced.
    order = np.concatenate([np.flatnonzero(free & ~numbers), np.flatnonzero(numbers)])
    order = order[gram.diagonal()[order] > 0]
    scale = gram.diagonal()[order] ** -0.5
    unit = gram[np.ix_(order, order)] * scale * scale[:, None]
    if (lower := cholesky(unit)) is None:
        lower = damped_cholesky(unit)
    if not len(weak := np.flatnonzero((lower.diagonal() ** 2 < _WELL_DETERMINED) & numbers[order])):
        return None
    residuals = np.zeros((len(features), len(weak)))
    targets = np.eye(len(order))[:, weak] * lower.diagonal()[weak]
    residuals[order] = np.linalg.solve(lower.T, targets) * scale[:, None] / scale[weak]
    earlier[:, order[weak]] = earlier @ residuals
    replaced = np.union1d(features[order[weak]], hessian.basis.replaced if hessian.basis else features[:0])
    return Basis(features, replaced, earlier[:, np.searchsorted(features, replaced)])


def by_class(basis: Basis, classes: int, kept: Ints) -> Floats:
    """`transform` for all classes, among the `kept` coordinates of the head."""
    return np.asarray(np.kron(transform(basis, len(basis.features)), np.eye(classes))[np.ix_(kept, kept)])
