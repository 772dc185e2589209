"""Arrow columns as floats, with NaN for a missing value."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.core.arrays import Floats, Ints, Mask, Reals, ragged_take
from gddist.sources.types import TICKS_PER_SECOND, plain

_FLOAT32_INTEGERS = 2**24
_SECONDS_PER_DAY = 86_400
_SPARK_SPARSE = 0


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def float_type(type_: pa.DataType, has_nulls: bool, bounds: Callable[[], Iterable[float]]) -> pa.DataType:
    """float32 if that loses nothing, else float64."""
    if pa.types.is_temporal(type_) or (has_nulls and not pa.types.is_floating(type_)):
        narrow = False  # the mean that fills an integer's gaps is no integer
    elif pa.types.is_integer(type_) and type_.bit_width > 16:
        narrow = all(abs(bound) <= _FLOAT32_INTEGERS for bound in bounds())
    else:
        narrow = not (pa.types.is_float64(type_) or pa.types.is_decimal(type_))
    return pa.float32() if narrow else pa.float64()


def as_float(column: pa.Array, wanted: pa.DataType | None = None) -> pa.Array:
    """Casts to the `wanted` float type, or else the one that its values need. Times count days since 1970."""
    type_ = plain(column.type)
    column = column if column.type == type_ else column.cast(type_)
    if pa.types.is_temporal(type_):
        if pa.types.is_date(type_):
            column = column.cast(type_ := pa.timestamp("ms"))
        ticks = column.view(pa.int32() if type_.bit_width == 32 else pa.int64())
        return pc.divide(ticks.cast(pa.float64(), safe=False), float(_SECONDS_PER_DAY * TICKS_PER_SECOND[type_.unit]))
    if wanted:  # a footer promised that the values fit, which the cast checks
        return column.cast(wanted, safe=wanted == pa.float32())
    found = float_type(type_, column.null_count > 0, lambda: (b.as_py() or 0 for b in pc.min_max(column).values()))
    return column.cast(found, safe=False)


def numbers(column: pa.Array) -> Reals:
    values: Reals = as_float(column).to_numpy(zero_copy_only=False)
    return values


def doubles(column: pa.Array) -> Floats:
    return numbers(column).astype(np.float64)


@dataclass(frozen=True)
class Ragged:
    """Compressed sparse rows."""

    starts: Ints
    indices: Ints
    values: Reals

    def take(self, rows: Ints) -> "Ragged":
        starts, entries = ragged_take(self.starts, rows)
        return Ragged(starts, self.indices[entries], self.values[entries])

    def entry_rows(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


@dataclass(frozen=True)
class Vectors:
    """A column of lists or Spark vectors."""

    widths: Ints  # 0 where null
    null: Mask
    starts: Ints
    values: Reals
    listed: Mask  # the rows that list their indices; the others give every value in order
    indices: Ints  # those rows' indices, end to end
    are_integers: bool

    @classmethod
    def of(cls, column: pa.Array) -> "Vectors":
        column = column.cast(plain(column.type))
        if pa.types.is_null(column.type):
            column = column.cast(pa.list_(pa.float32()))
        fields = dict(zip(column.type.names, column.flatten(), strict=True)) if pa.types.is_struct(column.type) else {}
        lists = fields.get("values", column)
        widths = lengths = np.asarray(lists.value_lengths().fill_null(0))
        listed, indices = np.zeros(len(column), bool), np.empty(0, np.int32)
        if fields:
            listed = np.asarray(pc.equal(fields["type"], _SPARK_SPARSE).fill_null(False))
            widths = np.where(listed, np.asarray(fields["size"].cast(pa.int64()).fill_null(0)), lengths)
            indices = np.asarray(fields["indices"].filter(listed).flatten().cast(pa.int32()))
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        are_integers = not pa.types.is_floating(lists.type.value_type)
        return cls(widths, np.asarray(lists.is_null()), starts, numbers(lists.flatten()), listed, indices, are_integers)

    def ragged(self) -> Ragged:
        if self.listed.all():
            return Ragged(self.starts, self.indices, self.values)
        lengths = np.diff(self.starts)
        indices = np.arange(len(self.values)) - np.repeat(self.starts[:-1], lengths)
        indices[np.repeat(self.listed, lengths)] = self.indices
        return Ragged(self.starts, indices, self.values)

    def matrix(self, width: int) -> Reals:
        """The values as (width, rows), with NaN for a null vector."""
        if not self.listed.any() and not self.null.any():
            return self.values.reshape(-1, width).T
        dtype = np.float64 if self.null.any() and self.are_integers else self.values.dtype  # a mean will fill them
        ragged, matrix = self.ragged(), np.zeros((len(self.null), width), dtype)
        matrix[ragged.entry_rows(), ragged.indices] = ragged.values
        matrix[self.null] = np.nan
        return matrix.T
