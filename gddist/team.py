"""What the driver needs from a cluster, and what a job owns on each worker."""

import heapq
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from gddist.errors import GddistError

Item = TypeVar("Item")
Result = TypeVar("Result")
P = ParamSpec("P")


class Workspace:
    """One job's threads and data on one worker."""

    def __init__(self, threads: int, memory: int, scratch_folder: str) -> None:
        self.threads = threads
        self.memory = memory  # the limit on the whole process
        self.scratch_folder = scratch_folder
        self._kept: dict[type, Any] = {}
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), "gddist")
        self._closed = threading.Event()

    def kept(self, kind: type[Item]) -> Item:
        """This workspace's one instance of `kind`."""
        if kind not in self._kept:
            self._kept[kind] = kind()
        found: Item = self._kept[kind]
        return found

    def spread(self, work: Callable[[Iterator[Item]], Result], hands: Sequence[Iterable[Item]]) -> list[Result]:
        """Gives each hand of items to a thread. Fixed hands make sums repeat to the last bit."""
        if len(hands) == 1:
            return [work(self.while_open(hands[0]))]
        futures = [self._pool.submit(self._play, work, hand) for hand in hands[1:]]
        try:
            return [self._play(work, hand) for hand in hands[:1]] + [future.result() for future in futures]
        except _Closed:
            raise next((e for f in futures if (e := f.exception()) and not isinstance(e, _Closed)), _Closed()) from None

    def _play(self, work: Callable[[Iterator[Item]], Result], hand: Iterable[Item]) -> Result:
        try:
            return work(self.while_open(hand))
        except BaseException:
            self._closed.set()  # the job has failed, so the other threads can stop
            raise

    def while_open(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if self._closed.is_set():
                raise _Closed
            yield item

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown()
        self._kept.clear()


class _Closed(GddistError):
    def __str__(self) -> str:
        return "The job was stopped."


class Team(Protocol):
    """A job's workers. Results come back in the order of `threads`."""

    threads: list[int]

    def each(
        self, work: Callable[Concatenate[Workspace, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> list[Result]:
        """Runs `work` on every worker."""

    def assign(self, work: Callable[..., Result], shares: Sequence[Any], *args: Any) -> list[Result]:
        """Runs `work(workspace, shares[n], *args)` on worker n."""


def deal(items: Sequence[Item], size: Callable[[Item], float], hands: int) -> list[list[Item]]:
    """Hands of nearly equal total size, none empty, each in the items' own order."""
    totals = [(0.0, 0, hand) for hand in range(min(hands, len(items)))]
    dealt: list[list[int]] = [[] for _ in totals]
    for index in sorted(range(len(items)), key=lambda n: -size(items[n])):
        total, count, hand = totals[0]
        dealt[hand].append(index)
        heapq.heapreplace(totals, (total + size(items[index]), count + 1, hand))
    return [[items[index] for index in sorted(hand)] for hand in dealt]


def share_out(items: Sequence[Item], size: Callable[[Item], float], threads: Sequence[int]) -> list[list[Item]]:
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
