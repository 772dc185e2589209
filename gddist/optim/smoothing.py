"""Continuation for kinked losses: solve with the kink smoothed over some width, narrow the width, and solve again."""

from typing import ClassVar

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.cost import Cost, Evaluation
from gddist.optim.gap import GapEstimate
from gddist.optim.objective import Point
from gddist.optim.state import Stateful

_SHRINK = 0.2  # each width, as a share of the one before


class Smoothing(Stateful):
    stored: ClassVar = {"wider_solution": "_wider_solution"}

    def __init__(self, cost: Cost) -> None:
        self._cost = cost
        self._wider_solution: Floats | None = None  # at the width before this one

    def should_narrow(self, now: Evaluation, gap: GapEstimate) -> bool:
        """Whether the smoothing, and no longer the descent, is what keeps the cost above its minimum."""
        least_width, error = self._cost.objective.least_width, now.smoothing_error
        if least_width is None or now.width <= least_width:
            return False
        if not least_width and error <= self._cost.allowance(now) / 4:
            return False
        return not error or gap.left_at_this_width(now) <= error

    def narrow(self, now: Evaluation) -> list[Point]:
        """Returns the points to start from at the next width: this solution, and an extrapolation of the last two."""
        width = max(now.width * _SHRINK, self._cost.objective.least_width or 0.0)
        points = [(now.theta, width)]
        if self._wider_solution is not None:  # near its end, the path of solutions is a straight line in the width
            share = (now.width - width) / (now.width / _SHRINK - now.width)
            ahead = now.theta + share * (now.theta - self._wider_solution)
            points.append((np.where(ahead * now.theta > 0, ahead, now.theta), width))
        self._wider_solution = now.theta
        return points
