"""Loops over rows' levels, for the Hessian of large categories."""

import numpy as np

from gddist.core.arrays import Floats, Ints
from gddist.core.jit import inlined, kernel

PAIR_BASE = 2.0**24  # above any slot, so that first · PAIR_BASE + second is exact in a float64
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def count_matches(codes: Ints, last_rows: Ints, first_row: int, matches: Floats) -> None:
    """For each row and the last earlier one with its level of category a: matches[a, b] += whether they share b's.

    `last_rows` are by slot, and count from 1 over all calls; this call's rows start at `first_row`.
    """
    for i in range(len(codes)):
        for a in range(codes.shape[1]):
            earlier = last_rows[codes[i, a]] - first_row
            last_rows[codes[i, a]] = first_row + i
            if earlier >= 0:
                for b in range(codes.shape[1]):
                    matches[a, b] += codes[earlier, b] == codes[i, b]


@kernel
def add_by_level(codes: Ints, columns: Ints, shifts: Ints, values: Floats, sums: Floats) -> None:
    """Adds each row's `values` to the row of `sums` for its level of each category in `columns`."""
    for n in range(len(columns)):
        column, shift = columns[n], shifts[n]
        for i in range(len(codes)):
            row = np.uint64(codes[i, column] + shift)
            for j in range(values.shape[1]):
                sums[row, j] += values[i, j]


@inlined
def _place(table: Floats, key: float) -> int:
    """The key's row in a hash table whose length is a power of 2, or the empty row where it belongs."""
    mask = len(table) - 1
    place = np.int64((np.uint64(key) * _GOLDEN) >> np.uint64(33)) & mask
    while table[place, 0] != key and table[place, 0] != 0:
        place = (place + 1) & mask
    return int(place)


@kernel
def add_by_key(keys: Floats, values: Floats, table: Floats) -> int:
    """Adds `values` (sums, keys) to a hash table whose rows are a key and its sums. Returns how many keys are new."""
    new = 0
    for i in range(len(keys)):
        place = _place(table, keys[i])
        new += table[place, 0] == 0
        table[place, 0] = keys[i]
        for c in range(len(values)):
            table[place, c + 1] += values[c, i]
    return new
