"""Partial separation: coefficients that fit some rows ever better as they grow, and leave the other rows alone."""

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Mask
from gddist.design.block import INTERCEPT
from gddist.fit.candidates import Candidate
from gddist.fit.problem import Problem
from gddist.optim.base_hessian import base_hessian
from gddist.optim.quasi_newton import QuasiNewton

_STILL_MOVING = 1e-4  # of the predictor, as a root mean square
_PERSISTENT = 0.02  # of the first Newton step; under separation the second is about 1/e of it
_INVOLVED = 1e-4  # of the largest move


def separating(problem: Problem, best: Candidate, certain_rows: float) -> Mask:
    """Marks them, as (slots, classes), in a model that has converged. Levels with one outcome are known already.

    At a finite optimum Newton's steps vanish at once, and under separation they keep their length. Taking them costs
    three passes, so only a model that has `certain_rows`, whose outcome it leaves in no doubt, is tested.
    """
    coordinates, objective, cost = problem.coordinates, problem.objective, best.cost
    found = np.zeros((coordinates.slots, coordinates.classes), bool)
    if cost.penalised.all() or not certain_rows or coordinates.size > limits.DENSE_HESSIAN:
        return found
    held = problem.frozen | coordinates.by_coordinate(problem.structure.unbounded != 0)
    sizes = np.sqrt(objective.mean_squares) * objective.ordinary_shares * ~held
    method = best.descent.method
    is_auto = isinstance(method, QuasiNewton) and problem.options.optimizer.method == "auto"
    if is_auto and np.abs(method.next_step * sizes).max() < _STILL_MOVING:
        return found
    theta = best.saved.theta
    hessian, _ = problem.hessians.at((theta, 0.0), exact=True, own=True, cost=problem.cost(cost.penalty))
    inverse = base_hessian(hessian, cost.penalty.curvature, held, objective.ordinary_shares)
    first = -inverse.solve(objective.measure([(theta, 0.0)])[0].gradient)
    second = -inverse.solve(objective.measure([(theta + first, 0.0)])[0].gradient)
    moves = np.abs(second) * sizes
    moving = (moves > max(_STILL_MOVING, _INVOLVED * moves.max())) & (second * first > _PERSISTENT * first**2)
    found[coordinates.free] = moving.reshape(-1, coordinates.classes)
    if coordinates.intercepts:  # centring moves it along with any number column, so ask in the data's units
        shift = coordinates.raw(np.where(moving, second, 0.0))[INTERCEPT]
        found[INTERCEPT] = np.abs(shift) > _PERSISTENT * moves.max() if moving.any() else False
    return found
