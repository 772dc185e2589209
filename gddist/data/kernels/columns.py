"""Loops over decoded columns."""

import numpy as np

from gddist.arrays import Floats, Ints, Keys, Reals
from gddist.data.block import TILE_ROWS
from gddist.jit import inlined, kernel

_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


@kernel
def hash_texts(starts: Ints, utf8: Ints, keys: Keys) -> None:
    """64-bit FNV-1a. Stored models depend on these values."""
    for n in range(len(keys)):
        key = _FNV_START
        for byte in utf8[starts[n] : starts[n + 1]]:
            key = (key ^ byte) * _FNV_PRIME
        keys[n] = key


@inlined
def _add_moments(tiles: Reals, rows: int, weight: Floats, sums: Floats) -> None:
    """Per column, over its values that aren't NaN: Σw, Σw·d, Σw·d² and the origin that d is measured from.

    The origin is one of the column's own values, so that d is exactly 0 throughout a constant column.
    """
    for tile in range(len(tiles)):
        first = tile * TILE_ROWS
        count, weights = min(TILE_ROWS, rows - first), weight[first:]
        for j in range(tiles.shape[1]):
            x = tiles[tile, j]
            if sums[j, 0] == 0:
                for i in range(count):
                    if x[i] == x[i]:
                        sums[j, 3] = x[i]
                        break
            total, linear, square, origin = 0.0, 0.0, 0.0, sums[j, 3]
            for i in range(count):
                present = x[i] == x[i]
                w, d = weights[i] if present else 0.0, x[i] - origin if present else 0.0
                total, linear, square = total + w, linear + w * d, square + w * d * d
            sums[j, 0] += total
            sums[j, 1] += linear
            sums[j, 2] += square


@kernel
def add_moments(singles: Reals, doubles: Reals, weight: Floats, sums: Floats) -> None:
    """`sums` has a row for each single column, then one for each double column."""
    _add_moments(singles, len(weight), weight, sums)
    _add_moments(doubles, len(weight), weight, sums[singles.shape[1] :])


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
def tally_levels(codes: Ints, weight: Floats, target: Floats, tallies: Floats) -> None:
    """Each level's row of `tallies` is its count, weight, and least and greatest target."""
    for i in range(len(codes)):
        tally = tallies[codes[i]]
        tally[0] += 1.0
        tally[1] += weight[i] if len(weight) else 1.0
        tally[2], tally[3] = min(tally[2], target[i]), max(tally[3], target[i])
