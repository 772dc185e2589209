"""What the driver needs from a cluster, and what a job owns on each worker."""

import heapq
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar, cast

from gddist.core.errors import Stopped

Item = TypeVar("Item")
Result = TypeVar("Result")
Sum = TypeVar("Sum", bound="Addable")
Work = TypeVar("Work", bound=Callable[..., Any])
P = ParamSpec("P")

_SCRATCH_BYTES = 4 << 20
SETTING_UP: set[Callable[..., Any]] = set()


class Addable(Protocol):
    def __iadd__(self, other: Any, /) -> Any: ...


class Workspace:
    """One seat's threads and data."""

    def __init__(self, name: str, threads: int, memory: int, scratch_folder: str) -> None:
        self.name, self.threads = name, threads
        self.memory = memory  # the limit on the whole process
        self.scratch_folder = scratch_folder
        self._kept: dict[type, Any] = {}
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), "gddist")
        self._closed = threading.Event()
        # Once glibc has freed this much at a stroke, it keeps smaller scratch arrays, not faulting each in afresh.
        bytes(_SCRATCH_BYTES)

    def kept(self, kind: type[Item]) -> Item:
        """This workspace's one instance of `kind`."""
        if kind not in self._kept:
            self._kept[kind] = kind()
        found: Item = self._kept[kind]
        return found

    def map_threads(self, work: Callable[[Iterator[Item]], Result], hands: Sequence[Iterable[Item]]) -> list[Result]:
        """Gives each hand of items to a thread. Fixed hands make sums repeat to the last bit."""
        if len(hands) == 1:
            return [work(self.while_open(hands[0]))]
        futures = [self._pool.submit(self._play, work, hand) for hand in hands[1:]]
        try:
            return [self._play(work, hand) for hand in hands[:1]] + [future.result() for future in futures]
        except Stopped:
            raise next((e for f in futures if (e := f.exception()) and not isinstance(e, Stopped)), Stopped()) from None

    def _play(self, work: Callable[[Iterator[Item]], Result], hand: Iterable[Item]) -> Result:
        try:
            return work(self.while_open(hand))
        except BaseException:
            self._closed.set()  # the job has failed, so the other threads can stop
            raise

    def while_open(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self.check_open()
            yield item

    @property
    def is_open(self) -> bool:
        return not self._closed.is_set()

    def check_open(self) -> None:
        if not self.is_open:
            raise Stopped

    def interrupt(self) -> None:
        self._closed.set()

    def close(self) -> None:
        self.interrupt()
        self._pool.shutdown()
        self._kept.clear()


class Layout(NamedTuple):
    """How a run's rows are divided into *seats*. It lasts for the whole run, while workers may come and go."""

    threads: list[int]  # of each worker that the run started on
    by_thread: bool = False  # a seat for each thread, not for each worker

    @property
    def seats(self) -> list[int]:
        """Each one's threads."""
        return [1] * sum(self.threads) if self.by_thread else self.threads


class Executor(Protocol):
    """A job's seats, each with a workspace on some worker. Results come back in the order of `threads`."""

    threads: list[int]
    layout: Layout

    def each(
        self, work: Callable[Concatenate[Workspace, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> list[Result]:
        """Runs `work` at every seat."""

    def assign(self, work: Callable[..., Result], shares: Sequence[Any], *args: Any) -> list[Result]:
        """Runs `work(workspace, shares[n], *args)` at seat n."""

    def total(
        self, work: Callable[Concatenate[Workspace, P], Sum | None], *args: P.args, **kwargs: P.kwargs
    ) -> Sum | None:
        """The sum of `each`, in an order that only the layout decides."""

    def interrupt(self) -> None:
        """From any thread: makes the present call, and all later ones, raise Stopped."""

    def close(self) -> None: ...


class LocalExecutor:
    """A executor of one workspace in this process, which needs no messages."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self.threads, self.layout = workspace, [workspace.threads], Layout([workspace.threads])
        self.interrupt, self.close = workspace.interrupt, workspace.close

    def each(
        self, work: Callable[Concatenate[Workspace, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> list[Result]:
        return [work(self._workspace, *args, **kwargs)]

    def assign(self, work: Callable[..., Result], shares: Sequence[Any], *args: Any) -> list[Result]:
        return [work(self._workspace, shares[0], *args)]

    def total(
        self, work: Callable[Concatenate[Workspace, P], Sum | None], *args: P.args, **kwargs: P.kwargs
    ) -> Sum | None:
        return work(self._workspace, *args, **kwargs)


def sets_up(work: Work) -> Work:
    """Marks work that later calls depend on, so that a seat that moves gets it done again."""
    SETTING_UP.add(work)
    return work


def added(parts: Iterable[Sum | None]) -> Sum | None:
    """In order, into the first. None stands for no rows."""
    total: Any = None
    for part in parts:
        if total is None:
            total = part
        elif part is not None:
            total += part
    return cast("Sum | None", total)


def balance(items: Sequence[Item], size: Callable[[Item], float], hands: int) -> list[list[Item]]:
    """Hands of nearly equal total size, none empty, each in the items' own order."""
    totals = [(0.0, 0, hand) for hand in range(min(hands, len(items)))]
    dealt: list[list[int]] = [[] for _ in totals]
    for index in sorted(range(len(items)), key=lambda n: -size(items[n])):
        total, count, hand = totals[0]
        dealt[hand].append(index)
        heapq.heapreplace(totals, (total + size(items[index]), count + 1, hand))
    return [[items[index] for index in sorted(hand)] for hand in dealt]


def split_by_threads(items: Sequence[Item], size: Callable[[Item], float], threads: Sequence[int]) -> list[list[Item]]:
    """A run of consecutive items for each worker, in proportion to its threads."""
    shares: list[list[Item]] = [[] for _ in threads]
    per_thread = sum(map(size, items)) / sum(threads)
    worker, given, due = 0, 0.0, threads[0] * per_thread
    for item in items:
        while worker + 1 < len(threads) and given + size(item) / 2 > due:
            worker += 1
            due += threads[worker] * per_thread
        shares[worker].append(item)
        given += size(item)
    return shares
