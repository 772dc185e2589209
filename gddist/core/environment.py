"""Settings of the service, as opposed to those of a job. Each has a row in docs/service.md."""

import math
import os

from gddist.core.errors import InvalidInput


def _positive(variable: str, default: float) -> float:
    try:
        if 0 < (value := float(os.environ.get(variable) or default)) < 1e9:
            return value
    except ValueError:
        pass
    raise InvalidInput(f"{variable} should be a number above 0, not {os.environ[variable]!r}.")


def wait_at(place: int) -> int:
    """How many runs must end before the one at this place in a queue, counted from 0, may start."""
    return max(place + 1 - math.ceil(_positive("GDDIST_MAX_JOBS", 2)), 0)


def timeout() -> float:
    """Seconds of silence after which a worker or a driver counts as lost."""
    return _positive("GDDIST_TIMEOUT", 30)


def checkpoint_seconds() -> float:
    return _positive("GDDIST_CHECKPOINT_SECONDS", 30)
