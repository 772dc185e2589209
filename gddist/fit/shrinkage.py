"""Estimates the strengths of `l2: auto`: the terms that have one, and a search between the first Newton steps."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gddist.core.arrays import Floats
from gddist.core.messages import plural
from gddist.core.notices import Notice
from gddist.design.penalised_terms import by_term
from gddist.design.terms.term import Term
from gddist.engine.dispersion import Dispersion
from gddist.engine.objective import MeanLoss
from gddist.families.squared import Squared
from gddist.fit.problem import Problem
from gddist.fit.summary import ShrunkSummary
from gddist.optim.hessians import Hessians
from gddist.optim.objective import Measured
from gddist.optim.penalty import ElasticNet
from gddist.optim.shrinkage import Estimate, Quadratic, Shrinkage, ShrunkTerm, scaled
from gddist.optim.tolerance import Tolerance

_MOST_UPDATES = 12
_MOST_TRIALS = 8  # measurements between two updates
_NEAR = 2e-3  # of the cost: after a step that gains less, the coefficients are near enough for an update
_SETTLED = 3e-5  # of the loss: what the last update may still have gained on new rows
_WIDTH_SHARE = 0.5  # of a typical residual, to smooth a kinked loss over
_WIDEST_SPREAD = 10.0  # in safe moves of the predictor. Levels that separate the outcomes would have no bound
_DIGITS = 2
_FIRST_PRECISION = 10  # units of curvature


class ShrunkTerms:
    """The terms whose strengths are estimated: those `named`, or else those that the job leaves `auto`."""

    def __init__(self, problem: Problem, named: Sequence[str] = ()) -> None:
        self._problem = problem
        coordinates, given = problem.coordinates, problem.options.model.l2
        assert isinstance(given, dict)
        strengths = by_term(problem.data.dataset.encoding.design, {**given, **dict.fromkeys(named, "auto")})
        spans = {term: coordinates.of_term(term) for term, strength in strengths.items() if strength == "auto"}
        self._spans = {term: span for term, span in spans.items() if span.stop > span.start}
        unit_ridge = coordinates.penalty(0.0, {term.name: 1.0 for term in self._spans}).l2
        numbers = {term.name: value for term, value in strengths.items() if not isinstance(value, str)}
        fixed = coordinates.penalty(0.0, numbers).l2
        self.terms = [self._shrunk_term(term, unit_ridge) for term in self._spans]
        rows = None if problem.family.has_labels else problem.data.dataset.rows
        self.shrinkage = Shrinkage(self.terms, fixed, problem.frozen, problem.objective.ordinary_shares, rows)

    def _shrunk_term(self, term: Term, unit_ridge: Floats) -> ShrunkTerm:
        span = self._spans[term]
        widest = (_WIDEST_SPREAD * self._problem.objective.safe_move) ** 2
        return ShrunkTerm(span, unit_ridge[span], widest / self._typical_square(term, unit_ridge[span]))

    def _typical_square(self, term: Term, unit_ridge: Floats) -> float:
        """Of the term's entries, in the units that the ridge is on."""
        return float((self._problem.objective.mean_squares[self._spans[term]] / unit_ridge).sum()) / self._entries(term)

    def _entries(self, term: Term) -> float:
        """How many of the term's coefficients a row has, on average."""
        dataset, classes = self._problem.data.dataset, self._problem.coordinates.classes
        return float(dataset.statistics.rows[dataset.encoding.spans[term]].sum()) * classes / dataset.rows

    def first_guesses(self) -> list[ShrunkSummary]:
        """For sgd's first round."""
        problem = self._problem
        strength = _FIRST_PRECISION * problem.unit_curvature / problem.data.dataset.rows
        return [
            self._summary(
                term,
                shrunk,
                np.zeros(problem.coordinates.size),
                strength * self._typical_square(term, shrunk.unit_ridge),
                0.0,
            )
            for term, shrunk in zip(self._spans, self.terms, strict=True)
        ]

    def summaries(self, loss: Quadratic, estimate: Estimate) -> list[ShrunkSummary]:
        return [
            self._summary(term, shrunk, loss.hessian.diagonal, strength, degrees)
            for term, shrunk, strength, degrees in zip(
                self._spans, self.terms, estimate.strengths, estimate.degrees, strict=True
            )
        ]

    def _summary(
        self, term: Term, shrunk: ShrunkTerm, diagonal: Floats, strength: float, degrees: float
    ) -> ShrunkSummary:
        strength = float(f"{strength:.{_DIGITS}g}")
        curvature = float((diagonal[shrunk.coordinates] / shrunk.unit_ridge).sum())
        entries = self._entries(term) * self._problem.data.dataset.rows
        return {
            "term": term.name,
            "strength": strength,
            "coefficients": len(shrunk.unit_ridge),
            "df": round(float(degrees), 1),
            "half_weight_rows": float(f"{strength * entries / curvature:.{_DIGITS}g}") if curvature > 0 else math.inf,
        }


class StrengthSearch:
    def __init__(self, problem: Problem, between_passes: Callable[[], bool]) -> None:
        """`between_passes` returns False when there is no time to go on."""
        self._problem, self._between_passes, self._shrunk = problem, between_passes, ShrunkTerms(problem)
        self._terms, self._shrinkage = self._shrunk.terms, self._shrunk.shrinkage
        self._gram = Hessians(MeanLoss(problem.data, problem.coordinates, Squared()))
        self.point = problem.constant_point  # where the steps have got to

    @np.errstate(all="ignore")
    def run(self) -> list[ShrunkSummary]:
        if not self._terms:
            return []
        shrinkage, (measured,) = self._shrinkage, self._problem.objective.measure([self.point])
        strengths = np.full(len(self._terms), 1 / self._problem.data.dataset.rows)
        estimate = shrinkage.first_estimate(loss := self._quadratic(measured, strengths))
        for _ in range(_MOST_UPDATES):
            if not self._between_passes():
                break
            measured, is_near = self._descend(measured, estimate.strengths)
            measured = self._narrowed(measured)
            loss = self._quadratic(measured, estimate.strengths)
            if not (np.isfinite(loss.gradient).all() and np.isfinite(loss.hessian.diagonal).all()):
                break
            estimate = shrinkage.update(estimate.strengths, loss)
            if is_near and estimate.gain <= _SETTLED * (measured.split or measured).loss:
                break
        return self._shrunk.summaries(loss, estimate)

    def _penalty(self, strengths: Floats) -> ElasticNet:
        ridge = self._shrinkage.ridge(strengths)
        return ElasticNet(np.zeros(len(ridge)), ridge)

    def _quadratic(self, measured: Measured, strengths: Floats) -> Quadratic:
        """Its Hessian is the expected one. A row's own curvature may be next to nothing, and its slope not."""
        problem, (theta, width) = self._problem, self.point
        family, dataset, objective = problem.family, problem.data.dataset, problem.objective
        noise, curvature = 1 / dataset.rows, math.nan
        if not family.has_labels or problem.options.data.weight:
            sums = problem.data.total(Dispersion, objective.linear(theta), width)
            curvature = sums.curvature / dataset.weight
            variance = sums.gradient_variance(family, measured.loss) / dataset.weight**2
            noise = float(np.nan_to_num(np.divide(variance, curvature)))
        # A whole Hessian is taken on all the rows, so that the strengths don't depend on how those are stored.
        exact, cost = objective.has_whole_hessian, problem.cost(self._penalty(strengths))
        if family.is_kinked:
            hessian = scaled(self._gram.at(self.point, exact, cost=cost)[0], curvature)
        elif family.link.takes_exposure and family.dispersion == "estimated":
            hessian = objective.hessian(self.point, exact, "expected curvature")
        else:
            hessian, _ = problem.hessians.at(self.point, exact, own=True, cost=cost)
        return Quadratic(theta, measured.gradient, hessian, noise)

    def _descend(self, measured: Measured, strengths: Floats) -> tuple[Measured, bool]:
        """Takes a few steps at one smoothing width. Also returns whether they came near the optimum."""
        problem, width = self._problem, self.point[1]
        tolerance = Tolerance(_SETTLED, problem.tolerance.constant_cost)
        method = problem.quasi_newton(self._penalty(strengths), self.point, tolerance=tolerance)
        now, known = method.observe([measured]), {id(self.point[0]): (self.point[0], measured)}
        assert now
        for _ in range(_MOST_TRIALS):
            points = method.propose()
            if method.stalled or points[0][1] != width:
                return measured, True
            found = problem.objective.measure(points)
            known |= {id(theta): (theta, one) for (theta, _), one in zip(points, found, strict=True)}
            if after := method.observe(found):
                self.point, measured = (after.theta, width), known[id(after.theta)][1]
                if abs(now.judged_cost - after.judged_cost) <= _NEAR * after.judged_cost:
                    return measured, True
                now = after
        return measured, False

    def _narrowed(self, measured: Measured) -> Measured:
        """Keeps a kinked loss's smoothing in step with the residuals."""
        theta, width = self.point
        wanted = self._problem.family.first_width(_WIDTH_SHARE * (measured.split or measured).loss)
        if not 0 < wanted < 0.8 * width:
            return measured
        self.point = theta, wanted
        return self._problem.objective.measure([self.point])[0]


def shrinkage_notices(shrunk: Sequence[ShrunkSummary]) -> list[Notice]:
    return [
        Notice.about(
            "shrunk",
            one["term"],
            f"shrunk with l2 {one['strength']:g}, which leaves its {plural(one['coefficients'], 'coefficient')} "
            f"{one['df']:,g} degrees of freedom",
            one["coefficients"],
        )
        for one in shrunk
    ]
