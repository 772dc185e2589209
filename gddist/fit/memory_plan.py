"""How many candidates run at a time, and how many L-BFGS pairs each keeps, within the memory limit."""

from typing import NamedTuple

import numpy as np

from gddist.core import limits
from gddist.execution.workspace import memory_limit
from gddist.fit.problem import Problem
from gddist.optim.lbfgs import usual_pairs

_SHARE = 0.2  # of the limit; a checkpoint copies the candidates' state, and the rest is for the rows
_VECTORS = 14  # that a running candidate has, besides its pairs and each thread's gradient
_MATRICES = 3  # a Hessian, its factor, and those that it replaces
_FEWEST_PAIRS = 3
_KEPT_SHARE = 0.1  # of the candidates' share, on top of it


class MemoryPlan(NamedTuple):
    """A run keeps its plan when it is resumed, so that it takes the same steps."""

    at_once: int  # candidates
    pairs: int
    kept: int = 0  # stopped candidates whose coefficients there is room for


def plan_memory(problem: Problem, sharing: int) -> MemoryPlan:
    """For one of `sharing` solvers that run side by side."""
    coordinates, executor, method = problem.coordinates, problem.data.executor, problem.options.optimizer.method
    size, values = coordinates.size, _SHARE * min(problem.data.once(executor.each, memory_limit)) / 8 / sharing
    head = size if size <= limits.DENSE_HESSIAN else len(coordinates.centres) * coordinates.classes
    matrices = _MATRICES * head**2 if method == "auto" and head <= limits.DENSE_HESSIAN else 0
    vectors = _VECTORS + max(executor.layout.threads) + 2 * problem.data.dataset.lanes
    fixed = matrices + vectors * coordinates.slots * coordinates.classes
    pairs = int(np.clip((values - fixed) / (2 * size), _FEWEST_PAIRS, usual_pairs(size)))
    each = fixed + (2 * pairs * size if method in ("auto", "lbfgs") else 0)
    return MemoryPlan(max(int(values / each), 1), pairs, int(_KEPT_SHARE * values / (2 * size)))
