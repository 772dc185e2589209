"""The verdict on a finished run, its evidence, and what to change."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gddist.optim.method import Iterate
from gddist.optim.stopping import Candidate

_RECENT = 30
_SEPARABLE_L2 = 1e-4


@dataclass(frozen=True)
class Diagnosis:
    verdict: str
    gap: float | None
    evidence: str
    advice: str
    suggested: dict[str, Any] = field(default_factory=dict)


def diagnose(candidate: Candidate, saved: Iterate, distance: float | None, sure: bool, separable: bool) -> Diagnosis:
    """`distance` is the saved model's above the best cost. Unless `sure`, it is only a lower bound."""
    yardstick, rate, iterations = candidate.rules.yardstick, saved.learning_rate, candidate.iterations
    if candidate.stopped_by == "divergence":
        evidence = (
            f"The cost went from {candidate.costs[0]:.4g} to {candidate.costs[-1]:.4g} by iteration {iterations:,}."
        )
        if np.isnan(rate):
            return Diagnosis("diverged", None, evidence, "The cost overflows. Rescale the target or the offset.")
        return Diagnosis(
            "diverged",
            None,
            evidence,
            "The learning rate is too large: lower it.",
            {"optimizer.learning_rate": rate / 10},
        )
    within = distance is not None and distance <= yardstick.allowance(saved.cost, saved.rounding)
    gap = None if distance is None or (within and not sure) else yardstick.gap(distance, saved.cost)
    if separable:
        evidence = "Some coefficients fit every label, and scaling them up lowers the cost without end."
        advice = "Add a penalty to get a finite optimum, and check that no feature leaks the label."
        return Diagnosis("separable", None, evidence, advice, {"model.l2": _SEPARABLE_L2})
    if candidate.stopped_by == "patience":
        evidence = f"The validation cost was lowest at iteration {candidate.best_iteration:,}, whose model is saved."
        return Diagnosis("early_stopped", gap, evidence, "Nothing to change.")
    if within and sure:
        return Diagnosis(
            "converged", gap, f"The cost is within {gap:.1g} of its minimum, relative.", "Nothing to change."
        )
    rises = int((np.diff(candidate.costs[-_RECENT - 1 :]) > saved.rounding).sum())
    if rises > 1 and not np.isnan(rate):
        evidence = f"The cost rose at {rises} of the last {min(_RECENT, iterations)} iterations."
        return Diagnosis(
            "oscillating",
            gap,
            evidence,
            "The learning rate is too large: lower it.",
            {"optimizer.learning_rate": rate / 10},
        )
    evidence = f"Stopped by {candidate.stopped_by}" + (f", {gap:.2g} above the minimum, relative." if gap else ".")
    return Diagnosis("slow", gap, evidence, "Let it run longer.", {f"stop.{candidate.stopped_by}": None})
