"""Armijo backtracking: shortens a step until the cost falls by a fair share of what its slope promises."""

import math
from typing import ClassVar, NamedTuple

from gddist.core.arrays import Floats
from gddist.optim.cost import Evaluation
from gddist.optim.objective import Point
from gddist.optim.penalty import Penalty
from gddist.optim.state import Stateful

_ARMIJO = 1e-4  # the share of the promised decrease that is enough
_MOST_BACKTRACKS = 60
_LEAST_FACTOR, _MOST_FACTOR = 0.01, 0.5  # on the length, at each backtrack
_LATE_RISE = 0.6  # of the step, where the tangents meet; those of a parabola meet halfway
_EXPONENTIAL = 3  # the slope at a step's end, over its rise above the tangent; a parabola has 2
_STILL_STEEP, _EXPANSION = 0.99, 4


class TrialStep(NamedTuple):
    """A step that was measured. Its slopes are per whole step, so they compare with `change`."""

    end: Evaluation
    vector: Floats
    start_slope: float
    end_slope: float
    change: float  # in the smoothed cost

    @property
    def meets_armijo(self) -> bool:
        return self.change < _ARMIJO * self.start_slope < 0


def trial_step(start: Evaluation, end: Evaluation, penalty: Penalty) -> TrialStep:
    vector, nonsmooth = end.theta - start.theta, penalty.nonsmooth_change(start.theta, end.theta)
    start_slope, end_slope = float(start.gradient @ vector) + nonsmooth, float(end.gradient @ vector) + nonsmooth
    change = end.height - start.height
    if max(abs(change), abs(start_slope), abs(end_slope)) <= start.rounding:
        # The costs differ by less than their rounding. The slopes at both ends still measure the change.
        change = (start_slope + end_slope) / 2
        smooth_cost = max(start.height + change - end.wild_change, 0.0)
        end = end._replace(smooth_cost=smooth_cost, cost=smooth_cost - (end.smooth_cost - end.cost))
    return TrialStep(end, vector, start_slope, end_slope, change)


class LineSearch(Stateful):
    stored: ClassVar = {
        "direction": "_direction",
        "length": "_length",
        "backtracks": "_backtracks",
        "failures": "failures",
    }

    def __init__(self, has_extreme_rows: bool) -> None:
        self._has_extreme_rows = has_extreme_rows
        self._direction: Floats | None = None
        self._length = 1.0
        self._backtracks = 0
        self.failures = 0  # searches in a row that found no step

    @property
    def active(self) -> bool:
        return self._direction is not None

    @property
    def backtracked(self) -> bool:
        return self._backtracks > 0

    def begin(self, start: Evaluation, direction: Floats, length: float) -> Point:
        """Starts a search, and returns the first point to try."""
        self._direction, self._length, self._backtracks = direction, length, 0
        return self._point(start)

    @property
    def direction(self) -> Floats | None:
        return self._direction

    def stop(self) -> None:
        self._direction = None

    def accept(self, step: TrialStep) -> float:
        """Notes a success, and returns the length that the next search should try first."""
        self.failures = 0
        # Along a flat stretch the step teaches no curvature, so try further next time.
        if step.end_slope < _STILL_STEEP * step.start_slope and not self._backtracks:
            return _EXPANSION * self._length
        return 1.0

    def backtrack(self, start: Evaluation, step: TrialStep, futile: bool) -> Point | None:
        """The next point to try after a rejected step, or None if the search has failed."""
        self._backtracks += 1
        if futile or self._backtracks > _MOST_BACKTRACKS or not step.start_slope < 0:
            self.failures += 1
            return None
        self._length *= _shortening(step, self._has_extreme_rows)
        return self._point(start)

    def _point(self, start: Evaluation) -> Point:
        assert self._direction is not None
        return start.theta + self._length * self._direction, start.width


def _shortening(step: TrialStep, has_extreme_rows: bool) -> float:
    """What to multiply a rejected step by, to land near the least cost along it."""
    if not math.isfinite(step.change) or not step.end_slope > step.start_slope:
        return _LEAST_FACTOR
    parabola = -step.start_slope / (2 * (step.change - step.start_slope))
    tangents_meet = (step.end_slope - step.change) / (step.end_slope - step.start_slope)  # better for a V shape
    if has_extreme_rows and tangents_meet > _LATE_RISE:  # a parabola would creep up to the rise
        return _MOST_FACTOR
    best, growth = min(parabola, tangents_meet), step.end_slope / (step.change - step.start_slope)
    if growth > _EXPONENTIAL:  # as when one rare level overshoots under a log link. A parabola would go back too far
        best = max(best, 1 - math.log1p(-step.end_slope / step.start_slope) / growth)
    return min(max(best, _LEAST_FACTOR), _MOST_FACTOR)
