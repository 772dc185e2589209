"""Sets up and runs the methods that have a learning rate: gd and sgd."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gddist.core.arrays import Floats
from gddist.engine.rounds import Rounds
from gddist.fit.candidates import Candidate, PenalisedCost, add_candidate, drop_losers
from gddist.fit.problem import Problem
from gddist.optim.adaptive import AdaptiveDescent, Scales
from gddist.optim.gradient_descent import GradientDescent
from gddist.optim.loop import Observer, descend
from gddist.optim.method import RatedMethod
from gddist.optim.penalty import ElasticNet
from gddist.optim.rates import SCHEDULES
from gddist.optim.reference_levels import ReferenceLevels
from gddist.optim.shrinkage import Quadratic
from gddist.optim.spectrum import Spectrum, spectrum_at
from gddist.optim.stochastic import StochasticDescent, first_check
from gddist.optim.stopping import Descent
from gddist.optim.sweep import Sweep

_SWEPT_RATES = 6  # about how many the sweep tries for each penalty
_GD_TRIAL = 4  # iterations
_SGD_CAUTION = 0.03  # of the rate that would fit a typical row in one step


class RatedMethods:
    def __init__(self, problem: Problem, estimate: Callable[[Quadratic], ElasticNet] | None) -> None:
        """`estimate` revises the penalty while sgd streams."""
        self._estimate = estimate
        self._problem, self._optimizer = problem, problem.options.optimizer
        optimizer, coordinates = self._optimizer, problem.coordinates
        stochastic = optimizer.method == "sgd"
        # For sgd, centring a sparse column would touch every index at each row.
        self._reparametrization = coordinates.reparametrization(centre_sparse=not stochastic)
        self.rounds = None
        if stochastic:
            standardize = problem.options.model.standardize
            self.rounds = Rounds(problem.data, problem.objective, coordinates, optimizer, standardize)
        self._first_guess = problem.start.copy()
        if optimizer.init in ("zeros", "random"):  # a far-off intercept would set the rate for all the rest
            self._first_guess[: coordinates.intercepts] = problem.constant.predictor[: coordinates.intercepts]
        length = self._reparametrization.squared_length(problem.objective.mean_squares) / coordinates.classes
        self._likely_rate = (1 - optimizer.momentum) / (problem.typical_curvature * length)
        if stochastic:
            self._likely_rate *= min(_SGD_CAUTION * optimizer.batch_size, 1)

    def method(self, penalty: ElasticNet, rate: float) -> RatedMethod:
        optimizer, schedule = self._optimizer, SCHEDULES[self._optimizer.schedule or "constant"]
        if optimizer.is_adaptive:
            guess = self._first_guess if optimizer.init in ("zeros", "random") else None
            return AdaptiveDescent(penalty, self._scales(), self._problem.start, guess, self._estimate)
        shared = penalty, self._reparametrization, self._problem.start, rate, schedule
        if self.rounds:
            return StochasticDescent(
                *shared,
                average=optimizer.average,
                rounds_per_pass=self.rounds.per_pass,
                steps_per_round=self.rounds.steps / (1 - optimizer.momentum),
                guess=self._first_guess if optimizer.learning_rate == "auto" else None,
            )
        searching = optimizer.learning_rate == "line_search"
        return GradientDescent(*shared, momentum=optimizer.momentum, control="line search" if searching else "fixed")

    def _scales(self) -> Scales:
        assert self.rounds
        problem = self._problem
        dataset, family, dense = problem.data.dataset, problem.family, len(problem.coordinates.centres)
        sparse = float(np.sum(dataset.statistics.rows[dense:])) / dataset.rows
        coordinates = problem.coordinates
        slots = np.repeat(self.rounds.stepped, coordinates.classes)

        def fixed_curvature(loss: float) -> float:
            """Under a linear link, a row's own curvature may be next to nothing, and its slope not."""
            return family.typical_curvature(0.0, min(loss, problem.constant.cost)) if family.link.is_linear else 0.0

        return Scales(
            rows=dataset.rows,
            rows_with=dataset.statistics.rows[slots],
            entries=dense + sparse,
            alike_entries=np.where(slots < dense, dense, sparse),
            lanes=dataset.lanes,
            rounds_per_pass=self.rounds.per_pass,
            unit_curvature=problem.unit_curvature,
            safe_move=family.link.safe_move,
            fixed_curvature=fixed_curvature,
            balanced=coordinates.balanced,
            references=ReferenceLevels(list(coordinates.reference_levels().values()), coordinates.classes),
        )

    def run(
        self, costs: Sequence[PenalisedCost], candidates: list[Candidate], observer: Observer, at_once: int
    ) -> None:
        """Starts the descent, or takes it up where the `candidates` are. About `at_once` of them run at a time."""
        rates = self._optimizer.learning_rate
        trials: list[tuple[PenalisedCost, float | None]]
        if rates == "auto":
            trials = [(cost, None) for cost in costs]
            at_once = at_once if self._optimizer.is_adaptive else max(at_once // _SWEPT_RATES, 1)
        else:
            listed = [self._likely_rate] if isinstance(rates, str) else dict.fromkeys(rates)
            trials = [(cost, rate) for cost in costs for rate in listed]
        for first in range(0, len(trials), at_once):
            group = trials[first : first + at_once]
            if self._run_group(group, candidates, observer) and len(trials) > at_once:
                self.measure_exactly(ended := [one.descent for one in candidates if not (one.is_idle or one.dropped)])
                for descent in ended:  # as a resume from here on would
                    descent.reconsider()
                drop_losers(candidates)

    def _run_group(
        self, group: Sequence[tuple[PenalisedCost, float | None]], candidates: list[Candidate], observer: Observer
    ) -> bool:
        """A rate of None is automatic. Returns False if a resumed run is already past the group."""

        def members() -> list[Candidate]:
            return [one for one in candidates if (one.cost, one.rate) in group or (one.cost, None) in group]

        own = members()
        if own and own[-1] is not candidates[-1] and all(one.descent.stopped_by for one in own):
            return False
        sweeps = group[0][1] is None and not self._optimizer.is_adaptive
        if sweeps and not any(one.is_idle or one.descent.method.control == "step back" for one in own):
            self._sweep([cost for cost, _ in group], candidates, observer)
        for cost, rate in group:
            if not (sweeps or own):
                add_candidate(candidates, cost, rate or 1.0, self.method(cost.penalty, rate or 1.0))
        for one in own:
            if one.is_idle and not one.descent.stopped_by:  # its limit was raised after its model was dropped
                assert one.rate
                one.descent.method = method = self.method(one.cost.penalty, one.rate)
                method.control = "step back" if sweeps else method.control
        descend(self.rounds or self._problem.objective, [one.descent for one in members()], observer)
        return True

    def _sweep(self, costs: Sequence[PenalisedCost], candidates: list[Candidate], observer: Observer) -> None:
        rounds = self.rounds

        def sweep(cost: PenalisedCost) -> Sweep:
            trials = {one.rate: one.descent for one in candidates if one.cost is cost and one.rate}
            steady = not (rounds or self._optimizer.momentum)
            return Sweep(trials, self._likely_rate, rounds is not None, steady)

        trial_length = first_check(rounds.per_pass) if rounds else _GD_TRIAL
        while True:
            descents = [candidate.descent for candidate in candidates if candidate.cost in costs]
            descend(rounds or self._problem.objective, descents, observer, trial_length)
            self.measure_exactly(descents)
            if not (untried := [(cost, rate) for cost in costs for rate in sweep(cost).more()]):
                break
            for cost, rate in untried:
                add_candidate(candidates, cost, rate, self.method(cost.penalty, rate))
        for cost in costs:
            sweep(cost).settle()

    def measure_exactly(self, descents: Sequence[Descent[Any]]) -> None:
        """Gives each sgd descent that stopped between two checks the exact cost of its model."""
        if rough := [one for one in descents if not one.last.exact and one.stopped_by != "divergence"]:
            measured = self._problem.objective.measure([(descent.last.theta, 0.0) for descent in rough])
            for descent, found in zip(rough, measured, strict=True):
                descent.last = descent.method.exactly(descent.last, found)
                descent.checks.append((descent.iterations, descent.last.cost))

    def spectrum(self, penalty: ElasticNet, theta: Floats, optimum: Floats) -> Spectrum | None:
        problem = self._problem
        hessian, _ = problem.hessians.at((optimum, problem.constant_point[1] / 10), own=True)
        return spectrum_at(hessian, penalty, self._reparametrization, problem.start, theta, optimum)
