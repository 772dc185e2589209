"""What a worker sums for the Hessian of large categories: by level against the numbers, and by pair of levels."""

from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import Floats, Ints
from gddist.design.block import Block
from gddist.engine.kernels.level_sums import PAIR_BASE, add_by_key, add_by_level
from gddist.engine.kernels.second_order import gather_dense

_CHUNK_VALUES, _MOST_CHUNK_ROWS = 1 << 19, 1 << 15


@dataclass(frozen=True)
class LevelTask:
    columns: Ints  # the categories, by their place among a block's codes
    shifts: Ints  # from each one's slots to its rows of the sums
    levels: int  # in all of them
    numbers: Ints  # the dense slots to sum against, the intercept first
    pairs: list[tuple[int, int]]  # of columns
    likely_pairs: int  # of levels


class LevelSums:
    """Sums of the rows' curvature, for each class. Results add up with `+=`."""

    def __init__(self, task: LevelTask, classes: int) -> None:
        self._task, count = task, len(task.numbers)
        self.among_numbers = np.zeros((classes, count, count))
        self.with_numbers = np.zeros((classes, task.levels, count))
        self._table = np.zeros((1 << (2 * task.likely_pairs).bit_length(), 1 + classes))  # a key, then its sums
        self._pairs = 0

    def add(self, block: Block, centres: Floats, curvature: Floats) -> None:
        """`curvature` is (classes, rows)."""
        task, step = self._task, min(max(_CHUNK_VALUES // len(centres), 1), _MOST_CHUNK_ROWS)
        for first in range(0, block.rows, step):
            codes, weights = block.codes[first : first + step], curvature[:, first : first + step]
            numbers = np.empty((len(codes), len(centres)))
            places = np.arange(len(centres), dtype=np.int32)
            gather_dense(block, centres, np.arange(first, first + len(codes)), places, numbers)
            if len(task.numbers) < len(centres):
                numbers = numbers.take(task.numbers, axis=1)
            for c, weight in enumerate(weights):
                weighted = numbers * weight[:, None]
                self.among_numbers[c] += weighted.T @ numbers
                add_by_level(codes, task.columns, task.shifts, weighted, self.with_numbers[c])
            for a, b in task.pairs:
                self._add_pairs(codes[:, a] * PAIR_BASE + codes[:, b], weights)

    def _add_pairs(self, keys: Floats, sums: Floats) -> None:
        if (needed := 3 * (self._pairs + len(keys)) // 2) > len(self._table):
            earlier = self._filled()
            self._table, self._pairs = np.zeros((1 << needed.bit_length(), self._table.shape[1])), 0
            self._add_pairs(*earlier)
        self._pairs += add_by_key(keys, np.ascontiguousarray(sums), self._table)

    def _filled(self) -> tuple[Floats, Floats]:
        filled = self._table[self._table[:, 0] > 0]
        return filled[:, 0].copy(), filled[:, 1:].T

    def __iadd__(self, other: "LevelSums") -> "LevelSums":
        self.among_numbers += other.among_numbers
        self.with_numbers += other.with_numbers
        self._add_pairs(*other._filled())
        return self

    def __getstate__(self) -> dict[str, object]:
        """Only the filled rows travel. They are hashed again if more are added."""
        return vars(self) | {"_table": self._table[self._table[:, 0] > 0]}

    def pair_sums(self) -> tuple[Ints, Floats]:
        """The slots of each pair of levels that occurs, as (2, pairs), and its sums as (classes, pairs)."""
        keys, sums = self._filled()
        return np.array(np.divmod(keys.astype(np.int64), int(PAIR_BASE))), sums
