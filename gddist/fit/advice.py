"""What to change after each verdict: a sentence, and settings that mend the run."""

import math
from dataclasses import dataclass, field
from typing import Any

from gddist.core.messages import NOTHING_TO_CHANGE
from gddist.fit.diagnosis import Case
from gddist.optim.rates import rounded
from gddist.options.rules import default_stops, switch_to_auto
from gddist.options.sections import FitOptions

_RATE = "optimizer.learning_rate"
_SEPARABLE_L2 = 1e-4
_PATIENT_ITERATIONS = 20_000  # beyond these, another method is the better advice
_BADLY_SCALED = 100
_LIMITS = ("cost_change", "gradient_norm", "parameter_change", "max_passes", "max_time", "max_iterations")


@dataclass(frozen=True)
class Advice:
    advice: str
    suggested: dict[str, Any] = field(default_factory=dict)
    iterations_needed: int | None = None


def advise(case: Case, verdict: str) -> Advice:
    method = case.options.optimizer.method
    if verdict in ("converged", "early_stopped"):
        return Advice(NOTHING_TO_CHANGE)
    if verdict == "separable":
        advice = "Add a penalty to get a finite optimum, and check that no feature leaks the label."
        found = penalise(case.options, advice, _SEPARABLE_L2)
        to_auto = _without_limits(case) | switch_to_auto(case.options) if method != "auto" else {}
        return Advice(found.advice, found.suggested | to_auto)
    if case.has_wild_rows and method != "auto":
        return _use_auto(case, f"A few extreme rows fill the cost, and hide the rest from {method}")
    if method == "gd":
        return _for_gd(case, verdict)
    if method == "sgd":
        return _for_sgd(case, verdict)
    if verdict == "diverged":
        return Advice("The cost overflows at the start. Rescale the target or the offset, or start from zeros.")
    if method == "lbfgs":
        return _use_auto(case, "lbfgs is slow on correlated columns and kinked losses")
    if case.descent.stopped_by == "no_progress" or (
        case.descent.stopped_by == "max_iterations" and case.descent.iterations > 1000
    ):
        advice = "The columns leave the optimum very ill-defined. A small penalty fixes it."
        return penalise(case.options, advice, max(10 * case.shared_l2, _SEPARABLE_L2))
    return Advice(
        f"stop.{case.descent.stopped_by} ended the run early. Remove it, and the tolerance will.", _without_limits(case)
    )


def penalise(options: FitOptions, advice: str, l2: float | str | list[float]) -> Advice:
    if not options.model.standard_errors:
        return Advice(advice, {"model.l2": l2})
    return Advice(
        f"{advice} A penalised model has no standard errors.", {"model.l2": l2, "model.standard_errors": False}
    )


def _without_limits(case: Case) -> dict[str, Any]:
    """Returns the stop rules that the job set to their defaults."""
    stop, defaults = case.options.stop, default_stops(case.options)
    return {f"stop.{rule}": None for rule in _LIMITS if getattr(stop, rule) not in (None, defaults.get(rule))}


def _use_auto(case: Case, reason: str) -> Advice:
    return Advice(
        f"{reason}. Use method auto, which needs no rate.", switch_to_auto(case.options) | _without_limits(case)
    )


def _for_gd(case: Case, verdict: str) -> Advice:
    options, spectrum = case.options, case.spectrum
    if not options.model.family.is_curved:
        return _use_auto(case, f"Gradient steps circle the kinks of loss {options.model.loss} at any rate")
    if spectrum is None:
        cause = "The rate is too large" if verdict != "slow" else "Levels that are rare move slowly at any stable rate"
        return _use_auto(case, f"{cause} for a model this wide")
    momentum, rate, given = (
        options.optimizer.momentum,
        case.saved.learning_rate,
        not isinstance(options.optimizer.learning_rate, str),
    )
    limit, best = spectrum.limit(momentum), rounded(spectrum.best_rate(momentum))
    steady = options.optimizer.schedule == "constant" and options.optimizer.learning_rate != "line_search"
    still = (
        spectrum.iterations(rate, momentum, case.allowance, restart=False) if verdict == "slow" and steady else math.inf
    )
    needed = int(still) if math.isfinite(still) else None
    wait = f" At this rate it needs about {rounded(needed):,.0f} more iterations." if needed else ""
    at_best = spectrum.iterations(best, momentum, case.allowance, restart=True)
    if spectrum.scale_spread > _BADLY_SCALED and at_best > _PATIENT_ITERATIONS / 10 and not options.model.penalised:
        advice = f"The columns' scales differ so much that no rate suits them all. Standardise them.{wait}"
        return Advice(
            advice, {"model.standardize": True, _RATE: "auto"} | _steady(case) | _without_limits(case), needed
        )
    if at_best > _PATIENT_ITERATIONS:
        cause = "badly scaled" if spectrum.scale_spread > _BADLY_SCALED else "strongly correlated, or some levels rare"
        found = _use_auto(
            case, f"The columns are {cause} (condition number {spectrum.condition:.0e}), so gd is slow at any rate"
        )
        return Advice(found.advice + wait, found.suggested, needed)
    if verdict != "slow":
        advice = f"The rate is too large: the largest stable one is about {limit:.2g}. Lower it."
    elif not steady and given:
        advice = "The schedule shrinks the rate before the minimum is reached. Keep it constant."
    elif given and rate > 0.95 * limit:
        advice = f"The rate is just under the largest stable one, {limit:.3g}, so the steps zigzag. Lower it a little."
    elif given and rate < best / 3:
        advice = f"The rate is too small: up to about {limit:.2g} is stable. Raise it."
    else:
        advice = f"The rate is fine, but stop.{case.descent.stopped_by} ended the run early. Let it go on."
        return Advice(advice + wait, _without_limits(case), needed)
    return Advice(advice + wait, {_RATE: _safe_rate(case, best)} | _steady(case) | _enough(case, at_best), needed)


def _safe_rate(case: Case, best: float) -> float | str:
    """Other losses curve differently on the way than at the minimum, which the sweep finds out."""
    return best if case.options.model.family.has_constant_curvature else "auto"


def _steady(case: Case) -> dict[str, Any]:
    return {"optimizer.schedule": "constant"} if case.options.optimizer.schedule != "constant" else {}


def _enough(case: Case, iterations: float) -> dict[str, Any]:
    """Lifts the limits, but for a count of iterations that is ample anyway."""
    ample = (case.options.stop.max_iterations or 0) > 10 * iterations
    return {key: value for key, value in _without_limits(case).items() if key != "stop.max_iterations" or not ample}


def _for_sgd(case: Case, verdict: str) -> Advice:
    options, optimizer, spectrum = case.options, case.options.optimizer, case.spectrum
    defaults = {"schedule": "inverse_sqrt", "average": True, "shuffle": True, "learning_rate": "auto"}
    changes = {f"optimizer.{key}": value for key, value in defaults.items() if getattr(optimizer, key) != value}
    if spectrum and spectrum.scale_spread > _BADLY_SCALED and not options.model.penalised:
        advice = "The columns' scales differ so much that no rate suits them all. Standardise them."
        return Advice(advice, {"model.standardize": True} | changes | _without_limits(case))
    if optimizer.is_adaptive and case.descent.stopped_by != "no_progress" and (changes or _without_limits(case)):
        advice = f"stop.{case.descent.stopped_by} ended the run early. More passes will bring it nearer."
        return Advice(
            "Shuffle the rows, and let the run go on." if changes else advice, changes | _without_limits(case)
        )
    if not spectrum or spectrum.condition > _BADLY_SCALED or not (changes or _without_limits(case)):
        cause = {"noisy": "Noise", "slow": "Correlated, rare or badly scaled columns"}.get(verdict, "Overshooting")
        return _use_auto(case, f"{cause} will keep sgd from the minimum for many passes")
    advice = {
        "noisy": "Decay the rate and average the iterates, to quiet the noise.",
        "slow": "The steps so far don't add up to the distance. Let sgd choose its steps, and let the run go on.",
    }.get(verdict, "The rate is too large for single rows. Let sgd choose its steps, which also caps them.")
    return Advice(advice if changes else "The run was stopped early. Let it go on.", changes | _without_limits(case))
