"""Gathers rows from many blocks into one buffer, row by row, for SGD."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gddist.core.arrays import TILE_ROWS, Floats, Ints, aligned
from gddist.core.jit import inlined, kernel
from gddist.core.simd import SQUARE, load, plus_scaled, prefetch, store, store_transposed
from gddist.design.block import INTERCEPT, Block

_FIELDS = len(Block._fields)
(_SINGLES, _SINGLE_SLOTS, _DOUBLES, _DOUBLE_SLOTS, _CODES, _STARTS, _SLOTS, _VALUES, _TARGET, _WEIGHT, _OFFSET) = range(
    _FIELDS
)
_SINGLE_COUNT, _DOUBLE_COUNT, _CODE_COUNT = range(_FIELDS, _FIELDS + 3)
TARGET, WEIGHT, OFFSET, SQUARED_LENGTH, FACTS = range(5)
_ZEROS, _LENGTHS = -1, -2  # the staging area's spare rows


class Buffer(NamedTuple):
    dense: Floats  # (rows, dense slots and padding)
    facts: Floats  # (rows, FACTS)
    starts: Ints  # the levels and sparse values, as compressed sparse rows
    slots: Ints
    values: Floats
    staged: Floats  # one tile, on its way


def new_buffer(rows: int, entries: int, dense_slots: int) -> Buffer:
    width = -(-dense_slots // SQUARE) * SQUARE
    staged, dense = aligned((width + 2, TILE_ROWS), np.float64), aligned((rows + TILE_ROWS, width), np.float64)
    staged[:] = 0
    sparse = np.zeros(rows + 1, np.int64), np.empty(entries, np.uint32), np.empty(entries)
    return Buffer(dense, np.empty((rows, FACTS)), *sparse, staged)


def addresses(block: Block) -> list[int]:
    """A row of the table that lets one kernel call reach any number of blocks. It is valid while the block lives."""
    counts = [len(block.single_slots), len(block.double_slots), block.codes.shape[1]]
    return [part.ctypes.data if part.size else 0 for part in block] + counts


def _as_pointer(typing: Any, address: Any, element: Any) -> Any:
    pointer = types.CPointer(element.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address, element), generate


_at: Callable[..., Any] = intrinsic(_as_pointer)


@inlined
def _stage(
    x: Any, slots: Any, columns: int, tile: int, ahead: Any, centres: Floats, factors: Floats, staged: Floats
) -> None:
    for j in range(columns):
        prefetch(ahead, j)
        slot = slots[j]
        store(
            staged,
            slot,
            plus_scaled(
                load(staged, len(staged) + _ZEROS, 0.0), load(x, tile * columns + j, centres[slot]), factors[slot]
            ),
        )


@kernel
def gather_rows(table: Ints, runs: Ints, centres: Floats, factors: Floats, buffer: Buffer) -> None:
    """Each run is (block, first row, rows), within one tile. Features are centred, then multiplied by `factors`."""
    dense, facts, starts, slots, values, staged = buffer
    row = entry = 0
    width, lengths = dense.shape[1], staged[_LENGTHS]
    staged[INTERCEPT] = factors[INTERCEPT]
    for run in range(len(runs)):
        block, first, count = table[runs[run, 0]], runs[run, 1], runs[run, 2]
        tile, skipped, following = first // TILE_ROWS, first % TILE_ROWS, runs[min(run + 1, len(runs) - 1)]
        later, later_row = table[following[0]], following[1] // TILE_ROWS * TILE_ROWS
        prefetch(_at(later[_TARGET] + 8 * later_row, types.float64), 0)
        ahead = _at(later[_SINGLES] + 4 * later_row * later[_SINGLE_COUNT], types.float32)
        x, own_slots = _at(block[_SINGLES], types.float32), _at(block[_SINGLE_SLOTS], types.uint32)
        _stage(x, own_slots, block[_SINGLE_COUNT], tile, ahead, centres, factors, staged)
        doubles_ahead = _at(later[_DOUBLES] + 8 * later_row * later[_DOUBLE_COUNT], types.float64)
        doubles, own_slots = _at(block[_DOUBLES], types.float64), _at(block[_DOUBLE_SLOTS], types.uint32)
        _stage(doubles, own_slots, block[_DOUBLE_COUNT], tile, doubles_ahead, centres, factors, staged)
        for j in range(len(centres) if skipped else 0):  # a round that starts inside a tile
            for i in range(count):
                staged[j, i] = staged[j, i + skipped]
        lengths[:] = 0.0
        for j in range(len(centres)):
            for i in range(TILE_ROWS):
                lengths[i] += staged[j, i] ** 2
        for column in range(0, width, SQUARE):
            store_transposed(dense, row, column, staged)
        codes, bounds = _at(block[_CODES], types.uint32), _at(block[_STARTS], types.int64)
        for i in range(first, first + count):
            for j in range(block[_CODE_COUNT]):
                slots[entry] = codes[i * block[_CODE_COUNT] + j]
                values[entry] = factors[slots[entry]]
                entry += 1
            if block[_STARTS]:
                for n in range(bounds[i], bounds[i + 1]):
                    slots[entry] = _at(block[_SLOTS], types.uint32)[n]
                    values[entry] = _at(block[_VALUES], types.float64)[n] * factors[slots[entry]]
                    entry += 1
            starts[row + 1], length = entry, lengths[i - first]
            for n in range(starts[row], entry):
                length += values[n] ** 2
            facts[row, TARGET] = _at(block[_TARGET], types.float64)[i]
            facts[row, WEIGHT] = _at(block[_WEIGHT], types.float64)[i] if block[_WEIGHT] else 1.0
            facts[row, OFFSET] = _at(block[_OFFSET], types.float64)[i] if block[_OFFSET] else 0.0
            facts[row, SQUARED_LENGTH] = length
            row += 1
