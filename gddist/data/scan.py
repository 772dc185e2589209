"""Reads a catalog once, on all the workers' threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from gddist.data.catalog import Catalog
from gddist.data.footers import KeptFooters
from gddist.data.reader import Batch, Reader
from gddist.data.shards import Shard, plan_shards, shard_rows
from gddist.team import Team, Workspace, deal

Result = TypeVar("Result")
ShardBatches = Iterator[tuple[Shard, Iterator[Batch]]]


def scan(team: Team, catalog: Catalog, reader: Reader, work: Callable[..., Result], *args: Any) -> list[Result]:
    """Each thread's `work(its shards and their batches, *args)`."""
    results = team.assign(_scan, plan_shards(catalog, reader.row_bytes, team), reader, work, args)
    return [result for worker in results for result in worker]


def _scan(
    workspace: Workspace, shards: Sequence[Shard], reader: Reader, work: Callable[..., Result], args: tuple[Any, ...]
) -> list[Result]:
    def run(hand: Iterator[Shard]) -> Result:
        return work(((shard, batches_of(workspace, reader, shard)) for shard in hand), *args)

    return workspace.spread(run, deal(shards, shard_rows, workspace.threads))


def batches_of(workspace: Workspace, reader: Reader, shard: Shard) -> Iterator[Batch]:
    return workspace.while_open(reader.batches(shard, workspace.kept(KeptFooters)))


def all_batches(shards: ShardBatches) -> Iterator[Batch]:
    return (batch for _, batches in shards for batch in batches)
