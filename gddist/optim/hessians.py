"""Takes Hessians, and caches the last so that descents can share it."""

from typing import ClassVar

import numpy as np

from gddist.optim.basis import DROWNED, is_unresolved, refined, replaces_only_dependent
from gddist.optim.cost import Cost
from gddist.optim.nystrom import with_nystrom
from gddist.optim.objective import Hessian, Objective, Point
from gddist.optim.state import Stateful

_WORTH_SHARING = 1.5  # passes


class Hessians(Stateful):
    stored: ClassVar = {"last": "_last", "l1_needs_basis": "l1_needs_basis"}

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._last: tuple[int, Point, Hessian, float] | None = None  # with the ridge that it was refined for
        self.l1_needs_basis = True  # until the only weak columns turn out to be dependent, which l1 copes with

    def at(
        self, point: Point, exact: bool = False, own: bool = False, cost: Cost | None = None
    ) -> tuple[Hessian, bool]:
        """Returns a Hessian, and whether it holds at this very point. Unless `own`, it may be another descent's.

        For a `cost` it has the basis that a step needs and, if the penalty is smooth, the groups of categories.
        """
        objective, for_solve = self._objective, cost is not None and cost.penalty.is_smooth
        ridge = float(cost.penalty.curvature.sum()) if cost else np.inf
        # With such columns, each penalty needs the unrefined Hessian to tell whether it is unresolved.
        if self._last and not (objective.feature_shares < DROWNED).any():
            passes, (theta, width), hessian, earlier_ridge = self._last
            here = objective.constant_curvature or (width == point[1] and np.array_equal(theta, point[0]))
            shared = (
                not own and passes == objective.passes and width == point[1] and objective.hessian_cost > _WORTH_SHARING
            )
            usable = for_solve or not (hessian.groups or hessian.basis) or (cost is not None and hessian.complete)
            if (here or shared) and usable and (hessian.exact or not exact):
                if cost and ridge < earlier_ridge:  # which may have hidden weak columns
                    hessian = self._refined((theta, width), hessian, cost)
                    self._last = objective.passes, (theta, width), hessian, ridge
                return hessian, here
        hessian = objective.hessian(point, exact, linked=for_solve)
        if cost:
            hessian = self._refined(point, hessian, cost)._replace(unresolved=is_unresolved(objective, hessian, cost))
        if objective.needs_nystrom:
            hessian = with_nystrom(objective, point, hessian)
        self._last = objective.passes, point, hessian, ridge
        return hessian, True

    def _refined(self, point: Point, hessian: Hessian, cost: Cost) -> Hessian:
        objective, penalty = self._objective, cost.penalty
        if not (penalty.is_smooth or (hessian.complete and self.l1_needs_basis)):
            return hessian
        sharper = refined(objective, point, hessian, penalty.curvature, cost.frozen)
        if penalty.is_smooth or not sharper.basis or (objective.feature_shares < 1).any():
            return sharper
        self.l1_needs_basis = not replaces_only_dependent(hessian, sharper)
        return sharper if self.l1_needs_basis else hessian
