"""Loops over decoded columns."""

import numpy as np

from gddist.core.arrays import TILE_ROWS, Floats, Ints, Keys, Reals
from gddist.core.jit import for_each_float, inlined, kernel
from gddist.core.simd import add_powers, load, prefetch

_TILES_AHEAD, _COLUMNS_AHEAD = 4, 32
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


@kernel
def hash_texts(starts: Ints, utf8: Ints, keys: Keys) -> None:
    """64-bit FNV-1a. Stored models depend on these values."""
    for n in range(len(keys)):
        key = _FNV_START
        for byte in utf8[starts[n] : starts[n + 1]]:
            key = (key ^ byte) * _FNV_PRIME
        keys[n] = key


@for_each_float
def copy_columns(
    values: Reals, row_starts: Ints, column_step: int, rows: int, places: Ints, tiles: Reals, totals: Reals
) -> None:
    """Row i of column j is values[row_starts[i] + j · column_step]. With no `row_starts`, the rows are consecutive.

    It goes to the tiles' column places[j]. That column's total stays finite only if all its values are.
    """
    for tile in range(len(tiles)):
        first = tile * TILE_ROWS
        count, starts = min(TILE_ROWS, rows - first), row_starts[first:]
        for j in range(len(places)):
            into, total = tiles[tile, places[j]], totals[places[j]]
            prefetch(tiles[tile], places[j] + _TILES_AHEAD * tiles.shape[1])
            if len(row_starts):
                column = values[j * column_step :]
                for i in range(count):
                    into[i] = value = column[np.uint64(starts[i])]
                    total += value
            else:
                column = values[j * column_step + first :]
                for i in range(count):
                    into[i] = value = column[i]
                    total += value
            totals[places[j]] = total


@for_each_float
def add_moments(tiles: Reals, rows: int, weight: Floats, origins: Floats, sums: Floats) -> None:
    """`sums` (3, columns, PARTIAL_SUMS) gets Σw, Σw·d and Σw·d², over the values that aren't NaN.

    d is measured from one of the column's own values, put in `origins`, so it is exactly 0 in a constant column.
    `weight` is (tiles, TILE_ROWS), and 0 in the padding.
    """
    for j in range(tiles.shape[1]):
        for row in range(rows):
            value = tiles[row // TILE_ROWS, j, row % TILE_ROWS]
            if value == value:
                origins[j] = value
                break
    for tile in range(len(tiles)):
        x = tiles[tile]
        for j in range(len(x)):
            prefetch(x, j + _COLUMNS_AHEAD)
            add_powers(sums[0], sums[1], sums[2], j, load(x, j, origins[j]), load(weight, tile, 0.0))


@inlined
def _fill_gaps(tiles: Reals, slots: Ints, means: Floats) -> None:
    for tile in range(len(tiles)):
        for j in range(len(slots)):
            x, mean = tiles[tile, j], means[slots[j]]
            for i in range(TILE_ROWS):
                x[i] = x[i] if x[i] == x[i] else mean


@kernel
def fill_gaps(singles: Reals, single_slots: Ints, doubles: Reals, double_slots: Ints, means: Floats) -> None:
    _fill_gaps(singles, single_slots, means)
    _fill_gaps(doubles, double_slots, means)


@kernel
def add_level_stats(codes: Ints, weight: Floats, target: Floats, stats: Floats) -> None:
    """Each level's row of `stats` is its count, weight, and least and greatest target."""
    for i in range(len(codes)):
        level = stats[codes[i]]
        level[0] += 1.0
        level[1] += weight[i] if len(weight) else 1.0
        if len(target):
            level[2], level[3] = min(level[2], target[i]), max(level[3], target[i])
