"""Learning rates: the ladder … 0.001, 0.003, 0.01, 0.03 …, and the schedules."""

import math
from collections.abc import Callable

SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda t: 1.0,
    "inverse": lambda t: 1 / t,
    "inverse_sqrt": lambda t: 1 / math.sqrt(t),
}


def rate_at(rung: int) -> float:
    return float(f"{3 if rung % 2 else 1}e{rung // 2}")


def rung_of(rate: float) -> int:
    """The highest rung that is not above `rate`."""
    rung = math.floor(2 * math.log10(rate)) + 1
    return rung if rate_at(rung) <= rate * (1 + 1e-9) else rung - 1


def rounded(rate: float) -> float:
    return float(f"{rate:.2g}")
