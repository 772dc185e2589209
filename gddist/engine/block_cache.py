"""A worker's rows: loaded once, cached up to its memory budget, and read again beyond it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import psutil
import pyarrow as pa

from gddist.core import limits
from gddist.core.arrays import Floats, Ints, Mask
from gddist.design.block import FIRST_FOLD, TRAINING, VALIDATION, Block, Kinds
from gddist.design.column_stats import ColumnStats
from gddist.design.design import Design
from gddist.design.encoding import Encoding
from gddist.design.raw_block import DecodedBatch, RawBlock
from gddist.engine.block_reader import BlockReader, Part
from gddist.engine.scratch import Scratch
from gddist.engine.worker_lanes import WorkerLanes
from gddist.execution.balancing import balance
from gddist.execution.executor import sets_up
from gddist.execution.workspace import Workspace
from gddist.sources.decoding_budget import most_in_use
from gddist.sources.scan import read_ahead
from gddist.sources.source import Shard

Result = TypeVar("Result")
TaggedBlock = tuple[Block, bool]  # with whether its rows are validation rows
StoredBlock = tuple[Block, int]  # with its subset
ByThread = Sequence[Sequence[Iterable[StoredBlock]]]

_BUDGET_FRACTION = 0.85
_KERNEL_BYTES = 150 << 20  # what compiled code may yet need
_ONE_THREAD_BYTES = 1 << 19  # below this, waking a thread takes longer than the work


class LoadStats(NamedTuple):
    training: ColumnStats
    validation: ColumnStats
    subsets: Floats  # (subsets, 4): the rows and their weight, then the same of the sample

    @classmethod
    def empty(cls, design: Design) -> "LoadStats":
        return cls(ColumnStats(design), ColumnStats(design), np.zeros((FIRST_FOLD + limits.FOLDS, 4)))

    def absorb(self, other: "LoadStats") -> None:
        self.training.absorb(other.training)
        self.validation.absorb(other.validation)
        self.subsets[:] += other.subsets


@dataclass
class _LoadedShard:
    workspace: Workspace
    reader: BlockReader
    shard: Shard
    raw_blocks: list[tuple[RawBlock, int]] | None = field(default_factory=list)  # None: it is over the budget
    sample: list[tuple[RawBlock, int]] = field(default_factory=list)
    lanes: list[Ints] = field(default_factory=list)  # of each training block, for sgd
    blocks: list[StoredBlock] | None = None  # None: they are read again at each pass
    scratch: Scratch | None = None  # where the blocks are, if not in memory

    def __iter__(self) -> Iterator[StoredBlock]:
        if self.blocks is None:
            encoding = self.workspace.kept(BlockCache).encoding
            for rows, parts in self.reader.parts(self.workspace, self.shard):
                for raw, part in zip(rows.raw_blocks([part.rows for part in parts]), parts, strict=True):
                    yield encoding.finish(raw), part.subset
            return
        for block in self.blocks:
            yield block
            if self.scratch:
                self.scratch.release()

    def add(self, rows: DecodedBatch, parts: list[Part], stats: LoadStats, stride: int, keep: bool) -> None:
        if self.reader.reports(self.shard):
            stats.training.counts += rows.counts
            stats.training.matched += rows.read
        if not keep:
            self.raw_blocks = None
        for raw, (mask, subset, lanes) in zip(rows.raw_blocks([part.rows for part in parts]), parts, strict=True):
            stats.subsets[subset, :2] += _size(raw)
            with suppress(IndexError):
                self.workspace.kept(BlockCache).awaiting_rows.pop()(raw.kinds)
            if self.raw_blocks is not None:
                self.raw_blocks.append((raw, subset))
            if subset == VALIDATION:
                stats.validation.add(raw)
                continue
            stats.training.add(raw)
            if stride and (sampled := mask & _every(stride, rows)).any():
                self.sample.append((few := rows.raw_block(sampled), subset))
                stats.subsets[subset, 2:] += _size(few)
            if lanes is not None:
                self.lanes.append(lanes)


def _size(raw: RawBlock) -> tuple[int, float]:
    return raw.rows, float(raw.weight.sum()) if len(raw.weight) else raw.rows


class BlockCache:
    encoding: Encoding

    def __init__(self) -> None:
        self.awaiting_rows: list[Callable[[Kinds[bool]], None]] = []  # each is told once what the rows are like
        self.loaded: list[list[_LoadedShard]] = []  # by the thread that read them
        self.blocks: ByThread = []
        self.sample: ByThread = []
        self.is_remote = False  # whether passes wait on a network
        self.scratches: list[Scratch] = []
        self.lane_blocks: list[tuple[Block, Ints]] = []  # for sgd: the training blocks in order, and their tiles' lanes
        self.lanes: WorkerLanes | None = None


@sets_up
def load(workspace: Workspace, task: tuple[Sequence[Shard], BlockReader], sample_stride: int) -> LoadStats:
    """Reads the shards, and caches those that fit. Every `sample_stride`th row also joins the sample, if not 0."""
    (shards, reader), cache = task, workspace.kept(BlockCache)
    by_thread = balance([_LoadedShard(workspace, reader, shard) for shard in shards], _rows_of, workspace.threads)
    working = _KERNEL_BYTES + most_in_use(workspace, max(map(reader.batch_reader.working_bytes, shards), default=0))
    process, budget = psutil.Process(), workspace.memory * _BUDGET_FRACTION - working

    def load_shards(own: Iterator[_LoadedShard]) -> LoadStats:
        stats = LoadStats.empty(reader.design)
        batches = ((loaded, *batch) for loaded in own for batch in reader.parts(workspace, loaded.shard))
        for loaded, rows, parts in read_ahead(batches) if reader.batch_reader.is_remote else batches:
            # Going by the whole process, which other jobs may be filling too.
            loaded.add(rows, parts, stats, sample_stride, keep=process.memory_info().rss < budget)
        return stats

    total = LoadStats.empty(reader.design)
    for stats in workspace.map_threads(load_shards, by_thread):
        total.absorb(stats)
    cache.loaded = [[*earlier, *own] for earlier, own in itertools.zip_longest(cache.loaded, by_thread, fillvalue=())]
    return total


def _rows_of(loaded: _LoadedShard) -> int:
    return loaded.shard.rows


def _every(stride: int, rows: DecodedBatch) -> Mask:
    chosen = np.zeros(len(rows.usable), bool)
    chosen[-rows.batch.row_ids[0] % stride :: stride] = True
    return chosen


@sets_up
def finish(workspace: Workspace, encoding: Encoding) -> int:
    """Encodes the raw blocks. Returns how many rows are beyond the budget."""
    cache = workspace.kept(BlockCache)
    cache.encoding = encoding

    def finished(raw_blocks: list[tuple[RawBlock, int]]) -> list[StoredBlock]:
        blocks = [(encoding.finish(raw), subset) for raw, subset in raw_blocks]
        raw_blocks.clear()
        return blocks

    def finish_shards(own: Iterator[_LoadedShard]) -> list[StoredBlock]:
        sample, for_disk = [], []
        for loaded in own:
            sample += finished(loaded.sample)
            if loaded.raw_blocks is not None:
                loaded.blocks = finished(loaded.raw_blocks)
            elif loaded.reader.assignment:
                for_disk.append(loaded)
        if for_disk:
            cache.scratches.append(scratch := Scratch(workspace.scratch_folder, for_disk))
            for loaded, blocks in zip(for_disk, scratch.groups, strict=True):
                loaded.blocks, loaded.scratch = blocks, scratch
        return sample

    sample = list(itertools.chain(*workspace.map_threads(finish_shards, cache.loaded)))
    shards = sorted(itertools.chain(*cache.loaded), key=lambda loaded: loaded.shard.number)
    for loaded in shards:
        if loaded.lanes:
            training = (block for block, subset in loaded.blocks or () if subset == TRAINING)
            cache.lane_blocks += zip(training, loaded.lanes, strict=True)
    beyond = [loaded for loaded in shards if loaded.raw_blocks is None]
    # Whole shards add up the same whichever fit in memory. Balancing single blocks can be more even.
    by_block = [] if beyond or _is_even(workspace, cache.loaded) else _balanced(workspace, [*itertools.chain(*shards)])
    cache.blocks, cache.sample = by_block or cache.loaded, _balanced(workspace, sample)
    cache.is_remote = any(loaded.blocks is None and loaded.reader.batch_reader.is_remote for loaded in shards)
    if all(loaded.blocks is not None for loaded in shards):
        for loaded in shards:
            loaded.reader.batch_reader.release(workspace)
        pa.default_memory_pool().release_unused()
    return sum(loaded.shard.rows for loaded in beyond if loaded.reader.reports(loaded.shard))


def _is_even(workspace: Workspace, by_thread: list[list[_LoadedShard]]) -> bool:
    sizes = [sum(block.nbytes for block, _ in itertools.chain(*own)) for own in by_thread]
    return len(sizes) == workspace.threads and _ONE_THREAD_BYTES < max(sizes) <= 1.05 * min(sizes)


def _balanced(workspace: Workspace, blocks: list[StoredBlock]) -> ByThread:
    threads = workspace.threads if sum(block.nbytes for block, _ in blocks) > _ONE_THREAD_BYTES else 1
    return [[own] for own in balance(blocks, lambda tagged: tagged[0].nbytes, threads)]


def over_subsets(
    workspace: Workspace, work: Callable[[Iterator[StoredBlock]], Result], sample: bool = False
) -> list[Result]:
    """Runs `work` on each thread's blocks, cached or streamed, or on its blocks of the sample."""
    cache = workspace.kept(BlockCache)
    blocks: list[Iterator[StoredBlock]] = [itertools.chain(*own) for own in (cache.sample if sample else cache.blocks)]
    if cache.is_remote and not sample:
        blocks = list(map(read_ahead, blocks))
    return workspace.map_threads(work, blocks)


def over_blocks(
    workspace: Workspace, work: Callable[[Iterator[TaggedBlock]], Result], sample: bool = False
) -> list[Result]:
    """As `over_subsets`, for work that only asks whether a block has validation rows."""
    return over_subsets(workspace, lambda blocks: work((block, own == VALIDATION) for block, own in blocks), sample)
