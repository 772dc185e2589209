"""What a finished descent amounts to: the verdict, the model, its metrics, and their place in the summary."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gddist.core.arrays import Mask
from gddist.core.notices import Notice
from gddist.engine.coordinates import Coordinates
from gddist.engine.loading import Dataset
from gddist.engine.objective import TrainingData
from gddist.engine.scores import held_scores
from gddist.fit.candidates import Entry
from gddist.fit.fitting import Fitting
from gddist.fit.inference import standard_errors
from gddist.model.coefficient_table import coefficients_csv
from gddist.model.fitted import FittedModel
from gddist.options.sections import FitOptions
from gddist.runs import store

_INFLUENTIAL = 20


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    model: FittedModel | None = None
    notices: list[Notice] = field(default_factory=list)
    notes: dict[str, Mask] = field(default_factory=dict)

    def files(self) -> Iterator[tuple[str, bytes]]:
        if self.model:
            yield store.COEFFICIENTS, coefficients_csv(self.model, self.notes)
            yield store.MODEL, store.json_bytes(self.model.to_json())


def describe_data(rows: TrainingData, coordinates: Coordinates) -> dict[str, Any]:
    dataset = rows.dataset
    return {
        "rows": dataset.rows,
        "positive": dataset.encoding.positive_label,
        "validation_rows": dataset.validation_rows,
        "streamed_rows": dataset.streamed_rows,
        "free_coefficients": coordinates.size,
        "lanes": dataset.lanes or None,
        "workers": len(rows.executor.layout.threads),
        "threads": sum(rows.executor.threads),
    }


def so_far(fitting: Fitting) -> dict[str, Any]:
    """Of a descent that is under way, with the candidate that leads."""
    if not (entries := [entry for entry in fitting.entries if entry.candidate.costs]):
        return {}
    leader = min(entries, key=lambda entry: (entry.dropped, np.nan_to_num(entry.saved.cost, nan=np.inf)))
    return {
        "candidate": leader.candidate.number,
        "candidates": [_describe_entry(entry) for entry in entries],
        "iterations": leader.candidate.iterations,
        "cost": leader.saved.cost,
        "passes": fitting.rows.passes,
        "learning_rate": leader.rate,
    }


def conclude(rows: TrainingData, fitting: Fitting, options: FitOptions) -> Outcome:
    dataset, entry = rows.dataset, fitting.chosen()
    (diagnosis, remedy), saved = fitting.judge(entry), entry.saved
    summary = {
        "verdict": diagnosis.verdict,
        "evidence": diagnosis.evidence,
        "advice": remedy.advice,
        "suggested": remedy.suggested,
        "estimated_gap": diagnosis.gap,
        **{key: value for key, value in _describe_entry(entry).items() if key != "checks"},
        "candidate": entry.candidate.number,
        "candidates": [_describe_entry(other) for other in fitting.entries],
    }
    if isinstance(options.optimizer.learning_rate, str) and fitting.stepping:  # the rate that it ended on
        summary["learning_rate"] = getattr(entry.candidate.method, "rate", None)
    summary["iterations_needed"] = remedy.iterations_needed
    if diagnosis.verdict == "diverged":
        return Outcome(summary | {"passes": rows.passes})
    model = FittedModel(dataset.encoding, fitting.raw_coefficients(entry), fitting.constant.predictor)
    rows.passes += 1
    scores = rows.executor.total(held_scores, fitting.objective.linear(saved.theta), fitting.constant.predictor)
    assert scores
    training, validation = scores.training, scores.validation
    summary["metrics"] = training.metrics(dataset.exposure)
    summary["validation_metrics"] = validation.metrics(dataset.validation_exposure) if dataset.validation_rows else None
    summary["influential"] = _influential(dataset, model)
    unbounded, notices = fitting.structure.unbounded != 0, list[Notice]()
    if options.model.standard_errors:
        errors, notices = standard_errors(
            fitting.objective, fitting.coordinates, fitting.family, saved.theta, fitting.frozen,
            fitting.coordinates.spread(unbounded) | (diagnosis.verdict == "separable"),
            options.model.standard_errors == "robust", dataset.weight, training.sums["pearson"],
        )  # fmt: skip
        model, summary["dispersion"] = replace(model, errors=errors), errors.dispersion
    statistics = dataset.statistics
    reference = (
        statistics.reference
        & (options.model.intercept and not (entry.problem.l1 or entry.problem.l2))
        & ~model.raw.any(axis=1)
    )
    notes = {
        "one outcome": unbounded,
        "aliased": fitting.structure.aliased,
        "reference": reference,
        "constant": statistics.constant,
    }
    return Outcome(summary | {"passes": rows.passes}, model, notices, notes)


def _describe_entry(entry: Entry) -> dict[str, Any]:
    saved, candidate = entry.saved, entry.candidate
    return {
        "l1": entry.problem.l1,
        "l2": entry.problem.l2,
        "learning_rate": entry.rate,
        "stopped_by": candidate.stopped_by,
        "iterations": candidate.iterations,
        "cost": saved.cost,
        "validation_cost": saved.validation_cost,
        "checks": list(candidate.checks) or None,
        "nonzero": int(np.count_nonzero(saved.theta)),
    }


def _influential(dataset: Dataset, model: FittedModel) -> list[dict[str, Any]]:
    """The coefficients that move the predictor most, by the root mean square of their term."""
    encoding = dataset.encoding
    names, slots, labels = list(encoding.names), list(encoding.names.values()), encoding.class_names()
    values = model.raw[slots]
    effects = values * np.sqrt(dataset.statistics.mean_squares[slots])[:, None]
    top = np.unravel_index(np.argsort(-np.abs(effects), axis=None)[:_INFLUENTIAL], effects.shape)
    return [
        {
            "name": names[row] + (f" → {labels[c]}" if len(labels) > 1 else ""),
            "value": float(values[row, c]),
            "effect": float(effects[row, c]),
        }
        for row, c in zip(*top, strict=True)
        if effects[row, c]
    ]
