"""A vector column that is mostly zeros, and is kept sparse. A missing value is 0."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gddist.design.batch_columns import BatchColumns
from gddist.design.terms.learned import SlotStatistics, TrainingSums, too_large_to_square
from gddist.design.terms.term import SparseTerm
from gddist.design.terms.vector import Vector
from gddist.sources.numbers import Ragged

_LOST_TO_ROUNDING = 1e-13


@dataclass(frozen=True)
class SparseVector(Vector, SparseTerm):
    typical_entries: int

    kind = "sparse_vector"
    keeps_its_scale = True  # standardising would let the rarest entries go all but unpenalised

    @property
    def entries_per_row(self) -> int:
        return self.typical_entries

    def roles(self) -> dict[str, str]:
        return {self.column: f"sparse vector of {self.length:,}"}

    def decode(self, columns: BatchColumns) -> Ragged:
        vectors, missing = self._read(columns.batch)
        columns.note_missing("zero_filled", self.column, missing)
        ragged = vectors.ragged()
        return Ragged(ragged.starts, ragged.indices, np.nan_to_num(ragged.values))

    def statistics(self, sums: TrainingSums) -> SlotStatistics:
        rows, totals, squares = sums.entries[self]
        if not np.isfinite(squares).all():
            raise too_large_to_square(self.column)
        means, mean_squares = totals / sums.weight, squares / sums.weight
        variances = mean_squares - means**2
        variances[variances <= _LOST_TO_ROUNDING * mean_squares] = 0
        return SlotStatistics.of_numbers(rows, means, variances, mean_squares)

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "length": self.length, "entries_per_row": self.typical_entries}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["column"], int(saved["length"]), int(saved["entries_per_row"]))
