"""The gap estimate: how far a quasi-Newton method's cost is above the best one. It errs on the high side."""

import math
from typing import ClassVar

import numpy as np

from gddist.optim.cost import Cost, Evaluation
from gddist.optim.curvature import SAFETY
from gddist.optim.method import norm
from gddist.optim.state import Stateful

_NEGLIGIBLE = 1e-6  # of the cost's rounding
_IDLE_STEPS = 4


class GapEstimate(Stateful):
    stored: ClassVar = {
        "expected": "expected",
        "least_expected": "_least_expected",
        "idle_steps": "idle_steps",
        "gains": "_gains",
    }

    def __init__(self, cost: Cost) -> None:
        self._cost = cost
        self.expected = math.inf  # the decrease that the curvature model expects of its step
        self._least_expected = math.inf
        self.idle_steps = 0  # in a row, with an expected decrease that is below rounding and no longer shrinks
        self._gains: list[float] = []  # of each step at this smoothing width

    def note_gain(self, gain: float) -> None:
        self._gains.append(gain)

    def note_expected(self, now: Evaluation, expected: float) -> None:
        idle = now.rounding >= expected >= self._least_expected / 2
        self.idle_steps = self.idle_steps + 1 if idle else 0
        self.expected, self._least_expected = expected, min(self._least_expected, expected)

    def begin_width(self) -> None:
        self._gains, self._least_expected, self.idle_steps = [], math.inf, 0

    def is_negligible(self, now: Evaluation) -> bool:
        """Whether the expected decrease is too far below rounding for even the slopes to show it."""
        return self.expected <= _NEGLIGIBLE * now.rounding

    def is_exhausted(self, now: Evaluation) -> bool:
        """Whether steps have stopped gaining anything."""
        return self.idle_steps >= _IDLE_STEPS and self.expected < _NEGLIGIBLE * now.rounding

    def distance(self, now: Evaluation, error_factor: float | None, stalled: bool) -> float | None:
        """The cost minus the best cost, or None if that can't be told yet. `error_factor` is the curvature model's."""
        if (cost := now.whole_cost or now.cost) <= self._cost.allowance(now):
            return cost  # no cost is below 0
        distance = self._smooth_distance(now, error_factor, stalled)
        if distance is None or not now.smoothing_error:
            return distance
        if self._cost.objective.least_width:  # this loss has an exact width, and only there is the estimate sound
            return None
        return now.smoothing_error + max(distance, self._linear_gain(now))

    def left_at_this_width(self, now: Evaluation) -> float:
        """About what more steps could gain on a smoothed loss, without a narrower width."""
        return max(SAFETY * self.expected, self._linear_gain(now))

    def _smooth_distance(self, now: Evaluation, error_factor: float | None, stalled: bool) -> float | None:
        if error_factor is not None:
            return self.expected * error_factor
        if stalled or not self.expected:
            return SAFETY * self.expected
        # A partial Hessian can be far too hopeful. What the last tenth of the run really gained is not.
        window = max(3, len(self._gains) // 10)
        if len(self._gains) < window:
            return None
        return max(SAFETY * max(self.expected, sum(self._gains[-window:])), self._strong_convexity_bound(now))

    def _strong_convexity_bound(self, now: Evaluation) -> float:
        """The most left to gain where only the penalty curves the cost, as between a town's level and its county's."""
        curvature = self._cost.penalty.curvature
        if now.width or not curvature.any():
            return 0.0
        penalised = curvature > 0
        slope = self._cost.subgradient(now)[penalised]
        return min(float(slope @ (slope / curvature[penalised])) / 2, norm(slope) * norm(now.theta[penalised]))

    def _linear_gain(self, now: Evaluation) -> float:
        """The gain if each slope held over a standard error. Between kinks it does, whatever the Hessian says."""
        return now.loss * float(np.abs(self._cost.subgradient(now)) @ self._cost.objective.leeway)
