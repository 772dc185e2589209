"""What is learned from the rows as they are loaded."""

from collections import Counter
from typing import Any

import numpy as np

from gddist import limits
from gddist.arrays import Floats, Keys
from gddist.data.block import NO_VALUES, weights_or_ones
from gddist.data.draft import NO_EXPOSURE, Draft
from gddist.data.levels import keys_of
from gddist.data.recipe import Recipe, Term
from gddist.data.tallies import LevelTally, Merging, Moments
from gddist.errors import InvalidInput, listing
from gddist.notices import Counts


class Survey:
    """Of either the training rows or the validation rows."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.rows = 0
        self.matched = 0  # by the filter, whatever became of them
        self.weight = 0.0
        self.exposure = 0.0
        self.least_weight = np.inf
        self.largest_offset = 0.0
        self.counts: Counts = Counter()
        self.moments = Moments(*np.zeros((3, recipe.dense_slots)))
        self.sparse_sums: dict[Term, Floats] = {}  # Σw·x and Σw·x², per index
        self.mean_ratio = np.zeros(2)  # its quotient is the constant model's prediction
        self._tallies: dict[Term | None, Merging[LevelTally]] = {}  # None: the labels

    def tally(self, term: Term | None) -> LevelTally:
        tally = self._tallies[term].result()
        self._check_size(term)
        return tally

    def add(self, draft: Draft) -> None:
        weight = weights_or_ones(draft.weight, draft.rows)
        self.rows += draft.rows
        self.exposure += draft.exposure
        self.weight += float(weight.sum())
        self.least_weight = min(self.least_weight, float(weight.min()))
        self.largest_offset = np.abs(draft.offset).max(
            initial=self.largest_offset, where=draft.offset > NO_EXPOSURE / 2
        )
        outcome = draft.target
        with np.errstate(over="ignore", invalid="ignore"):  # the totals are checked
            self.moments += _dense_moments(draft, weight)
            for term, ragged in draft.sparse.items():
                weighted = weight[ragged.entry_rows()] * ragged.values
                sums = [np.bincount(ragged.indices, v, term.width) for v in (weighted, weighted * ragged.values)]
                self.sparse_sums[term] = self.sparse_sums.get(term, 0) + np.array(sums, np.float64)
            if draft.labels:
                self._add_tally(None, LevelTally.of(draft.labels, draft.weight, NO_VALUES))
                outcome = label_outcomes(keys_of(draft.labels.labels))[draft.labels.codes] if draft.levels else outcome
            else:
                self.mean_ratio += self._mean_ratio(draft, weight)
        for term, levels in draft.levels.items():
            self._add_tally(term, LevelTally.of(levels, draft.weight, outcome))

    def _mean_ratio(self, draft: Draft, weight: Floats) -> tuple[Any, Any]:
        target, offset, loss = draft.target, draft.offset, self._recipe.loss
        if len(offset) and loss.family.link == "identity":
            target = target - offset
        elif len(offset) and loss.variance_power:
            power = loss.variance_power
            return weight @ (target * np.exp((1 - power) * offset)), weight @ np.exp((2 - power) * offset)
        return weight @ target, weight.sum()

    def _add_tally(self, term: Term | None, tally: LevelTally) -> None:
        self._tallies.setdefault(term, Merging(LevelTally.merged, len)).add(tally)
        if term is None:
            self._tallies[term].result()
        self._check_size(term)

    def _check_size(self, term: Term | None) -> None:
        known, recipe = self._tallies[term].known, self._recipe
        if term is None and recipe.loss.family.link == "logit" and known > 2:
            labels = sorted(self._tallies[term].result().labels[0].to_pylist())
            raise InvalidInput(
                f"Column {recipe.target!r} has more than two labels ({listing(labels, 5)}). "
                "Loss logistic needs two. Use loss multinomial, or say which rows are positive with data.positive."
            )
        if term is None and known > limits.CLASSES:
            raise InvalidInput(
                f"Column {recipe.target!r} has over {limits.CLASSES:,} labels, the limit for loss multinomial. "
                "Group the rare ones, or, if it is a quantity, use a loss such as squared."
            )
        hashed = term and len(term.factors) == 1 and term.factors[0].buckets
        if term and not hashed and known > limits.LEVELS:
            raise InvalidInput(
                f"{term.name!r} has over {limits.LEVELS:,} levels, the limit. Hash it into fewer, as in "
                f"data.hash: {{{term.columns[0]}: 100000}}, or leave it out."
            )

    def absorb(self, other: "Survey") -> "Survey":
        self.rows += other.rows
        self.matched += other.matched
        self.weight += other.weight
        self.exposure += other.exposure
        self.least_weight = min(self.least_weight, other.least_weight)
        self.largest_offset = max(self.largest_offset, other.largest_offset)
        self.counts += other.counts
        with np.errstate(over="ignore", invalid="ignore"):
            self.moments += other.moments
        self.mean_ratio += other.mean_ratio
        for term, sums in other.sparse_sums.items():
            self.sparse_sums[term] = self.sparse_sums.get(term, 0) + sums
        for key in other._tallies:
            self._add_tally(key, other.tally(key))
        return self


def label_outcomes(keys: Keys) -> Floats:
    """A number that stands for each label until the labels have been put in order."""
    outcomes: Floats = (keys >> np.uint64(11)).astype(np.float64)
    return outcomes


def _dense_moments(draft: Draft, weight: Floats) -> Moments:
    found = Moments.of_tiles(draft.singles, draft.doubles, weight)
    order = np.argsort(np.concatenate([draft.single_slots, draft.double_slots]))
    return Moments(*(np.concatenate([[0.0], values[order]]) for values in (found.weight, found.mean, found.squares)))
