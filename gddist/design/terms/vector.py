"""What dense and sparse vector terms have in common: a column of lists or Spark vectors, all of one length."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gddist.core.arrays import Ints, Mask
from gddist.core.errors import InvalidInput
from gddist.design.batch_columns import INFINITE, column_of, refuse_any
from gddist.design.terms.term import Input, Term
from gddist.sources.batch import Batch
from gddist.sources.numbers import Vectors
from gddist.sources.text import TEXT, joined
from gddist.sources.types import VECTORS, Kind


@dataclass(frozen=True)
class Vector(Term):
    column: str
    length: int

    part_noun = "element"

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (Input(self.column, (*VECTORS, Kind.EMPTY), "the model needs a vector there"),)

    @property
    def width(self) -> int:
        return self.length

    def coefficient_names(self, levels: Sequence[pa.Array], places: Ints | None) -> pa.Array:
        indices = pa.array(np.arange(self.length) if places is None else places)
        return joined(f"{self.column}[", indices.cast(TEXT), "]")

    def _read(self, batch: Batch) -> tuple[Vectors, Mask]:
        """The checked vectors, and the rows that lack some or all of their values."""
        name, vectors = self.column, Vectors.of(column_of(batch, self.column))
        mend = f"Every vector in it should have {self.length:,} values. Pad it, or set it to null."
        refuse_any(batch, (vectors.widths != self.length) & ~vectors.null, name, mend)

        def rows_with(entries: Mask) -> Mask:
            rows = np.zeros(len(vectors.null), bool)
            rows[np.searchsorted(vectors.starts, np.flatnonzero(entries), side="right") - 1] = True
            return rows

        missing = vectors.null
        if not np.isfinite(vectors.values).all():
            refuse_any(batch, rows_with(np.isinf(vectors.values)), name, INFINITE)
            missing = missing | rows_with(np.isnan(vectors.values))
        if len(vectors.indices) != np.diff(vectors.starts)[vectors.listed].sum():
            raise InvalidInput(
                f"Column {name!r} has a vector whose indices and values differ in number, from {batch.place(0)} on."
            )
        if len(vectors.indices) and not 0 <= vectors.indices.min() <= vectors.indices.max() < self.length:
            indices = vectors.ragged().indices
            refuse_any(batch, rows_with((indices < 0) | (indices >= self.length)), name, "An index lies outside it.")
        return vectors, missing
