"""Reads a source once, on all the workers' threads."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import psutil
import pyarrow as pa

from gddist.execution.balancing import balance, split_by_threads
from gddist.execution.executor import Executor
from gddist.execution.workspace import Workspace
from gddist.sources.batch import Batch
from gddist.sources.decoding_budget import decoding_turn
from gddist.sources.selection import Selection
from gddist.sources.source import Reader, Shard, Source

Item = TypeVar("Item")
Result = TypeVar("Result")
ShardBatches = Iterator[tuple[Shard, Iterator[Batch]]]

_AHEAD = 4  # batches
_TIGHT = 0.9  # of the memory limit


def shard_rows(shard: Shard) -> int:
    return shard.rows


def shards_by_worker(executor: Executor, shards: Sequence[Shard]) -> list[list[Shard]]:
    return split_by_threads(shards, shard_rows, executor.threads)


def scan(
    executor: Executor, source: Source, selection: Selection, work: Callable[..., Result], *args: Any
) -> list[Result]:
    """Runs `work(its shards and their batches, *args)` on each thread."""
    shards = source.shards(selection.row_bytes, sum(executor.threads))
    return scan_shards(executor, source.reader(selection), shards, work, *args)


def scan_shards(
    executor: Executor, reader: Reader, shards: Sequence[Shard], work: Callable[..., Result], *args: Any
) -> list[Result]:
    """As `scan`, but for those shards alone."""
    results = executor.assign(_scan, shards_by_worker(executor, shards), reader, work, args)
    return [result for worker in results for result in worker]


def _scan(
    workspace: Workspace, shards: Sequence[Shard], reader: Reader, work: Callable[..., Result], args: tuple[Any, ...]
) -> list[Result]:
    def run(own_shards: Iterator[Shard]) -> Result:
        pairs = ((shard, batch) for shard in own_shards for batch in batches_of(workspace, reader, shard))
        by_shard = itertools.groupby(read_ahead(pairs) if reader.is_remote else pairs, lambda pair: pair[0])
        return work(((shard, (batch for _, batch in own)) for shard, own in by_shard), *args)

    return workspace.map_threads(run, balance(shards, shard_rows, workspace.threads))


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Fetches on a second thread, which waits once it is a few ahead. For a disk, the system does this already."""
    source, pool = iter(items), ThreadPoolExecutor(1, "gddist-read")
    coming = deque(pool.submit(next, source, None) for _ in range(_AHEAD))
    try:
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, source, None))
            yield item
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def batches_of(workspace: Workspace, reader: Reader, shard: Shard) -> Iterator[Batch]:
    process = psutil.Process()
    with decoding_turn(workspace, reader.working_bytes(shard)):
        for batch in workspace.while_open(reader.batches(workspace, shard)):
            if process.memory_info().rss > _TIGHT * workspace.memory:  # Arrow holds on to what it has freed
                pa.default_memory_pool().release_unused()
            yield batch


def batches_in_turn(workspace: Workspace, reader: Reader, shards: Iterable[Shard]) -> Iterator[Batch]:
    return (batch for shard in shards for batch in batches_of(workspace, reader, shard))


def all_batches(shards: ShardBatches) -> Iterator[Batch]:
    return (batch for _, batches in shards for batch in batches)
