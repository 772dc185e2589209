"""Dense columns cut into tiles, as a block holds them. They can be filled a few columns at a time."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gddist.core.arrays import TILE_ROWS, Ints, Reals, aligned
from gddist.sources.kernels.columns import copy_columns
from gddist.sources.numbers import as_float, in_one_piece

FLOAT_TYPES: dict[pa.DataType, np.dtype] = {pa.float32(): np.dtype(np.float32), pa.float64(): np.dtype(np.float64)}
_FILLED_ROWS = 10_000  # from here on, filling nulls first is quicker than leaving them to the tensor
_CONSECUTIVE: Ints = np.empty(0, np.int64)


class Columns(NamedTuple):
    slots: Ints
    matrix: Reals  # (columns, rows), stored either way round


def columns_of(table: pa.Table, slots: Mapping[str, int], wanted: Mapping[str, pa.DataType]) -> Iterator[Columns]:
    """The table's columns as floats, of the `wanted` type where there is one, with NaN for null."""
    names = table.column_names
    if any(type_ not in FLOAT_TYPES for type_ in table.schema.types):
        table = pa.table([as_float(in_one_piece(table[name]), wanted.get(name)) for name in names], names)
    types = table.schema.types
    for float_type in FLOAT_TYPES:
        if chosen := [n for n, type_ in enumerate(types) if type_ == float_type]:
            (records,) = table.select(chosen).combine_chunks().to_batches()
            yield Columns(np.array([slots[names[n]] for n in chosen]), _matrix(records))


def _matrix(records: pa.RecordBatch) -> Reals:
    if records.num_rows >= _FILLED_ROWS and any(column.null_count for column in records):
        records = pa.record_batch([column.fill_null(np.nan) for column in records], records.schema)
    if records.num_columns == 1:  # it needs no copy
        return np.asarray(records[0])[None]
    return np.asarray(records.to_tensor(null_to_nan=True, row_major=False).to_numpy().T)


def _tile_count(rows: int) -> int:
    return -(-rows // TILE_ROWS)


class _Stack:
    """The columns of one type."""

    def __init__(self, rows: int, slots: Ints, dtype: np.dtype, memory: Reals | None = None) -> None:
        self.rows, self.slots = rows, slots
        self.tiles: Reals = aligned((_tile_count(rows), len(slots), TILE_ROWS), dtype) if memory is None else memory
        self.tiles[rows // TILE_ROWS :] = 0
        self.totals = np.zeros(len(slots), dtype)

    def copy(self, values: Reals, row_starts: Ints, column_step: int, places: Ints) -> None:
        if len(places) and self.rows:
            values = values.view()
            values.flags.writeable = False  # one signature, whoever owns the memory
            copy_columns(values, row_starts, column_step, self.rows, places, self.tiles, self.totals)

    def take_each(self, parts: Sequence[Ints]) -> list["_Stack"]:
        """They share one piece of memory, since the system hands out a large one much faster than many small."""
        count, dtype = len(self.slots), self.tiles.dtype
        ends = np.cumsum([_tile_count(len(rows)) for rows in parts])
        memory = np.split(aligned((int(ends[-1]), count, TILE_ROWS), dtype), ends[:-1])
        taken = [_Stack(len(rows), self.slots, dtype, own) for rows, own in zip(parts, memory, strict=True)]
        if not count:
            return taken
        for rows, into in zip(parts, taken, strict=True):
            into.copy(self.tiles.ravel(), rows + (rows & -TILE_ROWS) * (count - 1), TILE_ROWS, np.arange(count))
        return taken


class Tiles:
    def __init__(self, rows: int, slots: Mapping[np.dtype, Ints]) -> None:
        """`slots` are in rising order."""
        self._stacks = {dtype: _Stack(rows, slots[dtype], dtype) for dtype in FLOAT_TYPES.values()}

    @classmethod
    def of(cls, rows: int, parts: Sequence[Columns]) -> "Tiles":
        tiles = cls(rows, slots_by_type({slot: part.matrix.dtype for part in parts for slot in part.slots.tolist()}))
        for part in parts:
            tiles.put(part, 0)
        return tiles

    @property
    def arrays(self) -> tuple[Reals, Ints, Reals, Ints]:
        """The first fields of a block."""
        singles, doubles = self._stacks.values()
        return singles.tiles, singles.slots, doubles.tiles, doubles.slots

    def put(self, columns: Columns, rows: int | Ints) -> None:
        """Fills those columns from the matrix's `rows`: a list, or the first of a run."""
        matrix, stack = columns.matrix, self._stacks[columns.matrix.dtype]
        places, values = np.searchsorted(stack.slots, columns.slots), matrix.ravel("A")
        if np.isfortran(matrix):
            listed = np.arange(rows, rows + stack.rows) if isinstance(rows, int) else rows
            stack.copy(values, listed * len(matrix), 1, places)
        elif isinstance(rows, int):
            stack.copy(values[rows:], _CONSECUTIVE, matrix.shape[1], places)
        else:
            stack.copy(values, rows, matrix.shape[1], places)

    def take_each(self, parts: Sequence[Ints]) -> list["Tiles"]:
        """The tiles of each list of rows."""
        taken = [copy.copy(self) for _ in parts]
        by_type = [stack.take_each(parts) for stack in self._stacks.values()]
        for tiles, *stacks in zip(taken, *by_type, strict=True):
            tiles._stacks = dict(zip(self._stacks, stacks, strict=True))
        return taken

    def doubtful_slots(self) -> list[int]:
        """Every other column is finite throughout."""
        return sorted(int(slot) for stack in self._stacks.values() for slot in stack.slots[~np.isfinite(stack.totals)])

    def column(self, slot: int) -> Reals:
        (stack,) = (stack for stack in self._stacks.values() if slot in stack.slots)
        values: Reals = stack.tiles[:, np.searchsorted(stack.slots, slot)].ravel()[: stack.rows]
        return values


def slots_by_type(types: Mapping[int, np.dtype]) -> dict[np.dtype, Ints]:
    return {
        dtype: np.array(sorted(slot for slot, own in types.items() if own == dtype), np.uint32)
        for dtype in FLOAT_TYPES.values()
    }
