"""What is learned from the rows as they are loaded."""

from collections import Counter

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Keys
from gddist.core.errors import InvalidInput
from gddist.core.messages import listing
from gddist.core.notices import Counts
from gddist.design.block import NO_VALUES, weights_or_ones
from gddist.design.design import Design
from gddist.design.levels import keys_of
from gddist.design.raw_block import NO_EXPOSURE, RawBlock
from gddist.design.sketches import LevelStats, Merging, Moments
from gddist.design.terms.term import LevelTerm, Term


class ColumnStats:
    """Sums over either the training rows or the validation rows, which merge across threads and workers."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self.rows = 0
        self.matched = 0  # by the filter, whatever became of them
        self.weight = 0.0
        self.exposure = 0.0
        self.least_weight = np.inf
        self.largest_offset = 0.0
        self.target_size = 0.0  # Σ weight · |target|
        self.counts: Counts = Counter()
        self.moments = Moments(*np.zeros((3, design.dense_slots)))
        self.sparse_sums: dict[Term, Floats] = {}  # by index: the rows where it isn't 0, Σw·x and Σw·x²
        self.mean_ratio = np.zeros(2)  # its quotient is the constant model's prediction
        self._levels: dict[Term | None, Merging[LevelStats]] = {}  # None: the labels

    def level_stats(self, term: Term | None) -> LevelStats:
        stats = self._levels[term].result()
        self._check_size(term)
        return stats

    def add(self, raw: RawBlock) -> None:
        weight = weights_or_ones(raw.weight, raw.rows)
        self.rows += raw.rows
        self.exposure += raw.exposure
        self.weight += float(weight.sum())
        self.least_weight = min(self.least_weight, float(weight.min()))
        exposed = raw.offset > NO_EXPOSURE / 2 if self._design.exposure else True
        self.largest_offset = np.abs(raw.offset).max(initial=self.largest_offset, where=exposed)
        self.target_size += float(weight @ np.abs(raw.target))
        features, outcome = raw.features, raw.target
        with np.errstate(over="ignore", invalid="ignore"):  # the totals are checked
            self.moments += _dense_moments(raw, weight)
            for term, ragged in features.index_entries.items():
                weighted = weight[ragged.entry_rows()] * ragged.values
                addends = ragged.values != 0, weighted, weighted * ragged.values
                sums = np.array([np.bincount(ragged.indices, values, term.width) for values in addends], np.float64)
                self.sparse_sums[term] = self.sparse_sums.get(term, 0) + sums
            if raw.labels:
                self._add_levels(None, LevelStats.of(raw.labels, raw.weight, NO_VALUES))
                if features.indicators or features.level_entries:
                    outcome = label_outcomes(keys_of(raw.labels.labels))[raw.labels.codes]
            else:
                self.mean_ratio += self._design.family.mean_ratio(raw.target, raw.offset, weight)
        for term, levels in features.indicators.items():
            self._add_levels(term, LevelStats.of(levels, raw.weight, outcome))
        for term, entries in features.level_entries.items():
            self._add_levels(
                term, LevelStats.of(entries.levels, entries.by_entry(raw.weight), entries.by_entry(outcome))
            )

    def _add_levels(self, term: Term | None, stats: LevelStats) -> None:
        self._levels.setdefault(term, Merging(LevelStats.merged, len)).add(stats)
        if term is None:
            self._levels[term].result()
        self._check_size(term)

    def _check_size(self, term: Term | None) -> None:
        known, design = self._levels[term].known, self._design
        if term is None and design.family.is_binary and known > 2:
            labels = sorted(self._levels[term].result().labels[0].to_pylist())
            raise InvalidInput(
                f"Column {design.target!r} has more than two labels ({listing(labels, 5)}). "
                "Loss logistic needs two. Use loss multinomial, or say which rows are positive with data.positive."
            )
        if term is None and known > limits.CLASSES:
            raise InvalidInput(
                f"Column {design.target!r} has over {limits.CLASSES:,} labels, the limit for loss multinomial. "
                "Group the rare ones, or, if it is a quantity, use a loss such as squared."
            )
        if isinstance(term, LevelTerm) and not term.is_hashed and known > limits.LEVELS:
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
        self.target_size += other.target_size
        self.counts += other.counts
        with np.errstate(over="ignore", invalid="ignore"):
            self.moments += other.moments
        self.mean_ratio += other.mean_ratio
        for term, sums in other.sparse_sums.items():
            self.sparse_sums[term] = self.sparse_sums.get(term, 0) + sums
        for key in other._levels:
            self._add_levels(key, other.level_stats(key))
        return self


def label_outcomes(keys: Keys) -> Floats:
    """A number that stands for each label until the labels have been put in order."""
    outcomes: Floats = (keys >> np.uint64(11)).astype(np.float64)
    return outcomes


def _dense_moments(raw: RawBlock, weight: Floats) -> Moments:
    singles, single_slots, doubles, double_slots = raw.features.tiles.arrays
    found = Moments.of_tiles(singles, doubles, weight)
    order = np.argsort(np.concatenate([single_slots, double_slots]))
    return Moments(*(np.concatenate([[0.0], values[order]]) for values in (found.weight, found.mean, found.squares)))
