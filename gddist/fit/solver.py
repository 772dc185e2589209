"""Runs the job's method on every candidate, and can be saved and restored between any two rounds."""

import sys
import time
from typing import Any

import numpy as np

from gddist.fit import starts
from gddist.fit.candidates import Candidate, PenalisedCost, add_candidate, best_candidate, drop_losers
from gddist.fit.memory_plan import MemoryPlan, plan_memory
from gddist.fit.path import Path, path_order
from gddist.fit.penalties import Estimates, may_stream_strengths, penalty_pairs
from gddist.fit.problem import Problem
from gddist.fit.rated import RatedMethods
from gddist.fit.shrinkage import ShrunkTerms
from gddist.model.metrics import Scores
from gddist.optim.idle import Idle
from gddist.optim.loop import Observer, descend, run_round
from gddist.optim.method import Method
from gddist.optim.objective import Point
from gddist.optim.penalty import ElasticNet
from gddist.optim.shrinkage import Quadratic
from gddist.optim.stopping import Descent

_NO_ESTIMATES = Estimates()


class Solver:
    def __init__(
        self, problem: Problem, started: float, estimates: Estimates = _NO_ESTIMATES, sharing: int = 1
    ) -> None:
        """Training is timed from `started`, on time.perf_counter(). So many solvers are `sharing` the memory."""
        self.problem, self.started, self.estimates = problem, started, estimates
        self.costs = [
            PenalisedCost(problem, *pair, started) for pair in penalty_pairs(problem.options.model, estimates)
        ]
        self.candidates: list[Candidate] = []
        self._is_auto = problem.options.optimizer.method == "auto"
        self.streams_strengths = bool(estimates.shrunk) and may_stream_strengths(problem.options)
        estimate = self._revised_penalty if self.streams_strengths else None
        self.rated = RatedMethods(problem, estimate) if problem.options.optimizer.method in ("gd", "sgd") else None
        self._memory = plan_memory(problem, sharing)
        self._paths: list[Path] = []

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    @property
    def descents(self) -> list[Descent[Any]]:
        return [candidate.descent for candidate in self.candidates]

    def _revised_penalty(self, loss: Quadratic) -> ElasticNet:
        """Estimates the strengths from what sgd has seen so far."""
        terms, (cost,) = ShrunkTerms(self.problem, [one["term"] for one in self.estimates.shrunk]), self.costs
        self.estimates = Estimates(terms.summaries(loss, terms.shrinkage.first_estimate(loss)))
        ((_, l2),) = penalty_pairs(self.problem.options.model, self.estimates)
        cost.revise(l2)
        return cost.penalty

    def run(self, observer: Observer) -> None:
        """Starts the descent, or takes it up after `restore`."""
        if self.rated:
            self.problem.objective.most_pairs = self._memory.pairs
            self.rated.run(self.costs, self.candidates, observer, self._memory.at_once)
            return
        while self.step(observer):
            pass

    def step(self, observer: Observer) -> bool:
        """Runs a round of method auto or lbfgs. Returns False if every candidate has stopped."""
        problem, costs, candidates = self.problem, self.costs, self.candidates
        problem.objective.most_pairs = self._memory.pairs
        if not candidates:
            order = path_order(problem, costs)
            self._paths = [Path(problem, order, self._memory.at_once)] if order else []
            take_turns = self._paths or self._is_short_of_memory
            methods = [cost.idle_method() for cost in costs] if take_turns else self._first_methods(costs)
            for cost, method in zip(costs, methods, strict=True):
                add_candidate(candidates, cost, None, method, knows_gap=self._is_auto)
        if running := self._running():
            run_round(problem.objective, [candidate.descent for candidate in running], observer)
        return bool(running)

    @property
    def _is_short_of_memory(self) -> bool:
        return len(self.costs) > self._memory.at_once

    def _running(self) -> list[Candidate]:
        """The candidates of the next round: all to measure their start, then those on no path, then the paths'."""
        candidates = self.candidates
        if not candidates[0].descent.costs:
            return candidates
        running = self._group() or [one for path in self._paths for one in path.running(candidates)]
        if self._is_short_of_memory and len(candidates) > self._memory.kept:
            drop_losers(candidates)
        return running

    def _group(self) -> list[Candidate]:
        """As many as fit in memory of the candidates on no path, the strongest penalties first."""
        on_path = {n for path in self._paths for n in path.order}
        own = [one for n, one in enumerate(self.candidates) if n not in on_path]
        unfinished = [one for one in own if not one.descent.stopped_by]
        if (running := [one for one in unfinished if not one.is_idle]) or not unfinished:
            return running
        group = sorted(unfinished, key=lambda one: one.cost.strengths, reverse=True)[: self._memory.at_once]
        solved = [one for one in own if one.descent.stopped_by not in (None, "divergence") and one.has_coefficients]
        if solved and not self.problem.options.stop.patience:  # which would stop at a start that is already fitted
            nearest = min(solved, key=lambda one: one.cost.strengths).saved.theta
            points = [(nearest, self.problem.constant_point[1])] * len(group)
        else:
            points = self._guesses([one.cost for one in group])
        for candidate in own:
            candidate.drop_method()
        for candidate, start in zip(group, points, strict=True):
            candidate.descent.method = self._method(candidate.cost, start)
        return group

    def _method(self, cost: PenalisedCost, start: Point) -> Method:
        return self.problem.quasi_newton(cost.penalty, start, with_hessians=self._is_auto)

    def _first_methods(self, costs: list[PenalisedCost]) -> list[Method]:
        problem, reached = self.problem, self.estimates.guess
        guesses = [reached] * len(costs) if reached and self._is_auto else self._guesses(costs)
        if problem.is_fold:  # a fold has no log, so its start needn't be measured
            return list(map(self._method, costs, guesses))
        return [
            problem.quasi_newton(cost.penalty, (problem.start, width), [guess] * self._is_auto, None, self._is_auto)
            for cost, (guess, width) in zip(costs, guesses, strict=True)
        ]

    def _guesses(self, costs: list[PenalisedCost]) -> list[Point]:
        problem, constant = self.problem, self.problem.constant_point
        if not self._is_auto:
            return [(problem.start, constant[1])] * len(costs)
        guesses = [constant] * len(costs)
        penalties, sample_rows = [cost.penalty for cost in costs], problem.data.dataset.sample_rows
        # With more coefficients than rows, l1 would choose other features on the sample than on all the rows.
        misleads = problem.coordinates.size > sample_rows and all(penalty.has_l1 for penalty in penalties)
        if sample_rows and not misleads:
            guesses = starts.sample_fits(
                problem.data, problem.coordinates, penalties, problem.frozen, constant, problem.constant.ordinary_cost
            )
        push = starts.one_outcome_push(problem.data, problem.coordinates, problem.structure)
        return [
            (problem.with_frozen_at_zero(guess + push * ~problem.coordinates.by_coordinate(cost.penalised)), width)
            for cost, (guess, width) in zip(costs, guesses, strict=True)
        ]

    def best(self) -> Candidate:
        running = [candidate for candidate in self.candidates if candidate.has_coefficients and not candidate.dropped]
        if self.rated:
            self.rated.measure_exactly([candidate.descent for candidate in running])
        self.validate_as_saved()
        return best_candidate(running)

    def validate_as_saved(self) -> None:
        """Gives an unpenalised candidate among penalised ones the validation cost of the coefficients it would save."""
        problem = self.problem
        moved = {
            one: theta
            for one in self.candidates
            if one.has_coefficients and not one.dropped and one.descent.stopped_by != "divergence"
            if not np.array_equal(theta := problem.as_saved(one.saved.theta, one.cost.penalised), one.saved.theta)
        }
        if not (moved and problem.data.dataset.statistics.reference.any() and problem.data.dataset.validation_rows):
            return
        for one, measured in zip(
            moved, problem.objective.measure([(theta, 0.0) for theta in moved.values()]), strict=True
        ):
            saved = one.saved._replace(validation_cost=measured.validation_loss)
            setattr(one.descent, "best" if one.descent.stopped_by == "patience" else "last", saved)

    def solve_again(self, candidate: Candidate) -> Candidate:
        """A new descent, for a candidate whose coefficients were dropped."""
        cost, again = candidate.cost, list[Candidate]()
        method = self._method(cost, self._guesses([cost])[0])
        descend(self.problem.objective, [add_candidate(again, cost, None, method, knows_gap=self._is_auto)])
        return again[0]

    def fold_scores(self, chosen: Candidate) -> list[Scores]:
        """Of that candidate on each fold, fitted without it."""
        return []

    def state(self) -> dict[str, Any]:
        """All that the descent needs to go on. Its keys are part of the checkpoint's format."""
        problem, rounds = self.problem, self.rated and self.rated.rounds
        return {
            "passes": {
                "data": problem.data.passes,
                "objective": problem.objective.passes,
                "sgd_rounds": rounds.count if rounds else 0,
            },
            "hessian_cache": problem.hessians.state(),
            "reference_optima": [cost.reference.state() for cost in self.costs],
            "candidates": [
                {
                    "penalty": self.costs.index(candidate.cost),
                    "rate": candidate.rate,
                    "descent": candidate.descent.state(),
                    "method": candidate.descent.method.state(),
                }
                for candidate in self.candidates
            ],
            "estimates": self.estimates.state(),
            "memory_plan": self._memory,
            "paths": [path.state() for path in self._paths],
        }

    def restore(self, state: dict[str, Any]) -> None:
        problem, passes = self.problem, state["passes"]
        problem.data.passes, problem.objective.passes = passes["data"], passes["objective"]
        if self.rated and self.rated.rounds:
            self.rated.rounds.count = passes["sgd_rounds"]
        problem.hessians.restore(state["hessian_cache"])
        for cost, reference in zip(self.costs, state["reference_optima"], strict=True):
            cost.reference.restore(reference)
        # A checkpoint of format 1 has every candidate running.
        self._memory = MemoryPlan(*state.get("memory_plan", (sys.maxsize, self._memory.pairs)))
        for saved in state.get("paths", []):
            self._paths.append(path := Path(problem, saved["order"], self._memory.at_once))
            path.restore(saved)
        for saved in state["candidates"]:
            self._restore_candidate(saved)

    def _restore_candidate(self, saved: dict[str, Any]) -> None:
        problem, cost, rate = self.problem, self.costs[saved["penalty"]], saved["rate"]
        descent = add_candidate(self.candidates, cost, rate, cost.idle_method(), knows_gap=self._is_auto)
        if not Idle.wrote(saved["method"]):
            if self.rated:
                descent.method = self.rated.method(cost.penalty, rate)
            elif path := next((path for path in self._paths if descent.number in path.order), None):
                path.equip(path.order.index(descent.number), self.candidates[-1], problem.start)
            else:
                descent.method = self._method(cost, (problem.start, 0.0))
        descent.method.restore(saved["method"])
        descent.restore(saved["descent"])
        if len(descent.last.theta) not in (0, problem.coordinates.size):
            raise ValueError("The saved model has other coefficients than these rows give.")
        descent.reconsider()
