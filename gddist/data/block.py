"""The numeric form of some rows, as the kernels read it."""

import math
import mmap
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gddist.arrays import Floats, Ints, Reals

T = TypeVar("T")

INTERCEPT = 0
NO_VALUES: Floats = np.empty(0)

TILE_ROWS = 64  # a column of a tile fits in the vector registers, and a tile in a core's own cache
_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


class Kinds(NamedTuple, Generic[T]):
    """Something for each way that a feature can be stored."""

    singles: T
    doubles: T
    levels: T
    sparse: T


class Block(NamedTuple):
    """Rows whose features are addressed by *slot*: their coefficient's position.

    Slot 0 is the intercept, the dense columns follow, then levels and sparse columns. The last slot, whose
    coefficient is always 0, takes the levels that training never saw.
    """

    singles: Reals  # (tiles, columns, TILE_ROWS): the dense columns that float32 holds exactly
    single_slots: Ints
    doubles: Reals  # likewise, in float64
    double_slots: Ints
    codes: Ints  # (rows, categories): the slot of each row's level
    sparse_starts: Ints  # compressed sparse rows; empty if the model has no sparse term
    sparse_slots: Ints
    sparse_values: Floats
    target: Floats
    weight: Floats  # empty: all 1
    offset: Floats  # empty: all 0

    @property
    def rows(self) -> int:
        return len(self.target)

    @property
    def kinds(self) -> Kinds[bool]:
        return Kinds(
            len(self.single_slots) > 0, len(self.double_slots) > 0, self.codes.size > 0, len(self.sparse_slots) > 0
        )

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self)


def weights_or_ones(weight: Floats, rows: int) -> Floats:
    return weight if len(weight) else np.ones(rows)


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
