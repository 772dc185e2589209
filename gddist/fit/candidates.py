"""The candidates of a fit: one for each penalty and learning rate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gddist.core.arrays import Floats
from gddist.fit.problem import Problem
from gddist.optim.method import Iterate, Method
from gddist.optim.reference_optimum import ReferenceOptimum
from gddist.optim.stopping import Descent, StopRules
from gddist.optim.tolerance import Tolerance
from gddist.options.values import seconds


class PenalisedCost:
    """The cost under one penalty, with the rules and the optimum that a descent on it is judged by."""

    def __init__(self, problem: Problem, l1: float, l2: float, started: float) -> None:
        """`stop.max_time` counts from `started`, on time.perf_counter()."""
        self._problem, self.l1, self.l2 = problem, l1, l2
        self.penalised, self.penalty = bool(l1 or l2), problem.coordinates.penalty(l1, l2)
        self.rules = self._rules(started)
        self.reference = ReferenceOptimum(problem.objective, self.rules, self._solver_from)

    def _rules(self, started: float) -> StopRules:
        problem = self._problem
        stop, optimizer, dataset = problem.options.stop, problem.options.optimizer, problem.data.dataset
        one_wrong_row = math.log(2) * dataset.least_weight / dataset.weight * (1 - 1e-9)  # the least that it costs
        steady_steps = optimizer.schedule == "constant" and not optimizer.momentum
        return StopRules(
            problem.tolerance,
            use_tolerance=stop.tolerance != 0,
            **stop.model_dump(exclude={"tolerance", "max_time"}),
            deadline=started + seconds(stop.max_time) if stop.max_time else None,
            separable_below=one_wrong_row if problem.family.has_labels and not self.penalised else 0.0,
            rises_are_final=problem.family.has_constant_curvature and steady_steps,
            stochastic=optimizer.method == "sgd",
        )

    def _solver_from(self, theta: Floats, tolerance: Tolerance) -> Method:
        constant, width = self._problem.constant_point
        return self._problem.quasi_newton(self.penalty, (theta, width), [constant], tolerance)


@dataclass(frozen=True, eq=False)
class Candidate:
    cost: PenalisedCost
    rate: float | None  # as given, or as the sweep started it
    descent: Descent[Any]

    @property
    def saved(self) -> Iterate:
        """The iterate whose model would be saved."""
        return self.descent.best if self.descent.stopped_by == "patience" else self.descent.last

    @property
    def dropped(self) -> bool:
        """By the sweep."""
        return self.descent.stopped_by in ("rate_too_small", "rate_too_large")


def add_candidate(
    candidates: list[Candidate], cost: PenalisedCost, rate: float | None, method: Method, knows_gap: bool = False
) -> Descent[Any]:
    """Unless the method `knows_gap` itself, it is judged against the reference optimum."""
    descent = Descent(method, cost.rules, None if knows_gap else cost.reference.best_cost, len(candidates))
    candidates.append(Candidate(cost, rate, descent))
    return descent


def best_candidate(candidates: list[Candidate]) -> Candidate:
    """Of each penalty's rates, the one that got furthest; of those, the best on the validation rows."""
    by_cost: dict[PenalisedCost, list[Candidate]] = {}
    for candidate in candidates:
        by_cost.setdefault(candidate.cost, []).append(candidate)
    return min((min(rates, key=_shortfall) for rates in by_cost.values()), key=_validation_rank)


def _shortfall(candidate: Candidate) -> tuple[int, float]:
    descent = candidate.descent
    if descent.stopped_by == "tolerance":
        return 0, descent.iterations
    return (2, candidate.rate or 0.0) if descent.stopped_by == "divergence" else (1, candidate.saved.cost)


def _validation_rank(candidate: Candidate) -> tuple[bool, float, float]:
    """A tie goes to the stronger penalty."""
    validation_cost = float(np.nan_to_num(candidate.saved.validation_cost, nan=math.inf))
    return candidate.descent.stopped_by == "divergence", validation_cost, -(candidate.cost.l1 + candidate.cost.l2)
