"""The candidates of a fit: one for each penalty and learning rate."""

import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.engine.coordinates import Strength
from gddist.fit.problem import Problem
from gddist.optim.idle import Idle
from gddist.optim.method import Iterate, Method
from gddist.optim.penalty import ElasticNet
from gddist.optim.reference_optimum import ReferenceOptimum
from gddist.optim.stopping import Descent, StopRules
from gddist.optim.tolerance import Tolerance
from gddist.options.values import seconds

NOT_CHOSEN = "not_chosen"  # by the folds


class PenalisedCost:
    """The cost under one penalty, with the rules and the optimum that a descent on it is judged by."""

    def __init__(self, problem: Problem, l1: Strength, l2: Strength, started: float) -> None:
        """`stop.max_time` counts from `started`, on time.perf_counter()."""
        self._problem, self.l1, self.l2 = problem, l1, l2
        self.out_of_fold_loss: float | None = None
        self._penalty: Callable[[], ElasticNet | None] = lambda: None
        self.rules = self._rules(started)
        self.reference = ReferenceOptimum(problem.objective, self.rules, self._solver_from)

    @property
    def penalty(self) -> ElasticNet:
        """Its arrays are as large as a model, so they last only while a method holds them."""
        if (penalty := self._penalty()) is None:
            penalty = self._problem.coordinates.penalty(self.l1, self.l2)
            self._penalty = weakref.ref(penalty)
        return penalty

    def revise(self, l2: Strength) -> None:
        """Takes new estimates of the ridge strengths."""
        self.l2, self._penalty = l2, lambda: None
        vars(self).pop("strengths", None)

    @property
    def penalised(self) -> Mask:
        """By slot."""
        return self._problem.coordinates.penalised_by(self.l1, self.l2)

    @cached_property
    def strengths(self) -> tuple[float, float]:
        """The sums of the l1 and l2 strengths over the coordinates."""
        penalty = self.penalty
        return float(penalty.l1.sum()), float(penalty.l2.sum())

    def idle_method(self) -> Idle:
        return Idle(self._problem.start, lambda: self.penalty)

    def _rules(self, started: float) -> StopRules:
        problem = self._problem
        stop, optimizer, dataset = problem.options.stop, problem.options.optimizer, problem.data.dataset
        one_wrong_row = math.log(2) * dataset.least_weight / dataset.weight * (1 - 1e-9)  # the least that it costs
        steady_steps = optimizer.schedule == "constant" and not optimizer.momentum
        unpenalised = ~self.penalised[problem.coordinates.free]
        may_separate = problem.family.has_labels and unpenalised[bool(problem.coordinates.intercepts) :].any()
        return StopRules(
            problem.tolerance,
            use_tolerance=stop.tolerance != 0,
            **stop.model_dump(exclude={"tolerance", "max_time"}),
            deadline=started + seconds(stop.max_time) if stop.max_time else None,
            separable_below=one_wrong_row if may_separate else 0.0,
            rises_are_final=problem.family.has_constant_curvature and steady_steps,
            stochastic=optimizer.method == "sgd",
            undoes_rises=optimizer.is_adaptive,
            optimum_is_costly=optimizer.method == "sgd"
            and (problem.family.is_kinked or not problem.objective.has_whole_hessian),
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
    def validation_cost(self) -> float:
        return self.saved.validation_cost if self.cost.out_of_fold_loss is None else self.cost.out_of_fold_loss

    @property
    def dropped(self) -> bool:
        """By the sweep, or by the folds."""
        return self.descent.stopped_by in ("rate_too_small", "rate_too_large", NOT_CHOSEN)

    @property
    def is_idle(self) -> bool:
        return isinstance(self.descent.method, Idle)

    @property
    def has_coefficients(self) -> bool:
        return len(self.saved.theta) > 0

    @property
    def nonzero(self) -> int:
        return int(np.count_nonzero(self.saved.theta) if self.has_coefficients else self.descent.method.nonzero)

    def drop_method(self) -> None:
        if not self.is_idle:
            self.descent.method = self.cost.idle_method()

    def drop_coefficients(self) -> None:
        """Leaves only what the summary says of it."""
        descent, nonzero, nothing = self.descent, self.nonzero, np.empty(0)
        self.drop_method()
        descent.method.nonzero = nonzero
        descent.last, descent.best = descent.last._replace(theta=nothing), descent.best._replace(theta=nothing)
        self.cost.reference.restore({"best": None, "sure": False, "separable": False, "optimum": None})


def drop_losers(candidates: Sequence[Candidate]) -> None:
    """Frees the memory of the candidates that have stopped, but for the best of them."""
    stopped = [one for one in candidates if one.descent.stopped_by and one.has_coefficients]
    best = best_candidate(stopped) if any(not one.dropped for one in stopped) else None
    for candidate in stopped:
        if candidate is not best:
            candidate.drop_coefficients()


def add_candidate(
    candidates: list[Candidate], cost: PenalisedCost, rate: float | None, method: Method, knows_gap: bool = False
) -> Descent[Any]:
    """Unless the method `knows_gap` itself, it is judged against the reference optimum."""
    descent = Descent(method, cost.rules, None if knows_gap else cost.reference.best_cost, len(candidates))
    candidates.append(Candidate(cost, rate, descent))
    return descent


def best_candidate(candidates: Sequence[Candidate]) -> Candidate:
    """Of each penalty's rates, the one that got furthest; of those, the best on the validation rows."""
    by_cost: dict[PenalisedCost, list[Candidate]] = {}
    for candidate in candidates:
        if candidate.has_coefficients and not candidate.dropped:
            by_cost.setdefault(candidate.cost, []).append(candidate)
    return min((min(rates, key=_shortfall) for rates in by_cost.values()), key=validation_rank)


def _shortfall(candidate: Candidate) -> tuple[int, float]:
    descent = candidate.descent
    if descent.stopped_by == "tolerance":
        return 0, descent.iterations
    return (2, candidate.rate or 0.0) if descent.stopped_by == "divergence" else (1, candidate.saved.cost)


def validation_rank(candidate: Candidate) -> tuple[bool, float, float]:
    """A tie goes to the stronger penalty."""
    validation_cost = float(np.nan_to_num(candidate.validation_cost, nan=math.inf))
    return candidate.descent.stopped_by == "divergence", validation_cost, -sum(candidate.cost.strengths)
