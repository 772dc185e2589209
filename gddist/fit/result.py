"""What a finished descent amounts to: the verdict, the model and its metrics."""

from dataclasses import dataclass, field, replace

import numpy as np

from gddist.core.arrays import Mask
from gddist.core.notices import Notice
from gddist.engine.scores import Scoring
from gddist.fit.advice import advise
from gddist.fit.candidates import Candidate
from gddist.fit.describe import describe_model, describe_verdict
from gddist.fit.diagnosis import Case, diagnose
from gddist.fit.inference import standard_errors
from gddist.fit.problem import Problem
from gddist.fit.separation import separating
from gddist.fit.solver import Solver
from gddist.fit.structure import term_notices
from gddist.fit.summary import FitSummary
from gddist.fit.validation import ValidationCheck, edge_of_list
from gddist.model.fitted import FittedModel
from gddist.model.metrics import pooled

_SEPARATES = "separates the outcomes in part of the rows, so no finite coefficient is best; a small model.l2 gives one"


@dataclass(frozen=True)
class FitResult:
    summary: FitSummary
    model: FittedModel | None = None  # None if the descent diverged
    notices: list[Notice] = field(default_factory=list)
    notes: dict[str, Mask] = field(default_factory=dict)  # the slots that each note on coefficients is for


def conclude(solver: Solver) -> FitResult:
    problem, best = solver.problem, solver.best()
    diagnosis = diagnose(case := Case(solver, best))
    advice = advise(case, diagnosis.verdict)
    if diagnosis.verdict == "diverged":
        return FitResult(describe_verdict(solver, best, diagnosis, advice))
    dataset, theta, constant = problem.data.dataset, best.saved.theta, problem.constant.predictor
    model = FittedModel(dataset.encoding, problem.raw_coefficients(theta, best.cost.penalised), constant)
    linear = problem.objective.linear(problem.as_saved(theta, best.cost.penalised))
    scores = problem.data.total(Scoring, linear, constant)
    validation = (
        scores.validation if dataset.validation_rows else pooled(solver.fold_scores(best), _are_groups(problem))
    )
    certain_rows = scores.training.sums["certain"] if diagnosis.verdict == "converged" else 0
    unbounded = separating(problem, best, certain_rows)
    slots = np.asarray(unbounded.any(axis=1))
    notices = list(term_notices(dataset.encoding, "separation", slots, _SEPARATES))
    if problem.options.model.standard_errors:
        errors, found = standard_errors(problem, theta, unbounded | case.separable, scores.training.sums)
        model, notices = replace(model, errors=errors), notices + found
    edges, wider = edge_of_list(solver, best)
    if wider and diagnosis.verdict in ("converged", "early_stopped"):
        advice = wider
    if validation:
        diagnosis, advice = ValidationCheck(solver, best, scores.training, validation).revised(diagnosis, advice)
    summary: FitSummary = {
        **describe_verdict(solver, best, diagnosis, advice),
        **describe_model(dataset, model, scores.training, validation),
    }
    return FitResult(summary, model, notices + edges, {"separation": slots} | _notes(problem, best, model))


def _are_groups(problem: Problem) -> bool:
    validation = problem.options.data.validation
    return bool(validation and validation.group)


def _notes(problem: Problem, best: Candidate, model: FittedModel) -> dict[str, Mask]:
    statistics = problem.data.dataset.statistics
    has_references = problem.options.model.intercept & ~best.cost.penalised
    return {
        "one outcome": problem.structure.unbounded != 0,
        "aliased": problem.structure.aliased,
        "reference": statistics.reference & has_references & ~model.raw.any(axis=1),
        "constant": statistics.constant,
    }
