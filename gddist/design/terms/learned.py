"""What terms are told about the training rows, and the statistics that they make of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.core.errors import InvalidInput
from gddist.design.sketches import LevelStats


@dataclass(frozen=True)
class Prescanned:
    """What the terms asked to know before the load, by column."""

    edges: dict[str, tuple[float, ...]]
    means: dict[str, float]
    deviations: dict[str, float]


@dataclass(frozen=True)
class TrainingSums:
    """What the load added up. The mappings are by term."""

    weight: float
    levels: Mapping[Any, LevelStats]  # in the order of the coefficients
    entries: Mapping[Any, Floats]  # by index: the rows where it isn't 0, Σw·x and Σw·x²
    plain_numbers: Collection[str]  # the columns that are terms as they stand
    prescanned: Prescanned


class SlotStatistics(NamedTuple):
    """Some slots' part of `Statistics`. A single value stands for all of them."""

    rows: Floats | float
    mean_squares: Floats
    means: Floats | float = 0.0
    deviations: Floats | float = 1.0
    constant: Mask | bool = False
    reference: Mask | bool = False
    sole_outcomes: Floats | float = np.nan

    @classmethod
    def of_numbers(
        cls, rows: Floats | float, means: Floats, variances: Floats, mean_squares: Floats
    ) -> "SlotStatistics":
        constant = variances == 0
        return cls(rows, mean_squares, means, np.sqrt(np.where(constant, 1, variances)), constant)


def too_large_to_square(name: str) -> InvalidInput:
    return InvalidInput(f"Column {name!r} has values too large to square. Rescale it, or set them to null.")
