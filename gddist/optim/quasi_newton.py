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
from gddist.optim.curvature import Curvature
from gddist.optim.gap import GapEstimate
from gddist.optim.hessians import Hessians
from gddist.optim.line_search import LineSearch, trial_step
from gddist.optim.method import Iterate, norm
from gddist.optim.objective import Measured, Objective, Point
from gddist.optim.penalty import Penalty
from gddist.optim.smoothing import Smoothing
from gddist.optim.state import Stateful
from gddist.optim.tolerance import Tolerance

_REFINE_BELOW = 1e-10  # a tolerance that asks for every digit
_REFINED = 1e-22  # of the cost


class QuasiNewton(Stateful):
    stored: ClassVar = {
        "stalled": "stalled",
        "points": "_points",
        "now": "_now",
        "guess": "_guess",
        "restarted": "_restarted",
    }
    stored_parts: ClassVar = {
        "curvature": "_curvature",
        "line_search": "_line_search",
        "gap": "_gap",
        "smoothing": "_smoothing",
    }

    def __init__(
        self, objective: Objective, penalty: Penalty, tolerance: Tolerance, frozen: Mask, start: Floats,
        width: float, hessians: Hessians | None = None, guesses: Sequence[Floats] = (),
    ) -> None:  # fmt: skip
        """The first iteration jumps to the best of `guesses`, if that beats `start`."""
        self._cost = cost = Cost(objective, penalty, frozen, tolerance)
        self._curvature = Curvature(cost, hessians)
        self._line_search = LineSearch()
        self._gap = GapEstimate(cost)
        self._smoothing = Smoothing(cost)
        self._reports_distance = hessians is not None
        self.stalled = False
        self._points: list[Point] = [(theta, width) for theta in (start, *guesses)]  # to measure next
        self._now: Evaluation | None = None
        self._guess: Evaluation | None = None  # measured with the start, and waiting to be the first iteration
        self._restarted = False  # if so, the start is already in the cost log

    @property
    def width(self) -> float:
        return self._now.width if self._now else 0.0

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
        if self._now and self._line_search.active:
            return self._search(self._now, evaluations[0])
        if self._guess:
            evaluations, self._guess = [self._guess], None
        return self._start_from_best(evaluations)

    def _start_from_best(self, choices: list[Evaluation]) -> Iterate | None:
        """Moves to the best of the points offered at the start, or at a new smoothing width."""
        before = self._now
        best = min(choices, key=lambda one: one.smooth_cost if math.isfinite(one.smooth_cost) else math.inf)
        if before is None and best is not choices[0]:
            self._now, self._guess, self._points = choices[0], best, []
            return self._iterate(choices[0], None, None)
        distance = self._move_to(best, new_hessian=True)
        is_new = best.theta is not before.theta if before else not self._restarted
        return self._iterate(best, before, distance) if is_new or self.stalled else None

    def _search(self, now: Evaluation, trial: Evaluation) -> Iterate | None:
        """Takes the step to `trial` if it gains enough, and otherwise tries a shorter one."""
        step = trial_step(now, trial, self._cost.penalty)
        if step.meets_armijo:
            self._curvature.learn(step.vector, step.end.gradient - now.gradient)
            self._gap.note_gain(-step.change)
            length = self._line_search.accept(step)
            distance = self._move_to(step.end, length=length)
            return self._iterate(step.end, now, distance)
        if shorter := self._line_search.backtrack(now, step, futile=self._gap.is_negligible(now)):
            self._points = [shorter]
            return None
        return self._recover(now)

    def _recover(self, now: Evaluation) -> Iterate | None:
        """Builds a new curvature model after a failed line search. A second failure in a row ends the descent."""
        if self._line_search.failures > 1 or self._gap.expected <= now.rounding:
            self.stalled = True
            return self._iterate(now, now, self._distance(now))
        self._curvature.discard()
        self._move_to(now, new_hessian=True)
        return None

    def _move_to(self, now: Evaluation, new_hessian: bool = False, length: float = 1.0) -> float | None:
        """Makes `now` the current point and chooses the next to measure. Returns its distance above the best cost."""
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
        return distance

    def _direction(self, now: Evaluation, new_hessian: bool) -> tuple[Floats, float]:
        """The Newton step and its expected decrease, from a new Hessian if one is asked for or is due."""
        curvature, expected_before = self._curvature, self._gap.expected
        search_failed = self._line_search.failures > 0
        if new_hessian:
            curvature.refresh(now, expected_before, search_failed)
        direction, expected = curvature.newton_step(now)
        if curvature.is_stale(now, expected, expected_before, self._line_search.backtracked):
            curvature.refresh(now, expected, search_failed)
            direction, expected = curvature.newton_step(now)
        return direction, expected

    def _distance(self, now: Evaluation) -> float | None:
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

    def _iterate(self, now: Evaluation, before: Evaluation | None, distance: float | None) -> Iterate:
        return Iterate(
            theta=now.theta,
            cost=now.cost,
            validation_cost=now.validation_loss,
            gradient_norm=norm(self._cost.subgradient(now)),
            step_norm=norm(now.theta - before.theta) if before else math.nan,
            learning_rate=math.nan,
            rounding=now.rounding,
            distance=distance if self._reports_distance else None,
            settled=not self._is_refining(now),
        )
