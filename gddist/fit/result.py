"""What a finished descent amounts to: the verdict, the model and its metrics."""

from dataclasses import dataclass, field, replace

from gddist.core.arrays import Mask
from gddist.core.notices import Notice
from gddist.engine.scores import split_scores
from gddist.fit.advice import advise
from gddist.fit.candidates import Candidate
from gddist.fit.describe import describe_model, describe_verdict
from gddist.fit.diagnosis import Case, diagnose
from gddist.fit.inference import standard_errors
from gddist.fit.problem import Problem
from gddist.fit.solver import Solver
from gddist.fit.summary import FitSummary
from gddist.model.fitted import FittedModel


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
    problem.data.passes += 1
    scores = problem.data.executor.total(split_scores, problem.objective.linear(theta), constant)
    assert scores
    notices: list[Notice] = []
    if problem.options.model.standard_errors:
        separable = diagnosis.verdict == "separable"
        errors, notices = standard_errors(problem, theta, separable, scores.training.sums["pearson"])
        model = replace(model, errors=errors)
    summary: FitSummary = {
        **describe_verdict(solver, best, diagnosis, advice),
        **describe_model(dataset, model, scores),
    }
    return FitResult(summary, model, notices, _notes(problem, best, model))


def _notes(problem: Problem, best: Candidate, model: FittedModel) -> dict[str, Mask]:
    statistics = problem.data.dataset.statistics
    has_references = problem.options.model.intercept and not best.cost.penalised
    return {
        "one outcome": problem.structure.unbounded != 0,
        "aliased": problem.structure.aliased,
        "reference": statistics.reference & has_references & ~model.raw.any(axis=1),
        "constant": statistics.constant,
    }
