"""What a finished descent amounts to: the verdict, the model and its metrics."""

from dataclasses import dataclass, field, replace

import numpy as np

from gddist.core.arrays import Mask
from gddist.core.notices import Notice
from gddist.engine.scores import split_scores
from gddist.fit.advice import advise
from gddist.fit.candidates import Candidate, best_candidate
from gddist.fit.describe import describe_model, describe_verdict
from gddist.fit.diagnosis import Case, diagnose
from gddist.fit.inference import standard_errors
from gddist.fit.problem import Problem
from gddist.fit.separation import separating
from gddist.fit.solver import Solver
from gddist.fit.structure import term_notices
from gddist.fit.summary import FitSummary
from gddist.model.fitted import FittedModel

_SEPARATES = "separates the outcomes in part of the rows, so no finite coefficient is best; a small model.l2 gives one"


@dataclass(frozen=True)
class FitResult:
    summary: FitSummary
    model: FittedModel | None = None  # None if the descent diverged
    notices: list[Notice] = field(default_factory=list)
    notes: dict[str, Mask] = field(default_factory=dict)  # the slots that each note on coefficients is for


def conclude(solver: Solver) -> FitResult:
    problem, best = solver.problem, _best_as_saved(solver)
    diagnosis = diagnose(case := Case(solver, best))
    advice = advise(case, diagnosis.verdict)
    if diagnosis.verdict == "diverged":
        return FitResult(describe_verdict(solver, best, diagnosis, advice))
    dataset, theta, constant = problem.data.dataset, best.saved.theta, problem.constant.predictor
    model = FittedModel(dataset.encoding, problem.raw_coefficients(theta, best.cost.penalised), constant)
    problem.data.passes += 1
    linear = problem.objective.linear(problem.as_saved(theta, best.cost.penalised))
    scores = problem.data.executor.total(split_scores, linear, constant)
    assert scores
    certain_rows = scores.training.sums["certain"] if diagnosis.verdict == "converged" else 0
    unbounded = separating(problem, best, certain_rows)
    slots = np.asarray(unbounded.any(axis=1))
    notices = list(term_notices(dataset.encoding, "separation", slots, _SEPARATES))
    if problem.options.model.standard_errors:
        errors, found = standard_errors(problem, theta, unbounded | case.separable, scores.training.sums)
        model, notices = replace(model, errors=errors), notices + found
    summary: FitSummary = {
        **describe_verdict(solver, best, diagnosis, advice),
        **describe_model(dataset, model, scores),
    }
    return FitResult(summary, model, notices, {"separation": slots} | _notes(problem, best, model))


def _best_as_saved(solver: Solver) -> Candidate:
    """The best candidate, by the validation cost of the coefficients that would be saved."""
    problem, best = solver.problem, solver.best()
    if not problem.options.model.penalised or all(cost.penalised for cost in solver.costs):
        return best
    running = [candidate for candidate in solver.candidates if not candidate.dropped]
    moved = [one for one in running if not one.cost.penalised and one.descent.stopped_by != "divergence"]
    if moved and problem.data.dataset.statistics.reference.any():
        points = [(problem.as_saved(one.saved.theta, penalised=False), 0.0) for one in moved]
        for one, measured in zip(moved, problem.objective.measure(points), strict=True):
            saved = one.saved._replace(validation_cost=measured.validation_loss)
            setattr(one.descent, "best" if one.descent.stopped_by == "patience" else "last", saved)
    return best_candidate(running)


def _notes(problem: Problem, best: Candidate, model: FittedModel) -> dict[str, Mask]:
    statistics = problem.data.dataset.statistics
    has_references = problem.options.model.intercept and not best.cost.penalised
    return {
        "one outcome": problem.structure.unbounded != 0,
        "aliased": problem.structure.aliased,
        "reference": statistics.reference & has_references & ~model.raw.any(axis=1),
        "constant": statistics.constant,
    }
