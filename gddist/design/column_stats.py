"""What is learned from the rows as they are loaded."""

from collections import Counter

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Keys
from gddist.core.errors import InvalidInput
from gddist.core.messages import listing
from gddist.core.notices import Counts
from gddist.design.block import NO_VALUES, weights_or_ones
from gddist.design.design import Design, Term
from gddist.design.levels import keys_of
from gddist.design.raw_block import NO_EXPOSURE, RawBlock
from gddist.design.sketches import LevelTally, Merging, Moments


class ColumnStats:
    """Of either the training rows or the validation rows."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self.rows = 0
        self.matched = 0  # by the filter, whatever became of them
        self.weight = 0.0
        self.exposure = 0.0
        self.least_weight = np.inf
        self.largest_offset = 0.0
        self.counts: Counts = Counter()
        self.moments = Moments(*np.zeros((3, design.dense_slots)))
        self.sparse_sums: dict[Term, Floats] = {}  # Σw·x and Σw·x², per index
        self.mean_ratio = np.zeros(2)  # its quotient is the constant model's prediction
        self._tallies: dict[Term | None, Merging[LevelTally]] = {}  # None: the labels

    def tally(self, term: Term | None) -> LevelTally:
        tally = self._tallies[term].result()
        self._check_size(term)
        return tally

    def add(self, raw: RawBlock) -> None:
        weight = weights_or_ones(raw.weight, raw.rows)
        self.rows += raw.rows
        self.exposure += raw.exposure
        self.weight += float(weight.sum())
        self.least_weight = min(self.least_weight, float(weight.min()))
        self.largest_offset = np.abs(raw.offset).max(initial=self.largest_offset, where=raw.offset > NO_EXPOSURE / 2)
        outcome = raw.target
        with np.errstate(over="ignore", invalid="ignore"):  # the totals are checked
            self.moments += _dense_moments(raw, weight)
            for term, ragged in raw.sparse.items():
                weighted = weight[ragged.entry_rows()] * ragged.values
                sums = [np.bincount(ragged.indices, v, term.width) for v in (weighted, weighted * ragged.values)]
                self.sparse_sums[term] = self.sparse_sums.get(term, 0) + np.array(sums, np.float64)
            if raw.labels:
                self._add_tally(None, LevelTally.of(raw.labels, raw.weight, NO_VALUES))
                outcome = label_outcomes(keys_of(raw.labels.labels))[raw.labels.codes] if raw.levels else outcome
            else:
                self.mean_ratio += self._design.family.mean_ratio(raw.target, raw.offset, weight)
        for term, levels in raw.levels.items():
            self._add_tally(term, LevelTally.of(levels, raw.weight, outcome))

    def _add_tally(self, term: Term | None, tally: LevelTally) -> None:
        self._tallies.setdefault(term, Merging(LevelTally.merged, len)).add(tally)
        if term is None:
            self._tallies[term].result()
        self._check_size(term)

    def _check_size(self, term: Term | None) -> None:
        known, design = self._tallies[term].known, self._design
        if term is None and design.family.is_binary and known > 2:
            labels = sorted(self._tallies[term].result().labels[0].to_pylist())
            raise InvalidInput(
                f"Column {design.target!r} has more than two labels ({listing(labels, 5)}). "
                "Loss logistic needs two. Use loss multinomial, or say which rows are positive with data.positive."
            )
        if term is None and known > limits.CLASSES:
            raise InvalidInput(
                f"Column {design.target!r} has over {limits.CLASSES:,} labels, the limit for loss multinomial. "
                "Group the rare ones, or, if it is a quantity, use a loss such as squared."
            )
        hashed = term and len(term.factors) == 1 and term.factors[0].buckets
        if term and not hashed and known > limits.LEVELS:
            raise InvalidInput(
                f"{term.name!r} has over {limits.LEVELS:,} levels, the limit. Hash it into fewer, as in "
                f"data.hash: {{{term.columns[0]}: 100000}}, or leave it out."
            )

    def absorb(self, other: "ColumnStats") -> "ColumnStats":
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


def _dense_moments(raw: RawBlock, weight: Floats) -> Moments:
    found = Moments.of_tiles(raw.singles, raw.doubles, weight)
    order = np.argsort(np.concatenate([raw.single_slots, raw.double_slots]))
    return Moments(*(np.concatenate([[0.0], values[order]]) for values in (found.weight, found.mean, found.squares)))
