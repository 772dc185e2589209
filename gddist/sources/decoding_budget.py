"""The memory that decoding may take. Threads take turns when there isn't enough for all, which changes no sum."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gddist.execution.workspace import Workspace

_FRACTION = 0.4  # of the memory limit
_POLL_SECONDS = 0.1

# The limit is the whole process's, whichever workspaces and jobs are in it.
_reservations: list[tuple[Workspace, int]] = []
_changed = threading.Condition()


def _taken() -> int:
    """The bytes reserved by open workspaces. A failed job's reservation lasts while anyone keeps its traceback."""
    return sum(size for workspace, size in _reservations.copy() if workspace.is_open)


@contextmanager
def decoding_turn(workspace: Workspace, size: int) -> Iterator[None]:
    with _changed:
        while (taken := _taken()) and taken + size > _FRACTION * workspace.memory:
            _changed.wait(_POLL_SECONDS)
            workspace.check_open()
        _reservations.append((workspace, size))
    try:
        yield
    finally:
        with _changed:
            _reservations.remove((workspace, size))
            _changed.notify_all()


def most_in_use(workspace: Workspace, size: int) -> float:
    return max(min(size * workspace.threads, _FRACTION * workspace.memory), size)
