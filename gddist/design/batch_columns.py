"""Reads a batch's columns for the terms, and refuses values that no model can use."""

from collections.abc import Hashable

import numpy as np
import pyarrow as pa

from gddist.core.arrays import Floats, Mask, Reals
from gddist.core.errors import InvalidInput
from gddist.design.levels import Levels
from gddist.sources.batch import Batch
from gddist.sources.numbers import doubles, in_one_piece

INFINITE = "Infinite values can't be used: replace them with null, or leave those rows out with data.filter."


class BatchColumns:
    """A batch that terms are decoding, and the missing values that they have met in it."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.missing: dict[tuple[str, str], Mask] = {}  # by the kind of notice it earns, and column
        self.has_gaps = False  # whether any dense value is NaN
        self.factor_levels: dict[Hashable, Levels] = {}

    def note_missing(self, kind: str, column: str, missing: Mask) -> None:
        if missing.any():
            self.missing[kind, column] = missing

    def note_gaps(self, column: str, missing: Mask) -> None:
        """Notes dense values that are left as NaN until the training means are known."""
        self.note_missing("imputed", column, missing)
        self.has_gaps |= bool(missing.any())

    def filled(self, name: str, fill: float) -> Floats:
        values = doubles(column_of(self.batch, name))
        missing = finite_or_missing(self.batch, name, values)
        self.note_missing("imputed", name, missing)
        values[missing] = fill
        return values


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
    refuse_any(batch, np.isinf(values), name, INFINITE, values)
    return np.isnan(values)


def levels_of(batch: Batch, name: str) -> Levels:
    try:
        return Levels.of(column_of(batch, name))
    except pa.ArrowInvalid:
        raise InvalidInput(
            f"Column {name!r} holds bytes that aren't UTF-8 text. Write it as text, such as hex."
        ) from None
