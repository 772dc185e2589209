"""Errors that the user can mend. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable

from gddist.progress import printable

CANCELLED_STATUS = 130


class GddistError(Exception):
    """The run could not finish. Each argument is a line of the message, and a line break within one is escaped."""

    exit_status = 1

    @property
    def lines(self) -> list[str]:
        return [printable(str(line)) for line in self.args]

    def __str__(self) -> str:
        return "\n".join(self.lines)


class InvalidInput(GddistError):
    """The job or its data is invalid."""

    exit_status = 2


class StorageError(GddistError):
    """A read or a write failed, perhaps only for now."""


class Superseded(GddistError):
    """A later attempt has claimed the run, so this one must write nothing more."""


class Unreachable(GddistError):
    """The cluster can't take the job."""


class ClusterLost(GddistError):
    """The cluster went away under a run, which can be resumed."""


class Cancelled(GddistError):
    """By `gddist cancel`."""


class Stopped(GddistError):
    """The work was interrupted from outside."""

    @property
    def lines(self) -> list[str]:
        return ["The job was stopped."]


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short if there are many."""
    texts = [printable(str(name)) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name closest to a wrong one, or else the valid names."""
    by_folded = {choice.casefold(): choice for choice in valid}
    if close := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {listing(by_folded.values(), 16)}."
