"""The verdict on a finished run, and its evidence."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gddist.optim.method import Iterate
from gddist.optim.spectrum import Spectrum
from gddist.optim.stopping import Descent
from gddist.options.sections import FitOptions

_RECENT = 30
_WILD = 0.5  # of the constant model's cost: more than sampling adds to sgd's running loss


@dataclass(frozen=True)
class Case:
    options: FitOptions
    candidate: Descent[Any]
    saved: Iterate
    distance: float | None  # of the saved model, above the best cost
    sure: bool  # otherwise `distance` is only a lower bound
    separable: bool
    survey: Callable[[], Spectrum | None]

    @cached_property
    def landscape(self) -> Spectrum | None:
        return self.survey()

    @property
    def allowance(self) -> float:
        """How far above the best cost would count as converged."""
        best = (
            self.saved.cost - self.distance
            if self.distance is not None
            else self.candidate.rules.yardstick.constant_cost
        )
        return self.candidate.rules.yardstick.allowance(best, 1e-14 * best)


@dataclass(frozen=True)
class Diagnosis:
    verdict: str
    gap: float | None
    evidence: str


def diagnose(case: Case) -> Diagnosis:
    candidate, saved, distance = case.candidate, case.saved, case.distance
    yardstick = candidate.rules.yardstick
    if candidate.stopped_by == "divergence":
        costs = np.nan_to_num(candidate.costs, nan=np.inf, posinf=np.inf)
        last = f"{costs[-1]:.4g}" if math.isfinite(costs[-1]) else "overflow"
        evidence = (
            f"The cost grew from {costs.min():.4g} at iteration {costs.argmin():,} to {last} at {len(costs) - 1:,}"
        )
        return Diagnosis("diverged", None, f"{evidence}, and would grow without bound.")
    if case.separable:
        return Diagnosis(
            "separable", None, "Some coefficients fit every label, and scaling them up lowers the cost without end."
        )
    within = distance is not None and distance <= yardstick.allowance(saved.cost, saved.rounding)
    gap = None if distance is None or (within and not case.sure) else yardstick.gap(distance, saved.cost)
    if candidate.stopped_by == "patience":
        evidence = f"The validation cost was lowest at iteration {candidate.best_iteration:,}, whose model is saved."
        return Diagnosis("early_stopped", gap, evidence)
    if within and case.sure:
        return Diagnosis("converged", gap, f"The gap to the minimum is {gap:.1e}, within the tolerance.")
    short = (
        "unknown"
        if gap is None
        else ("" if case.sure else "at least ") + (f"{gap:.1%}" if gap >= 1e-3 else f"{gap:.1e}")
    )
    unsettled = (
        _noise(case) if candidate.rules.stochastic else _rises(case) if case.options.optimizer.method == "gd" else None
    )
    if unsettled:
        return Diagnosis(unsettled[0], gap, f"{unsettled[1]} The gap to the minimum is {short}.")
    return Diagnosis("slow", gap, f"Stopped by {candidate.stopped_by}. The gap to the minimum is still {short}.")


def _rises(case: Case) -> tuple[str, str] | None:
    costs, optimizer = np.asarray(case.candidate.costs), case.options.optimizer
    rose = np.diff(costs) > case.saved.rounding
    recent = rose[-_RECENT:]
    # A cycle of two steps can hold one cost, so a rate past the limit counts even if the curve has gone flat.
    beyond = case.landscape and case.saved.learning_rate > case.landscape.limit(optimizer.momentum)
    if isinstance(optimizer.learning_rate, str) or (optimizer.momentum and case.landscape and not beyond):
        return None  # momentum makes a stable cost swing too
    if recent.sum() > 1 or (recent.any() and beyond):
        first = int(rose.argmax()) + 1
        return (
            "oscillating",
            f"The cost rose at {recent.sum()} of the last {len(recent)} iterations, first at {first:,}.",
        )
    if beyond and case.candidate.method.zigzags():
        return "oscillating", "Each step undoes the one before it."
    return None


def _noise(case: Case) -> tuple[str, str] | None:
    candidate, distance = case.candidate, case.distance
    if distance is None or candidate.iterations < 2:
        return None
    best, costs = case.saved.cost - distance, np.asarray(candidate.costs)
    recent = costs[1:][-max(min(_RECENT, len(costs) // 2), 2) :]
    running = float(np.median(recent))
    if running - best > _WILD * candidate.rules.yardstick.constant_cost and running > min(
        costs[0], 2 * case.saved.cost
    ):
        return (
            "oscillating",
            f"The running loss is about {running:.3g}, where the minimum is {best:.3g}: the steps overshoot.",
        )
    # Without noise, the steps taken so far would have covered this much of the way.
    if landscape := case.landscape:
        left = float(landscape.from_start @ np.exp(-2 * landscape.curvatures * candidate.method.travel))
        levelled = left < distance / 4
    else:
        earlier = [cost for iteration, cost in candidate.checks if 0 < iteration <= candidate.iterations / 2]
        levelled = bool(earlier) and earlier[-1] - best < 1.2 * distance
    return (
        ("noisy", "The steps have been long enough to reach the minimum, and their own noise holds the cost up.")
        if levelled
        else None
    )
