"""Takes Hessians, and caches the last so that descents can share it."""

from typing import ClassVar

import numpy as np

from gddist.optim.basis import refined
from gddist.optim.cost import Cost
from gddist.optim.nystrom import with_nystrom
from gddist.optim.objective import Hessian, Objective, Point
from gddist.optim.state import Stateful

_WORTH_SHARING = 1.5  # passes


class Hessians(Stateful):
    stored: ClassVar = {"last": "_last"}

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._last: tuple[int, Point, Hessian] | None = None

    def at(
        self, point: Point, exact: bool = False, own: bool = False, cost: Cost | None = None
    ) -> tuple[Hessian, bool]:
        """Returns a Hessian, and whether it holds at this very point. Unless `own`, it may be another descent's.

        For a `cost` with a smooth penalty, it has the structure and the basis that a linear solve needs.
        """
        objective, for_solve = self._objective, cost is not None and cost.penalty.is_smooth
        if self._last:
            passes, (theta, width), hessian = self._last
            here = objective.constant_curvature or (width == point[1] and np.array_equal(theta, point[0]))
            shared = (
                not own and passes == objective.passes and width == point[1] and objective.hessian_cost > _WORTH_SHARING
            )
            usable = for_solve or not (hessian.groups or hessian.basis)
            if (here or shared) and usable and (hessian.exact or not exact):
                return hessian, here
        hessian = objective.hessian(point, exact, linked=for_solve)
        if cost and for_solve:
            hessian = refined(objective, point, hessian, cost.penalty.curvature, cost.frozen)
        if objective.needs_nystrom:
            hessian = with_nystrom(objective, point, hessian)
        self._last = objective.passes, point, hessian
        return hessian, True
