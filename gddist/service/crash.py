"""Leaves the traceback of an unexpected exception in the run folder."""

import logging
import traceback
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from gddist.core.errors import GddistError
from gddist.core.messages import printable

if TYPE_CHECKING:
    from gddist.runs.attempt import Attempt

_WHERE = "The traceback is in "
_MOST_RECORDS = 100


class _RecentWarnings(logging.Handler):
    """Keeps the last warnings and errors that libraries logged. Most are of faults that gddist mended."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: deque[str] = deque(maxlen=_MOST_RECORDS)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.lines.append(self.format(record))
        except Exception:
            self.handleError(record)


recent_warnings = _RecentWarnings()


def record_crash(attempt: "Attempt", error: BaseException) -> str:
    """Writes the traceback, notes on the error where it is, and gives the run's error line."""
    name, text = f"traceback-{attempt.number}.txt", "".join(traceback.format_exception(error))
    if logged := list(recent_warnings.lines):
        text += "\n".join(["", "Logged before it:", *logged, ""])
    with suppress(GddistError):  # the store may have failed too
        attempt.publish({name: text.encode(errors="backslashreplace")})
        error.add_note(f"{_WHERE}{attempt.folder.url}/{name}")
    return recorded_crash(error) or printable(f"Unexpected {error!r}.")


def recorded_crash(error: BaseException) -> str | None:
    """The error line of a crash whose traceback is in a run folder. None for any other exception."""
    for note in reversed(getattr(error, "__notes__", [])):
        if note.startswith(_WHERE):
            return printable(f"Unexpected {error!r}. {note}")
    return None
