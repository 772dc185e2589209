"""Runs the job's method on every candidate, and can be saved and restored between any two rounds."""

import time
from typing import Any

from gddist.fit import starts
from gddist.fit.candidates import Candidate, PenalisedCost, add_candidate, best_candidate
from gddist.fit.problem import Problem
from gddist.fit.rated import RatedMethods
from gddist.optim.loop import Observer, descend
from gddist.optim.method import Method
from gddist.optim.stopping import Descent


class Solver:
    def __init__(self, problem: Problem, started: float) -> None:
        """Training is timed from `started`, on time.perf_counter()."""
        self.problem, self.started = problem, started
        self.costs = [PenalisedCost(problem, l1, l2, started) for l1, l2 in problem.options.model.penalties]
        self.candidates: list[Candidate] = []
        self._is_auto = problem.options.optimizer.method == "auto"
        self.rated = RatedMethods(problem) if problem.options.optimizer.method in ("gd", "sgd") else None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    @property
    def descents(self) -> list[Descent[Any]]:
        return [candidate.descent for candidate in self.candidates]

    def run(self, observer: Observer) -> None:
        """Starts the descent, or takes it up after `restore`."""
        if self.rated:
            self.rated.run(self.costs, self.candidates, observer)
            return
        if not self.candidates:
            for cost, method in zip(self.costs, self._first_methods(), strict=True):
                add_candidate(self.candidates, cost, None, method, knows_gap=self._is_auto)
        descend(self.problem.objective, self.descents, observer)

    def _first_methods(self) -> list[Method]:
        problem, penalties = self.problem, [cost.penalty for cost in self.costs]
        constant = problem.constant_point
        if not self._is_auto:
            return [problem.quasi_newton(one, (problem.start, constant[1]), with_hessians=False) for one in penalties]
        guesses = [constant] * len(penalties)
        if problem.data.dataset.sample_rows:
            guesses = starts.sample_fits(
                problem.data, problem.coordinates, penalties, problem.frozen, constant, problem.constant.cost
            )
        push, methods = starts.one_outcome_push(problem.data, problem.coordinates, problem.structure), list[Method]()
        for cost, (guess, width) in zip(self.costs, guesses, strict=True):
            pushed = guess if cost.penalised else problem.with_frozen_at_zero(guess + push)
            methods.append(problem.quasi_newton(cost.penalty, (problem.start, width), [pushed]))
        return methods

    def best(self) -> Candidate:
        running = [candidate for candidate in self.candidates if not candidate.dropped]
        if self.rated:
            self.rated.measure_exactly([candidate.descent for candidate in running])
        return best_candidate(running)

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
        }

    def restore(self, state: dict[str, Any]) -> None:
        problem, passes = self.problem, state["passes"]
        problem.data.passes, problem.objective.passes = passes["data"], passes["objective"]
        if self.rated and self.rated.rounds:
            self.rated.rounds.count = passes["sgd_rounds"]
        problem.hessians.restore(state["hessian_cache"])
        for cost, reference in zip(self.costs, state["reference_optima"], strict=True):
            cost.reference.restore(reference)
        for saved in state["candidates"]:
            cost, rate = self.costs[saved["penalty"]], saved["rate"]
            method: Method
            if self.rated:
                method = self.rated.method(cost.penalty, rate)
            else:
                method = problem.quasi_newton(cost.penalty, (problem.start, 0.0), with_hessians=self._is_auto)
            method.restore(saved["method"])
            descent = add_candidate(self.candidates, cost, rate, method, knows_gap=self._is_auto)
            descent.restore(saved["descent"])
            if len(descent.last.theta) != problem.coordinates.size:
                raise ValueError("The saved model has other coefficients than these rows give.")
            descent.reconsider()
