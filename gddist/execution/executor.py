"""The Executor: how the driver runs work on every partition of the rows, wherever those are."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar, cast

from gddist.execution.workspace import Workspace

Result = TypeVar("Result")
Sum = TypeVar("Sum", bound="Addable")
Work = TypeVar("Work", bound=Callable[..., Any])
P = ParamSpec("P")

SETTING_UP: set[Callable[..., Any]] = set()


class Addable(Protocol):
    def __iadd__(self, other: Any, /) -> Any: ...


class Layout(NamedTuple):
    """How a run's rows are divided into partitions. It lasts for the whole run, while workers may come and go."""

    threads: list[int]  # of each worker that the run started on
    by_thread: bool = False  # a partition for each thread, not for each worker

    @property
    def partition_threads(self) -> list[int]:
        """The threads of each partition."""
        return [1] * sum(self.threads) if self.by_thread else self.threads


class Executor(Protocol):
    """A job's partitions, each with a workspace on some worker. Results come back in the order of `threads`."""

    threads: list[int]
    layout: Layout

    def each(
        self, work: Callable[Concatenate[Workspace, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> list[Result]:
        """Runs `work` on every partition."""

    def assign(self, work: Callable[..., Result], parts: Sequence[Any], *args: Any) -> list[Result]:
        """Runs `work(workspace, parts[n], *args)` on partition n."""

    def total(
        self, work: Callable[Concatenate[Workspace, P], Sum | None], *args: P.args, **kwargs: P.kwargs
    ) -> Sum | None:
        """Adds up the results of `each`, in an order that only the layout decides."""

    def interrupt(self) -> None:
        """Makes the present call, and all later ones, raise Stopped. Any thread may call it."""

    def close(self) -> None: ...


def sets_up(work: Work) -> Work:
    """Marks work that later calls depend on, so that a partition that moves gets it done again."""
    SETTING_UP.add(work)
    return work


def added(parts: Iterable[Sum | None]) -> Sum | None:
    """Adds the parts in order, into the first. None stands for no rows."""
    total: Any = None
    for part in parts:
        if total is None:
            total = part
        elif part is not None:
            total += part
    return cast("Sum | None", total)
