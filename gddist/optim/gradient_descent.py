"""Batch gradient descent: θ ← θ − rate · ∇J, with momentum if asked, and with l1 in its proximal form."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.method import Control, Iterate, norm
from gddist.optim.objective import Measured, Point
from gddist.optim.penalty import Penalty
from gddist.optim.rates import next_lower
from gddist.optim.reparametrization import Reparametrization
from gddist.optim.state import Stateful, record

_ZIGZAG = -0.8  # a gradient's part along the one before: 1 − rate · curvature, and unstable below −1
_MOST_RETRIES = 60


@record("gradient_point", {"phi": "phi", "cost": "cost", "gradient": "gradient", "steepest": "subgradient"})
class _Evaluation(NamedTuple):
    phi: Floats
    cost: float
    gradient: Floats
    subgradient: Floats  # the shortest


class GradientDescent(Stateful):
    stored: ClassVar = {
        "rate": "rate",
        "control": "control",
        "stalled": "stalled",
        "theta": "_theta",
        "phi": "_phi",
        "velocity": "_velocity",
        "before": "_before",
        "now": "_now",
        "steps": "_steps",
        "retries": "_retries",
        "used_rate": "_used_rate",
        "step_norm": "_step_norm",
        "first_cost": "_first_cost",
    }

    def __init__(
        self, penalty: Penalty, reparametrization: Reparametrization, start: Floats, rate: float,
        schedule: Callable[[int], float], momentum: float, control: Control = "fixed",
    ) -> None:  # fmt: skip
        self._penalty, self._reparametrization = penalty.rescaled(reparametrization.stretch), reparametrization
        self._schedule, self._momentum = schedule, momentum
        self.rate, self.control = rate, control
        self.stalled = False
        self._theta, self._phi = start, reparametrization.phi(start)
        self._velocity = np.zeros(len(start))
        self._before: _Evaluation | None = None
        self._now: _Evaluation | None = None
        self._steps, self._retries, self._used_rate, self._step_norm = 0, 0, rate, math.nan
        self._first_cost = math.inf

    def propose(self) -> Sequence[Point]:
        return [(self._theta, 0.0)]

    def observe(self, measured: Sequence[Measured]) -> Iterate | None:
        ((loss, _, gradient, validation_loss, rounding, _),) = measured
        penalty, phi, before = self._penalty, self._phi, self._now
        gradient = penalty.smooth_gradient(phi, self._reparametrization.gradient(gradient))
        now = _Evaluation(phi, loss + penalty.value(phi), gradient, penalty.shortest_subgradient(phi, gradient))
        if before is None:
            self._first_cost = now.cost
        elif self.control != "fixed" and self._overshoots(before, now, rounding):
            self._retries += 1
            self.stalled = self._retries > _MOST_RETRIES or self.rate < 1e-290
            self.rate, self._velocity = next_lower(self.rate), 0 * self._velocity
            self._step(before)
            return None
        elif self.control == "line search":  # next, try the rate that suits the curvature just seen
            step = phi - before.phi
            curvature = float(step @ (gradient - before.gradient))
            self.rate = min(float(step @ step) / curvature if curvature > 0 else math.inf, 100 * self.rate)
        iterate = Iterate(
            theta=self._theta,
            cost=now.cost,
            validation_cost=validation_loss,
            gradient_norm=norm(now.subgradient),
            step_norm=self._step_norm,
            learning_rate=self._used_rate,
            rounding=rounding,
        )
        self._before, self._now, self._steps, self._retries = before, now, self._steps + 1, 0
        self._step(now)
        return iterate

    def _step(self, start: _Evaluation) -> None:
        self._used_rate = rate = self.rate * self._schedule(self._steps)
        self._velocity = self._momentum * self._velocity + start.gradient if self._momentum else start.gradient
        self._phi = self._penalty.proximal(start.phi - rate * self._velocity, rate / (1 - self._momentum))
        self._step_norm, self._theta = norm(self._phi - start.phi), self._reparametrization.theta(self._phi)

    def _overshoots(self, before: _Evaluation, now: _Evaluation, rounding: float) -> bool:
        if not now.cost <= self._first_cost + rounding:
            return True
        if self._momentum:  # its cost swings even when it is stable
            return now.cost > before.cost + rounding and _turn(before, now) < -1
        if now.cost > before.cost + rounding:
            return True
        return self.control == "step back" and self._steps % 16 == 0 and _turn(before, now) < _ZIGZAG

    def zigzags(self) -> bool:
        """Whether each step mostly undoes the one before, as near or past the largest stable rate."""
        return bool(self._before and self._now and _turn(self._before, self._now) < _ZIGZAG)


def _turn(before: _Evaluation, now: _Evaluation) -> float:
    """The new subgradient's part along the one before, as a multiple of that one."""
    return float(now.subgradient @ before.subgradient) / (float(before.subgradient @ before.subgradient) or 1.0)
