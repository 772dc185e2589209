"""A long list of l1 penalties, solved from the strongest to the weakest, each from where the one before has got to."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gddist.core.arrays import Floats
from gddist.fit.candidates import Candidate, PenalisedCost, best_candidate
from gddist.fit.problem import Problem
from gddist.optim.objective import Measured
from gddist.optim.working_set import Gram, WorkingSetNewton
from gddist.options.rules import default_tolerance

_LEAST_LENGTH = 12  # fewer are quicker side by side
_AMPLE_ROWS = 200  # of the sample, for each coefficient
_AT_ONCE, _AT_ONCE_STREAMED = 12, 25
_PATH_TOLERANCE = 1e-7

# A candidate's stages. All reach the path's tolerance, those that may win the job's, and the winner's gap is confirmed.
_ROUGH, _CONTENDING, _CONFIRMING = range(3)


def path_order(problem: Problem, costs: Sequence[PenalisedCost]) -> list[int]:
    """The positions of the costs that are solved as a path, in the order of solving. It may be empty."""
    stop, dataset, least = problem.options.stop, problem.data.dataset, _LEAST_LENGTH
    if dataset.sample_rows >= _AMPLE_ROWS * problem.coordinates.size:  # its fits leave only a few passes to make
        if dataset.streamed_rows:
            return []
        least *= 2
    needs_equal_turns = stop.patience or stop.max_passes or not stop.tolerance
    if len(costs) < least or needs_equal_turns or problem.family.is_kinked or problem.frozen.any():
        return []
    if problem.options.optimizer.method != "auto":
        return []
    strengths = sorted(((*cost.strengths[::-1], n) for n, cost in enumerate(costs) if cost.strengths[0]), reverse=True)
    order: list[int] = []
    for turn, (_, same_l2) in enumerate(itertools.groupby(strengths, lambda one: one[0])):
        order += [n for *_, n in same_l2][:: -1 if turn % 2 else 1]  # back and forth, so that neighbours stay alike
    return order if len(order) >= least else []


class Path:
    """Says which of its candidates run in each round, so that several paths can share passes."""

    def __init__(self, problem: Problem, order: list[int], most_at_once: int) -> None:
        self._problem, self.order = problem, order
        self._at_once = min(most_at_once, _AT_ONCE_STREAMED if problem.data.dataset.streamed_rows else _AT_ONCE)
        self._gram = Gram(problem.objective)
        self._stages = [_ROUGH] * len(order)
        self._front: tuple[Floats, Measured] | None = None  # the measured point that is furthest along
        is_default = problem.tolerance.relative == default_tolerance(problem.options)
        self._rough = replace(problem.tolerance, relative=_PATH_TOLERANCE) if is_default else problem.tolerance

    def running(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Retires those that have stopped, starts others in their place, and returns those that run next."""
        own = [candidates[n] for n in self.order]
        if active := [(place, one) for place, one in enumerate(own) if not one.is_idle]:
            self._front = active[-1][1].descent.method.latest or self._front
        for place, candidate in active:
            if candidate.descent.stopped_by:
                self._retire(place, candidate)
        if all(one.descent.stopped_by for one in own) and not self._problem.is_fold:  # a fold gets no verdict
            self._reopen_contenders(own, candidates)
        waiting = [(place, one) for place, one in enumerate(own) if one.is_idle and not one.descent.stopped_by]
        room = self._at_once - sum(not one.is_idle for one in own) if self._front else 1
        for place, candidate in waiting[:room]:
            self._start(place, candidate, candidates)
        return [one for one in own if not one.is_idle]

    def equip(self, place: int, candidate: Candidate, start: Floats) -> WorkingSetNewton:
        """Gives the candidate the method and the tolerance of its stage."""
        problem, stage, descent = self._problem, self._stages[place], candidate.descent
        tolerance = self._rough if stage == _ROUGH else problem.tolerance
        gram = None if stage == _CONFIRMING else self._gram
        method = WorkingSetNewton(problem.objective, candidate.cost.penalty, tolerance, start, problem.hessians, gram)
        descent.method, descent.rules = method, replace(candidate.cost.rules, tolerance=tolerance)
        return method

    @np.errstate(all="ignore")
    def _start(self, place: int, candidate: Candidate, candidates: Sequence[Candidate]) -> None:
        problem = self._problem
        if candidate.descent.iterations:
            source = candidate if candidate.has_coefficients else best_candidate(candidates)
            self.equip(place, candidate, source.saved.theta)
        elif self._front:  # its first step needs no pass
            theta, measured = self._front
            self.equip(place, candidate, theta).observe([measured])
        else:
            self.equip(place, candidate, problem.constant_point[0])

    def _retire(self, place: int, candidate: Candidate) -> None:
        descent = candidate.descent
        if (
            descent.stopped_by == "tolerance"
            and self._stages[place] == _ROUGH
            and descent.rules != candidate.cost.rules
        ):
            descent.stopped_by = "path_tolerance"
        descent.rules = candidate.cost.rules
        candidate.drop_method()

    def _reopen_contenders(self, own: list[Candidate], candidates: Sequence[Candidate]) -> None:
        best = best_candidate(candidates)
        most = best.saved.validation_cost + _leeway(best)
        for place, candidate in enumerate(own):
            descent, stage = candidate.descent, self._stages[place]
            if candidate is best and descent.stopped_by in ("tolerance", "path_tolerance"):
                stage = _CONFIRMING
            elif (
                descent.stopped_by == "path_tolerance" and candidate.saved.validation_cost - _leeway(candidate) <= most
            ):
                stage = _CONTENDING
            if stage != self._stages[place]:
                self._stages[place], descent.last = stage, descent.last._replace(distance=None)
                descent.stopped_by = "max_iterations"  # unless that limit, like the others, is still ahead
                descent.reconsider()

    def state(self) -> dict[str, Any]:
        return {
            "order": self.order,
            "at_once": self._at_once,
            "gram": self._gram.state(),
            "stages": self._stages,
            "front": self._front,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._at_once, self._stages, front = state["at_once"], state["stages"], state["front"]
        self._front = front and (front[0], Measured(*front[1]))
        self._gram.restore(state["gram"])


def _leeway(candidate: Candidate) -> float:
    """How far the validation cost may yet move, if the validation rows curve it as the training rows do."""
    saved = candidate.saved
    return 2 * math.sqrt(max((saved.distance or 0.0) * saved.validation_cost, 0.0))
