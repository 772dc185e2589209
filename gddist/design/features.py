"""A batch's feature columns, decoded and checked."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from gddist.core.arrays import Floats, Mask, Reals
from gddist.core.errors import InvalidInput
from gddist.design.design import Design, Factor, Term
from gddist.design.levels import Levels
from gddist.sources.batch import Batch
from gddist.sources.numbers import Ragged, Vectors, doubles, in_one_piece
from gddist.sources.tiles import Columns, Tiles, columns_of

_INFINITE = "Infinite values can't be used: replace them with null, or leave those rows out with data.filter."


def column_of(batch: Batch, name: str) -> pa.Array:
    return in_one_piece(batch.table[name])


def refuse_any(batch: Batch, bad: Mask, name: str, mend: str, values: Reals | None = None) -> None:
    if not bad.any():
        return
    row = int(bad.argmax())
    if values is not None:
        shown = values[row]
    elif name in batch.table.column_names:
        shown = value if (value := batch.table[name][row]).is_valid else "null"
    else:
        shown = "null or NaN"  # tiles don't tell them apart
    raise InvalidInput(f"Column {name!r} is {shown!s:.80} in {batch.place(row)}. {mend}")


def finite_or_missing(batch: Batch, name: str, values: Reals) -> Mask:
    """Refuses infinite values, and returns where values are missing."""
    refuse_any(batch, np.isinf(values), name, _INFINITE, values)
    return np.isnan(values)


class Features:
    def __init__(self, batch: Batch, design: Design) -> None:
        self._batch, self._design = batch, design
        self._factors: dict[Factor, Levels] = {}
        self._dense: list[Columns] = []
        self.levels: dict[Term, Levels] = {}
        self.multipliers: dict[Term, Floats] = {}  # the number in a number-by-category term
        self.sparse: dict[Term, Ragged] = {}
        self.missing: dict[tuple[str, str], Mask] = {}  # by the kind of notice it earns, and column
        self.has_gaps = False  # in its dense columns
        for term in design.other_terms:
            add: Callable[[Term], None] = self._add_vector if term.vector else self._add_product
            add(term)
        if not batch.tiles:
            self._dense += columns_of(batch.table.select(list(design.plain_numbers)), design.plain_numbers, {})
        self.tiles = batch.tiles or Tiles.of(len(batch.row_ids), self._dense)
        self._dense.clear()
        self._check_plain_numbers()

    def _note(self, kind: str, column: str, missing: Mask) -> bool:
        if found := bool(missing.any()):
            self.missing[kind, column] = missing
        return found

    def _check_plain_numbers(self) -> None:
        doubtful = set(self.tiles.doubtful_slots())
        for name, slot in self._design.plain_numbers.items() if doubtful else ():
            if slot in doubtful:
                missing = finite_or_missing(self._batch, name, self.tiles.column(slot))
                self.has_gaps |= self._note("imputed", name, missing)

    def _add_product(self, term: Term) -> None:
        product = np.prod([self._filled(name) for name in term.numbers], axis=0)
        if not term.factors:
            self._dense.append(Columns(np.array([self._design.dense_spans[term].start]), product[None]))
            return
        first, *second = map(self._factor, term.factors)
        self.levels[term] = first.crossed(*second) if second else first
        if term.numbers:
            self.multipliers[term] = product

    def _filled(self, name: str) -> Floats:
        values = doubles(column_of(self._batch, name))
        if self._note("imputed", name, missing := finite_or_missing(self._batch, name, values)):
            values[missing] = self._design.fills[name]
        return values

    def _factor(self, factor: Factor) -> Levels:
        if factor not in self._factors:
            column = column_of(self._batch, factor.column)
            if factor.edges is not None:
                finite_or_missing(self._batch, factor.column, values := doubles(column))
                levels = Levels.binned(values, factor.edges, column.type)
            else:
                levels = levels_of(self._batch, factor.column)
            if levels.labels[0].null_count:
                self._note("null_level", factor.column, np.asarray(levels.labels[0].is_null())[levels.codes])
            self._factors[factor] = levels.hashed(factor.buckets) if factor.buckets else levels
        return self._factors[factor]

    def _add_vector(self, term: Term) -> None:
        batch, name = self._batch, term.name
        vectors = Vectors.of(column_of(batch, name))
        mend = f"Every vector in it should have {term.width:,} values. Pad it, or set it to null."
        refuse_any(batch, (vectors.widths != term.width) & ~vectors.null, name, mend)

        def rows_with(entries: Mask) -> Mask:
            rows = np.zeros(len(vectors.null), bool)
            rows[np.searchsorted(vectors.starts, np.flatnonzero(entries), side="right") - 1] = True
            return rows

        missing = vectors.null
        if not np.isfinite(vectors.values).all():
            refuse_any(batch, rows_with(np.isinf(vectors.values)), name, _INFINITE)
            missing = missing | rows_with(np.isnan(vectors.values))
        if len(vectors.indices) != np.diff(vectors.starts)[vectors.listed].sum():
            raise InvalidInput(
                f"Column {name!r} has a vector whose indices and values differ in number, from {batch.place(0)} on."
            )
        if len(vectors.indices) and not 0 <= vectors.indices.min() <= vectors.indices.max() < term.width:
            indices = vectors.ragged().indices
            refuse_any(batch, rows_with((indices < 0) | (indices >= term.width)), name, "An index lies outside it.")
        gapped = self._note("imputed" if term.dense else "zero_filled", name, missing)
        if term.dense:
            slots = np.r_[self._design.dense_spans[term]]
            self._dense.append(Columns(slots, vectors.matrix(term.width)))
            self.has_gaps |= gapped
        else:
            ragged = vectors.ragged()
            self.sparse[term] = Ragged(ragged.starts, ragged.indices, np.nan_to_num(ragged.values))


def levels_of(batch: Batch, name: str) -> Levels:
    try:
        return Levels.of(column_of(batch, name))
    except pa.ArrowInvalid:
        raise InvalidInput(
            f"Column {name!r} holds bytes that aren't UTF-8 text. Write it as text, such as hex."
        ) from None
