"""Builds the fit's part of the summary."""

import math
from collections.abc import Mapping

import numpy as np

from gddist.design.design import Design
from gddist.design.penalised_terms import by_term
from gddist.engine.coordinates import Strength, for_all_terms
from gddist.engine.loading import Dataset
from gddist.fit.advice import Advice
from gddist.fit.candidates import NOT_CHOSEN, Candidate
from gddist.fit.diagnosis import Diagnosis
from gddist.fit.influence import influential
from gddist.fit.solver import Solver
from gddist.fit.summary import CandidateSummary, FitSummary
from gddist.model.fitted import FittedModel
from gddist.model.metrics import Scores


def describe_data(solver: Solver) -> FitSummary:
    problem = solver.problem
    dataset, executor = problem.data.dataset, problem.data.executor
    return {
        "rows": dataset.rows,
        "positive": dataset.encoding.positive_label,
        "validation_rows": dataset.rows if dataset.folds else dataset.validation_rows,
        "streamed_rows": dataset.streamed_rows,
        "free_coefficients": problem.coordinates.size,
        "shrinkage": list(solver.estimates.shrunk),
        "lanes": dataset.lanes or None,
        "workers": len(executor.layout.threads),
        "threads": sum(executor.threads),
    }


def describe_progress(solver: Solver, leader: Candidate | None = None) -> FitSummary:
    """Without a `leader`, that is the candidate with the least cost so far."""
    if not (started := [candidate for candidate in solver.candidates if candidate.descent.costs]):
        return {}
    rounds = solver.rated.rounds if solver.rated else None
    leader = leader or min(started, key=lambda one: (one.dropped, np.nan_to_num(one.saved.cost, nan=np.inf)))
    return {
        "candidate": leader.descent.number,
        "candidates": [_describe_candidate(candidate) for candidate in started],
        "iterations": leader.descent.iterations,
        "cost": leader.saved.cost,
        "passes": solver.problem.data.passes,
        "learning_passes": math.ceil(rounds.passes) if rounds else None,
        "learning_rate": leader.rate,
    }


def describe_verdict(solver: Solver, best: Candidate, diagnosis: Diagnosis, advice: Advice) -> FitSummary:
    own = _describe_candidate(best)
    summary: FitSummary = {
        **describe_data(solver),
        **describe_progress(solver, best),
        "verdict": diagnosis.verdict,
        "evidence": diagnosis.evidence,
        "estimated_gap": diagnosis.gap,
        "advice": advice.advice,
        "suggested": advice.suggested,
        "iterations_needed": advice.iterations_needed,
        "stopped_by": own["stopped_by"],
        "l1": own["l1"],
        "l2": own["l2"],
        "penalties": _ridge_by_term(solver.problem.data.dataset.encoding.design, best.cost.l2),
        "validation_cost": own["validation_cost"],
        "nonzero": own["nonzero"],
    }
    if solver.rated and isinstance(solver.problem.options.optimizer.learning_rate, str):
        summary["learning_rate"] = best.descent.method.rate  # the one that it ended on
    return summary


def _ridge_by_term(design: Design, l2: Strength) -> dict[str, float]:
    strengths = by_term(design, l2) if isinstance(l2, Mapping) else dict.fromkeys(design.terms, l2)
    return {term.name: strength for term, strength in strengths.items() if strength}


def describe_model(dataset: Dataset, model: FittedModel, training: Scores, validation: Scores | None) -> FitSummary:
    summary: FitSummary = {
        "metrics": {**training.metrics(dataset.exposure)},
        "validation_metrics": None,
        "influential": influential(model, dataset.statistics.mean_squares),
    }
    if validation:
        exposure = dataset.exposure if dataset.folds else dataset.validation_exposure
        summary["validation_metrics"] = {**validation.metrics(exposure), "loss_error": validation.loss_error}
    if model.errors:
        summary["dispersion"] = model.errors.dispersion
    return summary


def _describe_candidate(candidate: Candidate) -> CandidateSummary:
    saved, descent = candidate.saved, candidate.descent
    return {
        "l1": for_all_terms(candidate.cost.l1),
        "l2": for_all_terms(candidate.cost.l2),
        "learning_rate": candidate.rate,
        "stopped_by": descent.stopped_by,
        "iterations": descent.iterations,
        "cost": None if descent.stopped_by == NOT_CHOSEN else saved.cost,
        "validation_cost": candidate.validation_cost,
        "checks": list(descent.checks) or None,
        "nonzero": candidate.nonzero,
    }
