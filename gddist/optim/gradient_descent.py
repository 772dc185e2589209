"""Batch gradient descent: θ ← θ − rate · ∇J, with momentum if asked, and with l1 in its proximal form."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.method import Control, Iterate, norm
from gddist.optim.objective import Measured, Point
from gddist.optim.penalty import Penalty, soft_threshold
from gddist.optim.rates import rate_at, rung_of
from gddist.optim.reparametrization import Reparametrization
from gddist.optim.state import Stateful, record

_ZIGZAG = -0.8  # a gradient's part along the one before: 1 − rate · curvature, and unstable below −1
_MOST_RETRIES = 60


@record("gradient_point")
class _State(NamedTuple):
    phi: Floats
    cost: float
    gradient: Floats
    steepest: Floats


class GradientDescent(Stateful):
    saved = (
        "rate", "control", "stalled", "_theta", "_phi", "_velocity", "_before", "_now", "_steps", "_retries",
        "_used_rate", "_step_norm", "_first_cost",
    )  # fmt: skip

    def __init__(
        self, penalty: Penalty, frame: Reparametrization, start: Floats, rate: float,
        schedule: Callable[[int], float], momentum: float, control: Control = "fixed",
    ) -> None:  # fmt: skip
        self._penalty, self._frame, self._schedule, self._momentum = frame.penalty(penalty), frame, schedule, momentum
        self.rate, self.control = rate, control
        self.stalled = False
        self._theta, self._phi = start, frame.phi(start)
        self._velocity = np.zeros(len(start))
        self._before: _State | None = None
        self._now: _State | None = None
        self._steps, self._retries, self._used_rate, self._step_norm = 0, 0, rate, math.nan
        self._first_cost = math.inf

    def propose(self) -> Sequence[Point]:
        return [(self._theta, 0.0)]

    def observe(self, measured: Sequence[Measured]) -> Iterate | None:
        ((loss, _, gradient, validation_loss, rounding),) = measured
        penalty, phi, before = self._penalty, self._phi, self._now
        gradient = penalty.smooth_gradient(phi, self._frame.gradient(gradient))
        now = _State(phi, loss + penalty.value(phi), gradient, penalty.steepest(phi, gradient))
        if before is None:
            self._first_cost = now.cost
        elif self.control != "fixed" and self._overshoots(before, now, rounding):
            self._retries += 1
            self.stalled = self._retries > _MOST_RETRIES or self.rate < 1e-290
            self.rate, self._velocity = rate_at(rung_of(self.rate) - 1), 0 * self._velocity
            self._step(before)
            return None
        elif self.control == "line search":  # next, try the rate that suits the curvature just seen
            step = phi - before.phi
            curvature = float(step @ (gradient - before.gradient))
            self.rate = min(float(step @ step) / curvature if curvature > 0 else math.inf, 100 * self.rate)
        iterate = Iterate(
            self._theta, now.cost, validation_loss, norm(now.steepest), self._step_norm, self._used_rate, rounding
        )
        self._before, self._now, self._steps, self._retries = before, now, self._steps + 1, 0
        self._step(now)
        return iterate

    def _step(self, start: _State) -> None:
        self._used_rate = rate = self.rate * self._schedule(self._steps)
        self._velocity = self._momentum * self._velocity + start.gradient if self._momentum else start.gradient
        self._phi = start.phi - rate * self._velocity
        if self._penalty.has_l1:
            self._phi = soft_threshold(self._phi, rate / (1 - self._momentum) * self._penalty.l1)
        self._step_norm, self._theta = norm(self._phi - start.phi), self._frame.theta(self._phi)

    def _overshoots(self, before: _State, now: _State, rounding: float) -> bool:
        if not now.cost <= self._first_cost + rounding:
            return True
        if self._momentum:  # its cost swings even when it is stable
            return now.cost > before.cost + rounding and _turn(before, now) < -1
        return now.cost > before.cost + rounding or (
            self.control == "step back" and self._steps % 16 == 0 and self.zigzags(now)
        )

    def zigzags(self, now: _State | None = None) -> bool:
        """Whether each step mostly undoes the one before, as near or past the largest stable rate."""
        before, now = (self._now, now) if now else (self._before, self._now)
        return bool(before and now and _turn(before, now) < _ZIGZAG)


def _turn(before: _State, now: _State) -> float:
    return float(now.steepest @ before.steepest) / (float(before.steepest @ before.steepest) or 1.0)
