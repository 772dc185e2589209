"""Learning rates: the schedules, and the grid … 0.001, 0.003, 0.01, 0.03 … that automatic rates come from."""

import math
from collections.abc import Callable

SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda t: 1.0,
    "inverse": lambda t: 1 / t,
    "inverse_sqrt": lambda t: 1 / math.sqrt(t),
}


def grid_rate(index: int) -> float:
    """The grid's rate at an index: 1 at 0, 3 at 1, 0.3 at −1."""
    return float(f"{3 if index % 2 else 1}e{index // 2}")


def grid_index(rate: float) -> int:
    """The index of the grid's highest rate that is not above `rate`."""
    index = math.floor(2 * math.log10(rate)) + 1
    return index if grid_rate(index) <= rate * (1 + 1e-9) else index - 1


def next_lower(rate: float) -> float:
    """The rate one place down the grid."""
    return grid_rate(grid_index(rate) - 1)


def rounded(rate: float) -> float:
    return float(f"{rate:.2g}")
