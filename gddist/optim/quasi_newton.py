"""The quasi-Newton method: L-BFGS, or proximal Newton under l1. Given Hessians it is `auto`; without, `lbfgs`.

At each point the curvature model gives a direction, the line search finds how far to go along it, and the gap estimate
says how much is left to gain. A kinked loss is smoothed, over a width that narrows as the solution nears.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.optim.cost import Cost, Evaluation
from gddist.optim.curvature import SAFETY, Curvature
from gddist.optim.gap import GapEstimate
from gddist.optim.hessians import Hessians
from gddist.optim.line_search import LineSearch, trial_step
from gddist.optim.method import Iterate, norm
from gddist.optim.objective import Measured, Objective, Point
from gddist.optim.penalty import Penalty
from gddist.optim.probes import Probes
from gddist.optim.smoothing import Smoothing
from gddist.optim.state import Stateful
from gddist.optim.tolerance import Tolerance

_REFINE_BELOW = 1e-10  # a tolerance that asks for every digit
_REFINED = 1e-22  # of the cost
_SETTLED, _MOST_EXTRA_STEPS = 1e-3, 60  # a step in θ, which is about as large as the predictor's


class QuasiNewton(Stateful):
    stored: ClassVar = {
        "stalled": "stalled",
        "points": "_points",
        "now": "_now",
        "guess": "_guess",
        "restarted": "_restarted",
        "extra_steps": "_extra_steps",
    }
    stored_parts: ClassVar = {
        "curvature": "_curvature",
        "line_search": "_line_search",
        "gap": "_gap",
        "smoothing": "_smoothing",
        "probes": "_probes",
    }

    def __init__(
        self, objective: Objective, penalty: Penalty, tolerance: Tolerance, frozen: Mask, start: Floats,
        width: float, hessians: Hessians | None = None, guesses: Sequence[Floats] = (),
    ) -> None:  # fmt: skip
        """The first iteration jumps to the best of `guesses`, if that beats `start`."""
        self._cost = cost = Cost(objective, penalty, frozen, tolerance)
        self._curvature = Curvature(cost, hessians)
        self._line_search = LineSearch(has_extreme_rows=bool((objective.ordinary_shares < 1).any()))
        self._gap = GapEstimate(cost)
        self._smoothing = Smoothing(cost)
        self._probes = Probes(cost)
        self._extra_steps = 0  # past the tolerance, for rows that the cost can't show
        self._reports_distance = hessians is not None
        self.stalled = False
        self._points: list[Point] = [(theta, width) for theta in (start, *guesses)]  # to measure next
        self._now: Evaluation | None = None
        self._guess: Evaluation | None = None  # measured with the start, and waiting to be the first iteration
        self._restarted = False  # if so, the start is already in the cost log

    @property
    def width(self) -> float:
        return self._now.width if self._now else 0.0

    @property
    def next_step(self) -> Floats:
        """The Newton step from the current point."""
        direction = self._line_search.direction
        return np.zeros(len(self._cost.frozen)) if direction is None else direction

    def restore(self, state: dict[str, Any]) -> None:
        """Takes a whole state, or `{"restart_at": point}` to go on from an iterate with all else forgotten."""
        if "restart_at" in state:
            self._points, self._restarted = [state["restart_at"]], True
        else:
            super().restore(state)

    def propose(self) -> Sequence[Point]:
        return self._points

    def observe(self, measured: Sequence[Measured]) -> Iterate | None:
        evaluations = [self._cost.evaluate(point, one) for point, one in zip(self._points, measured, strict=True)]
        if self._now and self._probes.active:
            return self._take_probes(self._now, evaluations)
        if self._now and self._line_search.active:
            return self._search(self._now, evaluations[0])
        if self._guess:
            evaluations, self._guess = [self._guess], None
        return self._start_from_best(evaluations)

    def _start_from_best(self, choices: list[Evaluation]) -> Iterate | None:
        """Moves to the best of the points offered at the start, at a new smoothing width, or by the probes."""
        before = self._now
        best = min(choices, key=lambda one: one.height if math.isfinite(one.height) else math.inf)
        if before is None and best is not choices[0]:
            self._now, self._guess, self._points = choices[0], best, []
            return self._iterate(choices[0], None, None)
        if not self._probes.cleared and self._gap.expected == math.inf and math.isfinite(best.height):
            # Newton's steps would saturate an extreme row by one unit at a time, so probe before the first.
            self._now, self._points, distance = best, self._probes.begin(best), None
            self._gap.note_expected(best, best.cost)
        else:
            distance = self._move_to(best, new_hessian=True)
        is_new = best.theta is not before.theta if before else not self._restarted
        return self._iterate(best, before, distance) if is_new or self.stalled else None

    def _take_probes(self, now: Evaluation, evaluations: list[Evaluation]) -> Iterate | None:
        """Goes on to the points that the probes offer. If there are none, the curvature model stands."""
        self._points = self._probes.observe(now, evaluations)
        if self._points:
            self._line_search.stop()
            self._gap.begin_width()
            return None
        failed = self._line_search.failures > 1
        distance = self._move_to(now, new_hessian=not self._curvature.is_fresh)
        self.stalled |= failed
        done = distance is not None and distance <= self._cost.allowance(now)
        return self._iterate(now, now, distance) if done or self.stalled else None

    def _search(self, now: Evaluation, trial: Evaluation) -> Iterate | None:
        """Takes the step to `trial` if it gains enough, and otherwise tries a shorter one."""
        step = trial_step(now, trial, self._cost.penalty)
        if step.meets_armijo:
            self._curvature.learn(step.vector, step.end.gradient - now.gradient)
            self._gap.note_gain(-step.change)
            length = self._line_search.accept(step)
            distance = self._move_to(step.end, length=length)
            return self._iterate(step.end, now, distance)
        if self._curvature.cutting_planes.learn(now, trial):
            self._move_to(now)
            return None
        if shorter := self._line_search.backtrack(now, step, futile=self._gap.is_negligible(now)):
            self._points = [shorter]
            return None
        return self._recover(now)

    def _recover(self, now: Evaluation) -> Iterate | None:
        """Builds a new curvature model after a failed line search. A second failure in a row ends the descent."""
        if self._line_search.failures > 1 or self._gap.expected <= now.rounding:
            if not self._probes.cleared:
                self._points = self._probes.begin(now)
                return None
            self.stalled = True
            return self._iterate(now, now, self._distance(now))
        self._curvature.discard()
        self._move_to(now, new_hessian=True)
        return None

    def _move_to(self, now: Evaluation, new_hessian: bool = False, length: float = 1.0) -> float | None:
        """Makes `now` the current point and chooses the next to measure. Returns its distance above the best cost."""
        if now is not self._now:
            self._probes.forget()
        self._now = now
        if not (math.isfinite(now.smooth_cost) and np.isfinite(now.gradient).all()):
            self.stalled = True
            return None
        direction, expected = self._direction(now, new_hessian)
        self._gap.note_expected(now, expected)
        distance = self._distance(now)
        if self._smoothing.should_narrow(now, self._gap):
            self._points = self._smoothing.narrow(now)
            self._line_search.stop()
            self._curvature.begin_width()
            self._gap.begin_width()
        else:
            self.stalled = self._gap.is_exhausted(now)
            self._points = [self._line_search.begin(now, direction, length)]
            seems_done = min(SAFETY * expected, math.inf if distance is None else distance) <= self._cost.allowance(now)
            if not self._probes.cleared and (self.stalled or seems_done):
                self.stalled, self._points = False, self._probes.begin(now)
        return distance if self._probes.cleared else None

    def _direction(self, now: Evaluation, new_hessian: bool) -> tuple[Floats, float]:
        """The Newton step and its expected decrease, from a new Hessian if one is asked for or is due."""
        curvature, expected_before = self._curvature, self._gap.expected
        search_failed = self._line_search.failures > 0
        if new_hessian:
            curvature.refresh(now, expected_before, search_failed)
        direction, expected = curvature.newton_step(now)
        # Only a new Hessian shows how far the rows that hardly count are from their optimum.
        is_extra = self._cost.objective.uneven and curvature.complete and expected <= self._cost.allowance(now)
        self._extra_steps += is_extra
        if (is_extra and not curvature.is_fresh) or curvature.is_stale(
            now, expected, expected_before, self._line_search.backtracked
        ):
            curvature.refresh(now, expected, search_failed)
            direction, expected = curvature.newton_step(now)
        return direction, expected

    def _distance(self, now: Evaluation) -> float | None:
        if self._curvature.unresolved:
            return None
        distance = self._gap.distance(now, self._curvature.error_factor, self.stalled)
        if distance is None or self.stalled or now.width:
            return distance
        return max(distance, min(self._curvature.hidden_factor * self._gap.expected, now.cost))

    def _is_refining(self, now: Evaluation) -> bool:
        """Whether least squares is still gaining digits: a cost within 1e-10 fixes only five of a coefficient's."""
        objective = self._cost.objective
        return (
            objective.constant_curvature
            and objective.refinable
            and self._curvature.complete
            and self._cost.tolerance.relative <= _REFINE_BELOW
            and self._gap.expected > _REFINED * now.cost
            and not (self._gap.idle_steps or self.stalled)
        )

    def _is_moving(self) -> bool:
        """Whether rows that the cost can't show are still on their way."""
        if not self._extra_steps or self._extra_steps > _MOST_EXTRA_STEPS or self.stalled:
            return False
        return bool(np.abs(self.next_step * self._cost.objective.ordinary_shares).max() > _SETTLED)

    def _iterate(self, now: Evaluation, before: Evaluation | None, distance: float | None) -> Iterate:
        return Iterate(
            theta=now.theta,
            cost=now.whole_cost or now.cost,
            validation_cost=now.validation_loss,
            gradient_norm=norm(self._cost.subgradient(now)),
            step_norm=norm(now.theta - before.theta) if before else math.nan,
            learning_rate=math.nan,
            rounding=now.rounding,
            distance=distance if self._reports_distance else None,
            settled=not (self._is_refining(now) or self._is_moving()),
            ordinary_cost=None if now.whole_cost is None else now.cost,
        )
