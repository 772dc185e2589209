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
