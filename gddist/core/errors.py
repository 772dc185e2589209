"""Errors that the user can mend. The command line prints them without a traceback."""

from gddist.core.messages import printable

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
