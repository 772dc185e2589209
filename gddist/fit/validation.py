"""Judges a model on the rows that it wasn't fitted on: whether it beats a constant, and what would improve it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gddist.core.messages import listing
from gddist.core.notices import Notice
from gddist.design.block import TRAINING
from gddist.design.penalised_terms import thin_terms
from gddist.engine.objective import MeanLoss
from gddist.fit.advice import Advice, penalise
from gddist.fit.candidates import Candidate
from gddist.fit.diagnosis import Diagnosis
from gddist.fit.solver import Solver
from gddist.model.metrics import Scores
from gddist.optim.rates import rounded
from gddist.options.sections import FitOptions, is_set

_CLEAR = 2  # standard errors
_TURN = 1e-3  # of the validation cost: a rise above its lowest that counts as a turn upwards
_TELLING_TURN = 0.25  # of its standard error; the two costs are on the same rows, so their difference varies far less
_BY_CHANCE = 0.25  # of the shortfall on the validation rows: if chance explains so much, it is overfitting
_RIDGES = 10.0 ** np.arange(-4, 5)  # of a typical row's curvature
_WIDER = (3, 10, 30, 100)
_MOST_NAMED = 3


class ValidationCheck:
    def __init__(self, solver: Solver, best: Candidate, training: Scores, validation: Scores) -> None:
        self._solver, self._problem, self._best = solver, solver.problem, best
        self._training, self._validation = training.metrics(), validation.metrics()
        self._excess_error, self._loss_error = validation.excess_error, validation.loss_error
        dataset = self._problem.data.dataset
        spans, penalised = dataset.encoding.spans, best.cost.penalised
        self._thin = {term: spans[term] for term in thin_terms(dataset.encoding, dataset.statistics)}
        self._unshrunk = [term.name for term, span in self._thin.items() if not penalised[span].all()]

    def revised(self, diagnosis: Diagnosis, advice: Advice) -> tuple[Diagnosis, Advice]:
        """The verdict on the descent and its advice, in the light of the validation rows."""
        training, validation = self._training, self._validation
        if diagnosis.verdict == "separable":
            return diagnosis, advice
        excess = validation["loss"] - validation["baseline_loss"]
        if training["loss"] < training["baseline_loss"] and excess > _CLEAR * self._excess_error:
            evidence = (
                f"The validation loss is {validation['loss']:.4g}, where a constant scores "
                f"{validation['baseline_loss']:.4g}. On the training rows they are {training['loss']:.4g} and "
                f"{training['baseline_loss']:.4g}."
            )
            found = self._for_worse_than_constant()
            return Diagnosis("worse_than_constant", diagnosis.gap, evidence), _also_converging(found, diagnosis, advice)
        if diagnosis.verdict == "converged" and (better := self._for_turn() or self._for_unshrunk()):
            return diagnosis, better
        if diagnosis.verdict == "slow" and (better := self._for_worse_optimum()):
            return diagnosis, _also_converging(better, diagnosis, advice)
        return diagnosis, advice

    def _for_worse_than_constant(self) -> Advice:
        problem, training, validation = self._problem, self._training, self._validation
        shortfall = (validation["loss"] - validation["baseline_loss"]) + (training["baseline_loss"] - training["loss"])
        degrees = self._best.nonzero - sum(one["coefficients"] - one["df"] for one in self._solver.estimates.shrunk)
        optimism = 2 * problem.family.sampling_error(degrees, problem.data.dataset.rows, training["loss"])
        split = problem.options.data.validation
        assert split
        if split.is_random or self._has_unshrunk_one_outcome or optimism > _BY_CHANCE * shortfall:
            return self._against_overfitting("The model overfits: it has learned noise in the training rows.")
        return self._with_ridges(
            f"The data has drifted: the validation rows differ from the training rows by more than chance, above all "
            f"in {self._most_harmful()!r}. Check that column, or train on rows more like them. Until then, let the "
            "validation rows choose a penalty."
        )

    @property
    def _has_unshrunk_one_outcome(self) -> bool:
        return bool((self._problem.structure.unbounded * ~self._best.cost.penalised).any())

    def _most_harmful(self) -> str:
        """The term whose coefficients the validation rows most want shrunk. Takes a pass."""
        problem, theta = self._problem, self._best.saved.theta
        swapped = replace(problem.data, held_out=TRAINING)
        (measured,) = MeanLoss(swapped, problem.coordinates, problem.family).measure([(theta, 0.0)])
        problem.data.passes += 1
        harm = np.nan_to_num(measured.gradient * theta)
        terms = problem.data.dataset.encoding.spans
        return max(terms, key=lambda term: harm[problem.coordinates.of_term(term)].sum()).name

    def _against_overfitting(self, cause: str) -> Advice:
        problem = self._problem
        thin = sum(span.stop - span.start for span in self._thin.values()) * problem.coordinates.classes
        mostly_thin = 2 * thin > problem.coordinates.size or self._has_unshrunk_one_outcome
        if mostly_thin and (self._unshrunk or not self._solver.estimates.shrunk):
            names = listing([term.name for term in self._thin], _MOST_NAMED)
            found = penalise(problem.options, f"{cause} Shrink the rare levels of {names}.", "auto")
            return replace(found, suggested=found.suggested | self._without_l1())
        return self._with_ridges(f"{cause} Let the validation rows choose a penalty.")

    def _with_ridges(self, advice: str) -> Advice:
        problem = self._problem
        mean_target = float(problem.data.dataset.statistics.mean_target.max())
        ridges = _RIDGES * 10 ** round(math.log10(problem.family.typical_curvature(mean_target, problem.constant.cost)))
        found = penalise(problem.options, advice, [rounded(ridge) for ridge in ridges.tolist()])
        rates = problem.options.optimizer.learning_rate
        steps = {"optimizer.learning_rate": "auto"} if isinstance(rates, tuple) else {}  # a ridge lowers their limit
        return replace(found, suggested=found.suggested | self._without_l1() | steps)

    def _without_l1(self) -> dict[str, Any]:
        options = self._problem.options
        return {"model.l1": 0} | _implied_folds(options) if is_set(options.model.l1) else {}

    def _for_rise(self, rise: float, cause: str) -> Advice | None:
        """Advice on a validation cost that is so much higher at the optimum than on the way there."""
        if not rise > _TURN * self._validation["loss"]:
            return None
        if rise > _TELLING_TURN * self._loss_error and (self._unshrunk or not self._solver.estimates.shrunk):
            return self._against_overfitting(f"{cause}, which is overfitting.")
        return Advice(f"{cause}, but a change of penalty is unlikely to help much.")

    def _for_turn(self) -> Advice | None:
        if len(self._solver.costs) > 1:  # then the first iterates may be another penalty's optimum
            return None
        descent, last = self._best.descent, self._best.saved.validation_cost
        rise = last - descent.best.validation_cost
        return self._for_rise(
            rise, f"The validation cost rose by {rise:.2g} after iteration {descent.best_iteration:,}"
        )

    def _for_worse_optimum(self) -> Advice | None:
        """For a run that stopped short, if going on would raise the validation cost. Takes a pass."""
        problem, best = self._problem, self._best
        if not problem.data.dataset.validation_rows:
            return self._for_unshrunk()
        (optimum,) = problem.objective.measure([(best.cost.reference.optimum(best.saved), 0.0)])
        rise = optimum.validation_loss - min(best.saved.validation_cost, best.descent.best.validation_cost)
        return self._for_rise(rise, f"More iterations would raise the validation cost to {optimum.validation_loss:.4g}")

    def _for_unshrunk(self) -> Advice | None:
        if self._unshrunk and self._validation["loss"] > self._training["loss"] + _CLEAR * self._loss_error:
            return self._against_overfitting("The model fits the training rows better than the validation rows.")
        return None


def _also_converging(found: Advice, diagnosis: Diagnosis, earlier: Advice) -> Advice:
    """A job with a new penalty needs the settings that let its descent finish, too."""
    if not found.suggested or diagnosis.verdict in ("converged", "early_stopped"):
        return found
    return Advice(found.advice, earlier.suggested | found.suggested)


def edge_of_list(solver: Solver, best: Candidate) -> tuple[list[Notice], Advice | None]:
    """If the chosen penalty is the least or the greatest of its list, a better one may lie beyond."""
    notices: list[Notice] = []
    suggested: dict[str, Any] = {}
    has_effects = best.nonzero > solver.problem.coordinates.intercepts
    for key in ("l1", "l2"):
        chosen = getattr(best.cost, key)
        tried = [] if isinstance(chosen, dict) else sorted({getattr(cost, key) for cost in solver.costs})
        if len(tried) < 2:
            continue
        suggested[f"model.{key}"] = chosen  # which keeps the number of pairs down
        if (is_least := chosen == tried[0] > 0) or (chosen == tried[-1] and has_effects):
            edge = "least" if is_least else "greatest"
            text = f"model.{key}: the chosen value, {chosen:g}, is the {edge} tried, so a better one may lie beyond"
            notices.append(Notice.about("edge_of_list", None, text))
            suggested[f"model.{key}"] = _widened(tried, downwards=is_least)
    if not notices:
        return [], None
    advice = "The chosen penalty is at the edge of its list. Widen the list."
    return notices, Advice(advice, suggested | _implied_folds(solver.problem.options))


def _implied_folds(options: FitOptions) -> dict[str, Any]:
    """The folds that `l1: auto` brings, which a job needs of its own once it has another l1."""
    return {"data.validation.folds": options.data.folds} if options.model.l1 == "auto" and options.data.folds else {}


def _widened(tried: Sequence[float], downwards: bool) -> list[float]:
    """The edge, its neighbour, and values beyond."""
    if downwards:
        return [*(rounded(tried[0] / factor) for factor in reversed(_WIDER)), *tried[:2]]
    return [*tried[-2:], *(rounded(tried[-1] * factor) for factor in _WIDER)]
