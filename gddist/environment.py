"""Settings of the service, as opposed to those of a job. Each has a row in docs/service.md."""

import os

from gddist.errors import InvalidInput


def _positive(variable: str, default: float) -> float:
    try:
        if 0 < (value := float(os.environ.get(variable) or default)) < 1e9:
            return value
    except ValueError:
        pass
    raise InvalidInput(f"{variable} should be a number above 0, not {os.environ[variable]!r}.")


def max_jobs() -> float:
    return _positive("GDDIST_MAX_JOBS", 2)


def timeout() -> float:
    """Seconds of silence after which a worker or a driver counts as lost."""
    return _positive("GDDIST_TIMEOUT", 30)


def checkpoint_seconds() -> float:
    return _positive("GDDIST_CHECKPOINT_SECONDS", 30)
