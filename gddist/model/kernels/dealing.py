"""Gathers rows from many blocks into one buffer, row by row, for SGD."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from gddist.arrays import Floats, Ints
from gddist.data.block import INTERCEPT, TILE_ROWS, Block
from gddist.jit import inlined, kernel

_FIELDS = len(Block._fields)
(_SINGLES, _SINGLE_SLOTS, _DOUBLES, _DOUBLE_SLOTS, _CODES, _STARTS, _SLOTS, _VALUES, _TARGET, _WEIGHT, _OFFSET) = range(
    _FIELDS
)
_SINGLE_COUNT, _DOUBLE_COUNT, _CODE_COUNT = range(_FIELDS, _FIELDS + 3)
TARGET, WEIGHT, OFFSET, SQUARED_LENGTH, FACTS = range(5)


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
def _copy_dense(x: Any, slots: Any, columns: int, first: int, centres: Floats, factors: Floats, dense: Floats) -> None:
    start = first // TILE_ROWS * columns * TILE_ROWS + first % TILE_ROWS
    for j in range(columns):
        slot = slots[j]
        centre, factor = centres[slot], factors[slot]
        for i in range(len(dense)):
            dense[i, slot] = (x[start + j * TILE_ROWS + i] - centre) * factor


@kernel
def gather_rows(
    table: Ints, runs: Ints, centres: Floats, factors: Floats,
    dense: Floats, facts: Floats, starts: Ints, slots: Ints, values: Floats,
) -> None:  # fmt: skip
    """Each run is (block, first row, rows), within one tile. Features are centred, then multiplied by `factors`."""
    row = entry = 0
    for run in range(len(runs)):
        block, first, count = table[runs[run, 0]], runs[run, 1], runs[run, 2]
        part = dense[row : row + count]
        singles, doubles = _at(block[_SINGLES], types.float32), _at(block[_DOUBLES], types.float64)
        _copy_dense(
            singles, _at(block[_SINGLE_SLOTS], types.uint32), block[_SINGLE_COUNT], first, centres, factors, part
        )
        _copy_dense(
            doubles, _at(block[_DOUBLE_SLOTS], types.uint32), block[_DOUBLE_COUNT], first, centres, factors, part
        )
        codes, bounds = _at(block[_CODES], types.uint32), _at(block[_STARTS], types.int64)
        for i in range(first, first + count):
            dense[row, INTERCEPT] = factors[INTERCEPT]
            for j in range(block[_CODE_COUNT]):
                slots[entry] = codes[i * block[_CODE_COUNT] + j]
                values[entry] = factors[slots[entry]]
                entry += 1
            if block[_STARTS]:
                for n in range(bounds[i], bounds[i + 1]):
                    slots[entry] = _at(block[_SLOTS], types.uint32)[n]
                    values[entry] = _at(block[_VALUES], types.float64)[n] * factors[slots[entry]]
                    entry += 1
            starts[row + 1], length = entry, 0.0
            for n in range(starts[row], entry):
                length += values[n] ** 2
            for j in range(dense.shape[1]):
                length += dense[row, j] ** 2
            facts[row, TARGET] = _at(block[_TARGET], types.float64)[i]
            facts[row, WEIGHT] = _at(block[_WEIGHT], types.float64)[i] if block[_WEIGHT] else 1.0
            facts[row, OFFSET] = _at(block[_OFFSET], types.float64)[i] if block[_OFFSET] else 0.0
            facts[row, SQUARED_LENGTH] = length
            row += 1
