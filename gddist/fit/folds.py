"""Cross-validation: every candidate is fitted without each fold, in shared passes, and the best then on all rows."""

from functools import partial
from statistics import median_low
from typing import Any

import numpy as np

from gddist.engine.lockstep import Lockstep
from gddist.engine.scores import Scoring
from gddist.fit.candidates import NOT_CHOSEN, Candidate, validation_rank
from gddist.fit.penalties import Estimates
from gddist.fit.problem import Problem
from gddist.fit.solver import Solver
from gddist.model.metrics import Scores
from gddist.optim.loop import Observer


class CrossValidatingSolver(Solver):
    def __init__(self, problem: Problem, started: float, estimates: Estimates) -> None:
        super().__init__(problem, started, estimates)
        self._lockstep, folds = Lockstep(problem.data), problem.data.dataset.folds
        # A guess from all the rows would tell a fold about those that it holds out.
        estimates = estimates._replace(guess=None)
        self._folds = [
            Solver(problem.for_fold(self._lockstep.without(fold)), started, estimates, sharing=len(folds))
            for fold in folds
        ]

    def run(self, observer: Observer) -> None:
        if not self.candidates:
            self.step(observer)  # measures the start, so that there is a run to checkpoint
        while any(self._lockstep.run([partial(fold.step, Observer()) for fold in self._folds])):
            observer.between_rounds()
        self._lockstep.run([fold.validate_as_saved for fold in self._folds])
        weights = [fold.problem.data.dataset.validation_weight for fold in self._folds]
        losses = [[candidate.validation_cost for candidate in fold.candidates] for fold in self._folds]
        for cost, loss in zip(self.costs, np.average(losses, axis=0, weights=weights).tolist(), strict=True):
            cost.out_of_fold_loss = loss
        self._keep_only_the_best()
        super().run(observer)

    def _keep_only_the_best(self) -> None:
        """Only it is fitted on all the rows."""
        best = min(self.candidates, key=validation_rank)
        if best.descent.stopped_by == NOT_CHOSEN:  # a resume has let the folds go on
            best.descent.stopped_by = None
        for number, candidate in enumerate(self.candidates):
            if candidate is not best:
                candidate.descent.stopped_by = NOT_CHOSEN
                candidate.drop_coefficients()
                candidate.descent.method.nonzero = median_low(fold.candidates[number].nonzero for fold in self._folds)

    def fold_scores(self, chosen: Candidate) -> list[Scores]:
        return self._lockstep.run([partial(_held_out_scores, fold, chosen.descent.number) for fold in self._folds])

    def state(self) -> dict[str, Any]:
        return super().state() | {"folds": [fold.state() for fold in self._folds]}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._lockstep.run([partial(fold.restore, own) for fold, own in zip(self._folds, state["folds"], strict=True)])


def _held_out_scores(fold: Solver, number: int) -> Scores:
    problem, candidate = fold.problem, fold.candidates[number]
    if not candidate.has_coefficients:  # memory was short, and it wasn't this fold's best
        candidate = fold.solve_again(candidate)
    linear = problem.objective.linear(problem.as_saved(candidate.saved.theta, candidate.cost.penalised))
    return problem.data.total(Scoring, linear, problem.constant.predictor, False).validation
