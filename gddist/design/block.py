"""The numeric form of some rows, as the kernels read it."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gddist.core.arrays import Floats, Ints, Reals

T = TypeVar("T")

INTERCEPT = 0
# The subsets that a block's rows can belong to. With folds, each is a subset of training rows.
TRAINING, VALIDATION, FIRST_FOLD = range(3)
NO_VALUES: Floats = np.empty(0)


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
