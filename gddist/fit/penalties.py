"""The penalties that a fit tries: the job's, with what it leaves to the data worked out."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gddist.engine.coordinates import Strength
from gddist.fit.problem import Problem
from gddist.fit.shrinkage import StrengthSearch
from gddist.fit.summary import ShrunkSummary
from gddist.optim.objective import Point
from gddist.options.rules import PATH_VALUES
from gddist.options.sections import FitOptions, Model, is_set

_PATH_RANGE = 100
_PATH_DIGITS = 4


class Estimates(NamedTuple):
    """What the rows say of the settings that are `auto`."""

    shrunk: Sequence[ShrunkSummary] = ()
    path: Sequence[float] = ()  # of l1
    guess: Point | None = None  # near the optimum. It serves only the first round, so it isn't stored

    def state(self) -> dict[str, Any]:
        return {"shrunk": list(self.shrunk), "path": list(self.path)}


def needs_estimates(model: Model) -> bool:
    return model.l1 == "auto" or _shrinks(model)


def _shrinks(model: Model) -> bool:
    return isinstance(model.l2, dict) and "auto" in model.l2.values()


def may_stream_strengths(options: FitOptions) -> bool:
    """Whether sgd can estimate the strengths in its first pass, where the ridge must be its only prior."""
    return options.optimizer.is_adaptive and options.optimizer.init == "zeros" and not is_set(options.model.l1)


def estimate(problem: Problem, between_passes: Callable[[], bool]) -> Estimates:
    """`between_passes` returns False when there is no time to go on."""
    model = problem.options.model
    path = _lasso_path(problem) if model.l1 == "auto" else []
    if not _shrinks(model):
        return Estimates(path=path)
    search = StrengthSearch(problem, between_passes)
    return Estimates(search.run(), path, search.point)


def _lasso_path(problem: Problem) -> list[float]:
    """From the least l1 that zeroes every coefficient."""
    (constant,) = problem.objective.measure([(problem.constant_point[0], 0.0)])
    unit = problem.coordinates.penalty(1.0, 0.0).l1
    largest = float((np.abs(constant.gradient[unit > 0]) / unit[unit > 0]).max(initial=0))
    first = largest * (1 + 10.0 ** (1 - _PATH_DIGITS)) if 0 < largest < np.inf else 1.0  # so that rounding stays above
    return [float(f"{l1:.{_PATH_DIGITS}g}") for l1 in np.geomspace(first, first / _PATH_RANGE, PATH_VALUES)]


def penalty_pairs(model: Model, estimates: Estimates) -> list[tuple[Strength, Strength]]:
    """Each (l1, l2) to try."""
    estimated = {one["term"]: one["strength"] for one in estimates.shrunk}

    def values(given: Any) -> list[Strength]:
        if isinstance(given, dict):
            return [{name: value for name, value in given.items() if value != "auto"}]
        return list(dict.fromkeys(estimates.path if given == "auto" else given or [0.0]))

    ridges = [{**l2, **estimated} if isinstance(l2, dict) else l2 for l2 in values(model.l2)]
    return list(itertools.product(values(model.l1), ridges))
