"""Names for the array types in signatures, and helpers for arrays."""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Reals = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]

TILE_ROWS = 64  # a column of a tile fits in the vector registers, and a tile in a core's own cache
_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like np.empty, but on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size >= 2 * _HUGE_PAGE:  # malloc would keep it after it is freed, in a heap for each thread
        mapped = mmap.mmap(-1, size + -size % _HUGE_PAGE, access=mmap.ACCESS_COPY)
        with suppress(AttributeError, OSError):  # not every system has huge pages
            mapped.madvise(mmap.MADV_HUGEPAGE, 0, size & -_HUGE_PAGE)
        return np.ndarray(shape, dtype, mapped)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def ragged_take(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """For some rows of a ragged array: their new starts, and where their entries stand now."""
    lengths = starts[rows + 1] - starts[rows]
    new_starts = np.concatenate([[0], np.cumsum(lengths)])
    return new_starts, np.arange(new_starts[-1]) + np.repeat(starts[rows] - new_starts[:-1], lengths)
