"""The coordinates θ that methods work in: one for each free coefficient, on the standardised scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gddist.core.arrays import Floats, Ints, Mask
from gddist.design.block import INTERCEPT
from gddist.design.penalised_terms import by_term
from gddist.design.terms.term import Term
from gddist.engine.loading import Dataset
from gddist.optim.penalty import ElasticNet
from gddist.optim.reparametrization import Reparametrization
from gddist.options.sections import Model

Strength = float | Mapping[str, float]  # of a penalty: for all terms, or by term


def for_all_terms(strength: Strength) -> float:
    """0 for a penalty by term."""
    return 0.0 if isinstance(strength, Mapping) else strength


class Coordinates:
    """Converts between θ, which is (free slots, classes) flattened, and coefficients by slot."""

    def __init__(self, dataset: Dataset, model: Model, free: Mask | None = None, classes: int | None = None) -> None:
        encoding, statistics = dataset.encoding, dataset.statistics
        self._model, self._statistics, self._encoding = model, statistics, encoding
        self.slots: int = encoding.slots
        self.classes: int = classes or encoding.classes
        dense = encoding.design.dense_slots
        outliers, shares = dataset.outliers, np.ones(self.slots)
        self.centres = statistics.means[:dense] * model.intercept
        is_dense = outliers.slots < dense  # the mean of such a column would round its ordinary values away
        self.centres[outliers.slots[is_dense]] = outliers.medians[is_dense] * model.intercept
        self.mean_squares = statistics.mean_squares.copy()  # of each slot's feature, as the kernels see it
        self.mean_squares[:dense] += (statistics.means[:dense] - self.centres) ** 2
        self.penalised = self.penalised_by(model.l1, model.l2)  # by slot, by any candidate
        reference = statistics.reference & model.intercept & ~self.penalised
        if free is None:
            free = (self.mean_squares > 0) & ~reference & ~(statistics.constant & model.intercept)
            free[INTERCEPT] = model.intercept
        self.free: Ints = np.flatnonzero(free)
        self.size = len(self.free) * self.classes
        self.intercepts = self.classes * int(free[INTERCEPT])
        self.scales = statistics.deviations[self.free]
        self.theta_squares = self.by_coordinate(self.mean_squares / statistics.deviations**2)
        ordinary_sizes = np.hypot(outliers.spreads, 0 if model.intercept else outliers.medians)
        shares[outliers.slots] = np.minimum(ordinary_sizes / np.sqrt(self.mean_squares[outliers.slots]), 1)
        self.ordinary_shares = self.by_coordinate(shares)  # the size of most rows' feature, over its root mean square
        self._level_spans = [span for term, span in encoding.spans.items() if term.is_indicators and self.intercepts]
        self._level_runs = [self._positions(span) for span in self._level_spans if free[span].all()]

    def _positions(self, span: slice) -> slice:
        return slice(*np.searchsorted(self.free, [span.start, span.stop]))

    def of_term(self, term: Term) -> slice:
        """Its coordinates."""
        positions = self._positions(self._encoding.spans[term])
        return slice(positions.start * self.classes, positions.stop * self.classes)

    def reference_levels(self) -> dict[int, slice]:
        """The slot of each level that is held at 0, with the places in `free` of its category's other levels."""
        held = self._statistics.reference & ~self.penalised
        return {
            span.start + int(held[span].argmax()): self._positions(span)
            for span in self._level_spans
            if np.count_nonzero(held[span]) == 1
        }

    def penalised_by(self, *penalties: Any) -> Mask:
        """By slot. A penalty on all terms marks every slot, even the intercept's."""
        penalised = np.zeros(self.slots, bool)
        for penalty in penalties:
            if isinstance(penalty, Mapping):
                for term, strength in by_term(self._encoding.design, penalty).items():
                    penalised[self._encoding.spans[term]] |= bool(strength)
            else:
                penalised |= bool(np.any(penalty))
        return penalised

    def by_coordinate(self, by_slot: np.ndarray) -> np.ndarray:
        """A value for each coordinate, from one for each slot."""
        return np.repeat(by_slot[self.free], self.classes)

    def beta(self, theta: Floats) -> Floats:
        """The coefficients as (slots, classes), for the kernels' centred columns."""
        beta = np.zeros((self.slots, self.classes))
        beta[self.free] = theta.reshape(-1, self.classes) / self.scales[:, None]
        return beta

    def raw(self, theta: Floats) -> Floats:
        """The coefficients as (slots, classes), in the data's own units."""
        raw = self.beta(theta)
        raw[INTERCEPT] -= self.centres @ raw[: len(self.centres)]
        return raw

    def against_references(self, raw: Floats, penalised: Mask) -> Floats:
        """The same predictions, with the reference level of each unpenalised column moved into the intercept."""
        shifted = raw.copy()
        for span in self._level_spans:
            if len(references := raw[span][self._statistics.reference[span] & ~penalised[span]]) == 1:
                shifted[span] -= references
                shifted[INTERCEPT] += references[0]
        return shifted

    def from_raw(self, raw: Floats) -> Floats:
        beta = self.against_references(raw, self.penalised)
        beta[INTERCEPT] += self.centres @ raw[: len(self.centres)]
        return (beta[self.free] * self.scales[:, None]).ravel()

    def penalty(self, l1: Strength, l2: Strength) -> ElasticNet:
        return ElasticNet(self._strengths(l1, power=1), self._strengths(l2, power=2))

    def _strengths(self, strength: Strength, power: int) -> Floats:
        """By coordinate, of a penalty on that power of a coefficient."""
        in_own_units = np.repeat(1 / self.scales, self.classes) ** power
        per_unit = np.ones(self.size) if self._model.standardize else in_own_units
        if not isinstance(strength, Mapping):
            per_unit[: self.intercepts] = 0
            return strength * per_unit
        strengths = np.zeros(self.size)
        for term, value in by_term(self._encoding.design, strength).items():
            own = self.of_term(term)
            strengths[own] = value * (in_own_units if term.keeps_its_scale else per_unit)[own]
        return strengths

    def reparametrization(self, centre_sparse: bool) -> Reparametrization:
        """The job's own coordinates."""
        statistics, shift = self._statistics, np.zeros(self.slots)
        if self._model.standardize:  # for the columns that the kernels don't centre on their means
            shift[: len(self.centres)] = self.centres
            shift = (shift - statistics.means) / statistics.deviations
            shift *= self._model.intercept and centre_sparse
            return Reparametrization(
                np.ones(self.size), self.by_coordinate(shift), self.intercepts, same=not shift.any()
            )
        shift[: len(self.centres)] = self.centres
        return Reparametrization(self.by_coordinate(statistics.deviations), self.by_coordinate(shift), self.intercepts)

    def balanced(self, theta: Floats) -> Floats:
        """Moves each column's mean level into the intercept, and centres each feature over the classes."""
        table = theta.reshape(-1, self.classes).copy()
        for run in self._level_runs:
            mean = table[run].mean(axis=0)
            table[run] -= mean
            table[INTERCEPT] += mean
        if self.classes > 1:
            table -= table.mean(axis=1, keepdims=True)
        return table.ravel()
