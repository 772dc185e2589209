"""Divides items among threads or workers, by their size."""

import heapq
from collections.abc import Callable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


def balance(items: Sequence[_Item], size: Callable[[_Item], float], count: int) -> list[list[_Item]]:
    """Up to `count` batches of nearly equal total size, none empty, each in the items' own order."""
    totals = [(0.0, 0, batch) for batch in range(min(count, len(items)))]
    batches: list[list[int]] = [[] for _ in totals]
    for index in sorted(range(len(items)), key=lambda n: -size(items[n])):
        total, length, smallest = totals[0]
        batches[smallest].append(index)
        heapq.heapreplace(totals, (total + size(items[index]), length + 1, smallest))
    return [[items[index] for index in sorted(batch)] for batch in batches]


def split_by_threads(
    items: Sequence[_Item], size: Callable[[_Item], float], threads: Sequence[int]
) -> list[list[_Item]]:
    """A run of consecutive items for each worker, in proportion to its threads."""
    parts: list[list[_Item]] = [[] for _ in threads]
    per_thread = sum(map(size, items)) / sum(threads)
    worker, given, due = 0, 0.0, threads[0] * per_thread
    for item in items:
        while worker + 1 < len(threads) and given + size(item) / 2 > due:
            worker += 1
            due += threads[worker] * per_thread
        parts[worker].append(item)
        given += size(item)
    return parts
