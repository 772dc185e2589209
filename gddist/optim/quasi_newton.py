"""Limited-memory BFGS with a line search. Given Hessians it is method auto; without them, lbfgs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.optim.curvature import Curvature
from gddist.optim.hessians import Hessians
from gddist.optim.method import Iterate, norm
from gddist.optim.objective import Hessian, Measured, Objective, Point
from gddist.optim.penalty import Penalty
from gddist.optim.proximal import proximal_step
from gddist.optim.state import Stateful, record
from gddist.optim.tolerance import Tolerance

_SUFFICIENT = 1e-4  # of the decrease that the slope promises
_MOST_BACKTRACKS = 60
_GOOD_CONTRACTION = 0.1  # of the expected decrease, per step; anything slower calls for a new Hessian
_SAFETY = 10  # on a decrease expected by a Hessian that is sampled, or from an earlier point
_PLAUSIBLE = 0.02  # of the cost
_REFINED = 1e-22
_IDLE_STEPS = 4
_SHRINK = 0.2
_KINKED_AGE = 5  # steps; rows keep passing in and out of the kink


@record("quasi_newton_point")
class _State(NamedTuple):
    theta: Floats
    width: float
    cost: float
    smooth_cost: float
    gradient: Floats  # of the smooth loss and the l2 penalty
    measured: Measured


class QuasiNewton(Stateful):
    saved = (
        "stalled", "_points", "_now", "_guess", "_curvature", "_own_hessian", "_age", "_refreshes", "_direction",
        "_length", "_backtracks", "_failures", "_expected", "_least_expected", "_idle", "_gains", "_wider",
    )  # fmt: skip

    def __init__(
        self, objective: Objective, penalty: Penalty, yardstick: Tolerance, frozen: Mask, start: Floats,
        width: float, hessians: Hessians | None = None, guesses: Sequence[Floats] = (),
    ) -> None:  # fmt: skip
        """The first iteration jumps to the best of `guesses`, if that beats `start`."""
        self._objective, self._penalty, self._yardstick = objective, penalty, yardstick
        self._frozen, self._hessians = frozen, hessians
        self.stalled = False
        self._points: list[Point] = [(theta, width) for theta in (start, *guesses)]
        self._now: _State | None = None
        self._guess: _State | None = None
        self._curvature: Curvature | None = None
        self._own_hessian = False
        self._age = 0  # steps since the Hessian was taken
        self._refreshes = 0
        self._direction: Floats | None = None  # None while the points are a choice, not a line search
        self._length, self._backtracks, self._failures = 1.0, 0, 0
        self._expected = self._least_expected = math.inf
        self._idle = 0
        self._gains: list[float] = []  # of each step at this width
        self._wider: Floats | None = None  # the solution at the last width

    def propose(self) -> Sequence[Point]:
        return self._points

    def observe(self, measured: Sequence[Measured]) -> Iterate | None:
        states = [self._state(point, one) for point, one in zip(self._points, measured, strict=True)]
        before = self._now
        if before and self._direction is not None:
            return self._search(before, states[0], self._direction)
        if self._guess:
            states, self._guess = [self._guess], None
        best = min(states, key=lambda state: state.smooth_cost if math.isfinite(state.smooth_cost) else math.inf)
        if before is None and best is not states[0]:
            self._now, self._guess, self._points = states[0], best, []
            return self._iterate(states[0], None, None)
        distance = self._plan(best, refresh=True)
        moved = before is None or best.theta is not before.theta
        return self._iterate(best, before, distance) if moved or self.stalled else None

    @property
    def width(self) -> float:
        return self._now.width if self._now else 0.0

    def _state(self, point: Point, measured: Measured) -> _State:
        theta, width = point
        penalty, gradient = self._penalty.value(theta), self._penalty.smooth_gradient(theta, measured.gradient)
        return _State(theta, width, measured.loss + penalty, measured.smooth_loss + penalty, gradient, measured)

    def _iterate(self, now: _State, before: _State | None, distance: float | None) -> Iterate:
        step = norm(now.theta - before.theta) if before else math.nan
        # A cost within 1e-10 of its minimum fixes only five digits of a coefficient. Least squares can have them all.
        refining = (
            self._objective.constant_curvature
            and self._objective.refinable
            and self._curvature is not None
            and self._curvature.complete
            and self._yardstick.tolerance <= 1e-10
            and self._expected > _REFINED * now.cost
            and not (self._idle or self.stalled)
        )
        return Iterate(
            now.theta, now.cost, now.measured.validation_loss, norm(self._steepest(now)), step, math.nan,
            now.measured.rounding, distance if self._hessians else None, not refining,
        )  # fmt: skip

    def _search(self, now: _State, trial: _State, direction: Floats) -> Iterate | None:
        step = trial.theta - now.theta
        l1_change = float(self._penalty.l1 @ (np.abs(trial.theta) - np.abs(now.theta))) if self._penalty.has_l1 else 0.0
        promised, reached = float(now.gradient @ step) + l1_change, float(trial.gradient @ step) + l1_change
        change = trial.smooth_cost - now.smooth_cost
        if max(abs(change), abs(promised), abs(reached)) <= now.measured.rounding:
            # The costs differ by less than their rounding. The slopes at both ends still measure the change.
            change = (promised + reached) / 2
            smooth_cost = max(now.smooth_cost + change, 0.0)
            trial = trial._replace(smooth_cost=smooth_cost, cost=smooth_cost - (trial.smooth_cost - trial.cost))
        if change < _SUFFICIENT * promised < 0:
            assert self._curvature
            self._curvature.learn(step, trial.gradient - now.gradient)
            self._gains.append(-change)
            self._age, self._failures = self._age + 1, 0
            # Along a flat stretch the step teaches no curvature, so try further next time.
            further = 4 * self._length if reached < 0.99 * promised and not self._backtracks else 1.0
            return self._iterate(trial, now, self._plan(trial, length=further))
        self._backtracks += 1
        if self._backtracks > _MOST_BACKTRACKS or not promised < 0 or self._expected <= 1e-6 * now.measured.rounding:
            return self._recover(now)
        self._length *= _shortened(promised, reached, change)
        self._points = [(now.theta + self._length * direction, now.width)]
        return None

    def _recover(self, now: _State) -> Iterate | None:
        """No step along the direction helps. Start the model afresh; if that fails too, rounding has the last word."""
        self._failures += 1
        if self._failures > 1 or self._expected <= now.measured.rounding:
            self.stalled = True
            return self._iterate(now, now, self._distance(now))
        self._curvature = None
        self._plan(now, refresh=True)
        return None

    def _plan(self, now: _State, refresh: bool = False, length: float = 1.0) -> float | None:
        """Moves to `now` and chooses the next points. Returns the estimated distance above the best cost."""
        self._now, earlier = now, self._expected
        if not (math.isfinite(now.smooth_cost) and np.isfinite(now.gradient).all()):
            self.stalled = True
            return None
        if refresh and not (self._refreshes == 0 and self._start_from_sample(now)):
            self._refresh(now)
        direction = self._aim(now)
        allowance = self._yardstick.allowance(now.cost, now.measured.rounding)
        if self._is_stale(now, earlier, allowance):
            self._refresh(now)
            direction = self._aim(now)
        self._idle = self._idle + 1 if now.measured.rounding >= self._expected >= self._least_expected / 2 else 0
        self._least_expected = min(self._least_expected, self._expected)
        distance = self._distance(now)
        if self._is_centred(now, allowance):
            self._narrow(now)
        else:
            self.stalled = self._idle >= _IDLE_STEPS and self._expected < 1e-6 * now.measured.rounding
            self._direction, self._length, self._backtracks = direction, length, 0
            self._points = [(now.theta + length * direction, now.width)]
        return distance

    def _aim(self, now: _State) -> Floats:
        assert self._curvature
        if self._penalty.has_l1:
            direction, self._expected = proximal_step(self._curvature, now.theta, now.gradient, self._penalty.l1)
            return direction
        direction = -self._curvature.solve(now.gradient)
        if self._penalty.has_l2 and not self._curvature.complete:
            # Only the penalty curves the cost along a shift of all of a column's levels, so no diagonal can tell.
            direction = self._objective.balanced(now.theta + direction) - now.theta
        self._expected = max(-float(now.gradient @ direction) / 2, 0.0)
        return direction

    def _is_stale(self, now: _State, earlier: float, allowance: float) -> bool:
        curvature, objective = self._curvature, self._objective
        if not (self._hessians and curvature and self._age) or self._safety * self._expected <= allowance:
            return False
        if objective.constant_curvature and (curvature.exact or not curvature.complete):
            return False
        if not curvature.complete and now.width:
            return self._age >= _KINKED_AGE
        if not curvature.complete:  # it converges slowly even when fresh, so wait longer each time
            return self._age >= max(objective.hessian_cost, 2**self._refreshes)
        contraction, worth = self._expected / max(earlier, self._expected), objective.hessian_cost / 2
        if curvature.stride > 1:
            return self._backtracks > 0 or contraction > _GOOD_CONTRACTION
        nearly_there = self._safety * self._expected * contraction ** max(worth - 1, 0) <= allowance
        return (self._backtracks > 0 or (contraction > _GOOD_CONTRACTION and not nearly_there)) and self._age >= worth

    def _start_from_sample(self, now: _State) -> bool:
        """The sample's Hessian serves if it finds no more left to gain than the sample's own error would explain."""
        if not (self._hessians and (hessian := self._objective.sample_hessian((now.theta, now.width)))):
            return False
        self._curvature, self._own_hessian = Curvature(hessian, self._penalty, self._frozen), True
        self._aim(now)
        self._refreshes = int(self._expected <= _PLAUSIBLE * now.cost)
        return bool(self._refreshes)

    @property
    def _safety(self) -> float:
        return max(_SAFETY, self._curvature.stride if self._curvature else 1)

    def _refresh(self, now: _State) -> None:
        earlier = self._curvature
        if self._hessians:
            # If a sampled Hessian still fails near the optimum, the sample misses something.
            near = self._expected < 1e-4 * now.cost
            exact = (
                bool(self._failures)
                or (near and self._refreshes >= 3)
                or (self._objective.constant_curvature and self._age > 0)
            )
            hessian, self._own_hessian = self._hessians.at((now.theta, now.width), exact, own=near)
        else:
            hessian = Hessian(np.empty(0, np.intp), np.empty((0, 0)), self._objective.mean_squares, exact=False)
        self._curvature = Curvature(hessian, self._penalty, self._frozen)
        if earlier and not hessian.complete and self._age:
            self._curvature.pairs = earlier.pairs[-self._age // 2 :] if self._refreshes > 2 else []
        self._age, self._refreshes = 0, self._refreshes + 1

    def _smooth_distance(self, now: _State) -> float | None:
        assert self._curvature
        if self._curvature.complete and self._own_hessian:
            return self._expected * (1 if self._curvature.exact and not self._age else self._safety)
        # A partial Hessian can be far too hopeful. What the last tenth of the run really gained is not.
        window = max(3, len(self._gains) // 10)
        if self.stalled or not self._expected:
            return _SAFETY * self._expected
        if len(self._gains) < window:
            return None
        return max(_SAFETY * max(self._expected, sum(self._gains[-window:])), self._ridge_bound(now))

    def _ridge_bound(self, now: _State) -> float:
        """The most that is left to gain where only l2 curves the cost, as between a town's level and its county's."""
        if not self._penalty.has_l2 or now.width:
            return 0.0
        penalised = self._penalty.l2 > 0
        slope = self._steepest(now)[penalised]
        return min(float(slope @ (slope / self._penalty.l2[penalised])) / 2, norm(slope) * norm(now.theta[penalised]))

    def _distance(self, now: _State) -> float | None:
        if now.cost <= self._yardstick.allowance(now.cost, now.measured.rounding):
            return now.cost  # no cost is below 0
        distance = self._smooth_distance(now)
        if distance is None or not (excess := abs(now.smooth_cost - now.cost)):
            return distance
        if self._objective.least_width:  # this loss has an exact width, and only there is the estimate sound
            return None
        return excess + max(distance, self._imbalance(now))

    def _imbalance(self, now: _State) -> float:
        """The gain if each slope held over a standard error. Between kinks it does, whatever the Hessian says."""
        return now.measured.loss * float(np.abs(self._steepest(now)) @ self._objective.leeway)

    def _steepest(self, now: _State) -> Floats:
        return np.where(self._frozen, 0.0, self._penalty.steepest(now.theta, now.gradient))

    def _is_centred(self, now: _State, allowance: float) -> bool:
        """Whether the smoothing, and no longer the descent, is what keeps the cost above its minimum."""
        least, excess = self._objective.least_width, abs(now.smooth_cost - now.cost)
        if least is None or now.width <= least or (not least and excess <= allowance / 4):
            return False
        return not excess or max(_SAFETY * self._expected, self._imbalance(now)) <= excess

    def _narrow(self, now: _State) -> None:
        width = max(now.width * _SHRINK, self._objective.least_width or 0.0)
        self._points = [(now.theta, width)]
        if self._wider is not None:  # near its end, the path of solutions is a straight line in the width
            ahead = now.theta + (now.width - width) / (now.width / _SHRINK - now.width) * (now.theta - self._wider)
            self._points.append((np.where(ahead * now.theta > 0, ahead, now.theta), width))
        self._wider, self._direction = now.theta, None
        self._gains, self._refreshes, self._least_expected, self._idle = [], 0, math.inf, 0


def _shortened(promised: float, reached: float, change: float) -> float:
    """What to multiply a rejected step by, given the slopes at its ends and the change in cost over it."""
    if not math.isfinite(change) or not reached > promised:
        return 0.01
    parabola = -promised / (2 * (change - promised))
    tangents_meet = (reached - change) / (reached - promised)  # nearer the mark if the cost is V-shaped
    return min(max(min(parabola, tangents_meet), 0.01), 0.5)
