"""A hash table with linear probing, for keys whose bits are already well mixed.

`table` holds positions in an array of keys, or EMPTY. Its length is a power of two, and more than that array's.
"""

import numpy as np

from gddist.core.arrays import Ints, Keys
from gddist.core.jit import inlined, kernel

EMPTY = -1


@inlined
def _cell(table: Ints, known: Keys, key: np.uint64) -> np.int64:
    """Where the key is in the table, or else where it belongs."""
    mask = len(table) - 1
    cell = np.int64(key & np.uint64(mask))
    while table[cell] != EMPTY and known[table[cell]] != key:
        cell = (cell + 1) & mask
    return cell


@kernel
def insert_keys(table: Ints, keys: Keys, firsts: Ints) -> None:
    """Fills an empty table, and notes the position at which each key first comes."""
    for n in range(len(keys)):
        cell = _cell(table, keys, keys[n])
        if table[cell] == EMPTY:
            table[cell] = n
        firsts[n] = table[cell]


@kernel
def find_keys(table: Ints, known: Keys, keys: Keys, found: Ints) -> None:
    """Each key's position in `known`, or EMPTY."""
    for n in range(len(keys)):
        found[n] = table[_cell(table, known, keys[n])]
