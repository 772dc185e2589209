"""The verdict on a finished run, and its evidence."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gddist.engine.coordinates import for_all_terms
from gddist.fit.candidates import Candidate
from gddist.fit.problem import Problem
from gddist.fit.solver import Solver
from gddist.optim.spectrum import Spectrum

_RECENT = 30
_WILD = 0.5  # of the constant model's cost: more than sampling adds to sgd's running loss


class Case:
    """What is known of the candidate that is judged. Finding its distance from the optimum may take passes."""

    def __init__(self, solver: Solver, candidate: Candidate) -> None:
        self._rated, self._cost = solver.rated, candidate.cost
        self.options, self.descent, self.saved = solver.problem.options, candidate.descent, candidate.saved
        self.shared_l2 = for_all_terms(candidate.cost.l2)
        self.distance = self.descent.distance  # of the saved model, above the best cost
        self.sure = True  # otherwise `distance` is only a lower bound
        if self.descent.stopped_by not in ("tolerance", "divergence", "separation"):
            self.distance, self.sure = self._cost.reference.distance(self.saved)
        self.separable = self.descent.stopped_by == "separation" or self._cost.reference.separable
        self.cost, self.rounding = self.saved.judged_cost, self.saved.rounding  # what the distance is set against
        judges_itself = self.options.optimizer.method == "auto" and self.descent.stopped_by == "tolerance"
        self.has_wild_rows = solver.problem.data.dataset.outliers.wild_rows is not None
        if self.has_wild_rows and not judges_itself and self.descent.stopped_by != "divergence":
            self._measure_without_wild_rows(solver.problem)

    def _measure_without_wild_rows(self, problem: Problem) -> None:
        """Their fixed cost rounds away the difference between two costs."""
        points = [(self.saved.theta, 0.0), (self._cost.reference.optimum(self.saved), 0.0)]
        saved, best = map(problem.cost(self._cost.penalty).evaluate, points, problem.objective.measure(points))
        self.distance, self.cost, self.rounding = max(saved.height - best.height, 0.0), saved.cost, saved.rounding

    @cached_property
    def spectrum(self) -> Spectrum | None:
        """Of the Hessian at the optimum, for the methods that have one rate."""
        if not self._rated or self.options.optimizer.is_adaptive:
            return None
        optimum = self._cost.reference.optimum(self.descent.first)
        return self._rated.spectrum(self._cost.penalty, self.saved.theta, optimum)

    @property
    def allowance(self) -> float:
        """How far above the best cost would count as converged."""
        best = (
            self.saved.cost - self.distance if self.distance is not None else self.descent.rules.tolerance.constant_cost
        )
        return self.descent.rules.tolerance.allowance(best, 1e-14 * best)


@dataclass(frozen=True)
class Diagnosis:
    verdict: str
    gap: float | None
    evidence: str


def diagnose(case: Case) -> Diagnosis:
    descent, distance = case.descent, case.distance
    tolerance = descent.rules.tolerance
    if descent.stopped_by == "divergence":
        costs = np.nan_to_num(descent.costs, nan=np.inf, posinf=np.inf)
        last = f"{costs[-1]:.4g}" if math.isfinite(costs[-1]) else "overflow"
        evidence = (
            f"The cost grew from {costs.min():.4g} at iteration {costs.argmin():,} to {last} at {len(costs) - 1:,}"
        )
        return Diagnosis("diverged", None, f"{evidence}, and would grow without bound.")
    if case.separable:
        return Diagnosis(
            "separable", None, "Some coefficients fit every label, and scaling them up lowers the cost without end."
        )
    within = distance is not None and distance <= tolerance.allowance(case.cost, case.rounding)
    gap = None if distance is None or (within and not case.sure) else tolerance.gap(distance, case.cost)
    if descent.stopped_by == "patience":
        evidence = f"The validation cost was lowest at iteration {descent.best_iteration:,}, whose model is saved."
        return Diagnosis("early_stopped", gap, evidence)
    if within and case.sure:
        return Diagnosis("converged", gap, f"The gap to the minimum is {gap:.1e}, within the tolerance.")
    short = "unknown" if gap is None else f"{gap:.1%}" if gap >= 1e-3 else f"{gap:.1e}"
    if gap is not None and not case.sure:
        short = f"at least {short}"
    unsettled = None
    if descent.rules.stochastic and not case.options.optimizer.is_adaptive:
        unsettled = _noise(case)
    elif case.options.optimizer.method == "gd":
        unsettled = _rises(case)
    if unsettled:
        return Diagnosis(unsettled[0], gap, f"{unsettled[1]} The gap to the minimum is {short}.")
    return Diagnosis("slow", gap, f"Stopped by {descent.stopped_by}. The gap to the minimum is still {short}.")


def _rises(case: Case) -> tuple[str, str] | None:
    costs, optimizer = np.asarray(case.descent.costs), case.options.optimizer
    rose = np.diff(costs) > case.saved.rounding
    recent = rose[-_RECENT:]
    # A cycle of two steps can hold one cost, so a rate past the limit counts even if the curve has gone flat.
    beyond = case.spectrum and case.saved.learning_rate > case.spectrum.limit(optimizer.momentum)
    if isinstance(optimizer.learning_rate, str) or (optimizer.momentum and case.spectrum and not beyond):
        return None  # momentum makes a stable cost swing too
    if recent.sum() > 1 or (recent.any() and beyond):
        first = int(rose.argmax()) + 1
        return (
            "oscillating",
            f"The cost rose at {recent.sum()} of the last {len(recent)} iterations, first at {first:,}.",
        )
    if beyond and case.descent.method.zigzags():
        return "oscillating", "Each step undoes the one before it."
    return None


def _noise(case: Case) -> tuple[str, str] | None:
    descent, distance = case.descent, case.distance
    if distance is None or descent.iterations < 2:
        return None
    best, costs = case.saved.cost - distance, np.asarray(descent.costs)
    recent = costs[1:][-max(min(_RECENT, len(costs) // 2), 2) :]
    running = float(np.median(recent))
    if running - best > _WILD * descent.rules.tolerance.constant_cost and running > min(costs[0], 2 * case.saved.cost):
        return (
            "oscillating",
            f"The running loss is about {running:.3g}, where the minimum is {best:.3g}: the steps overshoot.",
        )
    # Without noise, the steps taken so far would have covered this much of the way.
    if spectrum := case.spectrum:
        left = float(spectrum.from_start @ np.exp(-2 * spectrum.curvatures * descent.method.travel))
        levelled = left < distance / 4
    else:
        earlier = [cost for iteration, cost in descent.checks if 0 < iteration <= descent.iterations / 2]
        levelled = bool(earlier) and earlier[-1] - best < 1.2 * distance
    return (
        ("noisy", "The steps have been long enough to reach the minimum, and their own noise holds the cost up.")
        if levelled
        else None
    )
