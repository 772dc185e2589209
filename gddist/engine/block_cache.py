"""A worker's rows: loaded once, kept up to its memory budget, and read again beyond it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import psutil
import pyarrow as pa

from gddist.core.arrays import Ints, Mask
from gddist.design.block import Block, Kinds, weights_or_ones
from gddist.design.column_stats import ColumnStats
from gddist.design.design import Design
from gddist.design.encoding import Encoding
from gddist.design.raw_block import DecodedBatch, RawBlock
from gddist.engine.lane_assignment import LaneAssignment
from gddist.engine.scratch import Scratch
from gddist.execution.balancing import balance
from gddist.execution.executor import sets_up
from gddist.execution.workspace import Workspace
from gddist.options.sections import Validation
from gddist.sources.decoding_budget import most_in_use
from gddist.sources.parquet.footers import KeptFooters
from gddist.sources.parquet.reader import Reader
from gddist.sources.parquet.shards import Shard
from gddist.sources.scan import batches_of, read_ahead

Result = TypeVar("Result")
HeldBlock = tuple[Block, bool]  # with whether its rows are validation rows

_BUDGET_SHARE = 0.85
_KERNEL_BYTES = 150 << 20  # what compiled code may yet need
_ONE_THREAD_BYTES = 1 << 19  # below this, waking a thread takes longer than the work


class Part(NamedTuple):
    """Some of a batch's rows, which become one block."""

    rows: Mask
    held_out: bool
    lanes: Ints | None  # of each tile, for sgd


@dataclass(frozen=True)
class Source:
    """How to get training and validation rows from a catalog's shards."""

    reader: Reader
    design: Design
    validation: Validation | None
    seed: int
    all_held_out: bool = False
    deal: LaneAssignment | None = None

    def parts(self, workspace: Workspace, shard: Shard) -> Iterator[tuple[DecodedBatch, list[Part]]]:
        for batch in batches_of(workspace, self.reader, shard):
            rows, parts = DecodedBatch(batch, self.design), []
            for mask, held_out in rows.split(self.validation, self.seed):
                own, lanes = self.deal.cut(shard, int(batch.row_ids[0]), mask) if self.deal else (mask, None)
                parts += [Part(own, held_out or self.all_held_out, lanes)] if own.any() else []
            yield rows, parts


@dataclass
class _HeldShard:
    workspace: Workspace
    source: Source
    shard: Shard
    raw_blocks: list[tuple[RawBlock, bool]] | None = field(default_factory=list)  # None: it is over the budget
    sample: list[tuple[RawBlock, bool]] = field(default_factory=list)
    lanes: list[Ints] = field(default_factory=list)  # of each training block, for sgd
    blocks: list[HeldBlock] | None = None
    scratch: Scratch | None = None  # where the blocks are, if not in memory

    def __iter__(self) -> Iterator[HeldBlock]:
        if self.blocks is None:
            encoding = self.workspace.kept(BlockCache).encoding
            for rows, parts in self.source.parts(self.workspace, self.shard):
                yield from ((encoding.finish(rows.raw_block(part.rows)), part.held_out) for part in parts)
        for held in self.blocks or ():
            yield held
            if self.scratch:
                self.scratch.release()

    def add(
        self, rows: DecodedBatch, parts: list[Part], surveys: tuple[ColumnStats, ColumnStats], stride: int, keep: bool
    ) -> None:
        if not self.source.deal or self.source.deal.tells_of(self.shard):
            surveys[0].counts += rows.counts
            surveys[0].matched += rows.read
        if not keep:
            self.raw_blocks = None
        for mask, held_out, lanes in parts:
            surveys[held_out].add(raw := rows.raw_block(mask))
            with suppress(IndexError):
                self.workspace.kept(BlockCache).awaiting_rows.pop()(raw.kinds)
            if stride and not held_out and (sampled := mask & _every(stride, rows)).any():
                self.sample.append((rows.raw_block(sampled), False))
            if lanes is not None and not held_out:
                self.lanes.append(lanes)
            if self.raw_blocks is not None:
                self.raw_blocks.append((raw, held_out))


class BlockCache:
    encoding: Encoding

    def __init__(self) -> None:
        self.loaded: list[list[_HeldShard]] = []  # as the threads read them
        self.hands: dict[bool, Sequence[Sequence[Iterable[HeldBlock]]]] = {}  # by whether they hold the sample
        self.remote = False  # whether passes wait on a network
        self.dealt: list[tuple[Block, Ints]] = []  # for sgd: the training blocks in order, with their tiles' lanes
        self.scratches: list[Scratch] = []
        self.awaiting_rows: list[Callable[[Kinds[bool]], None]] = []  # each is told once what the rows are like

    def release(self) -> None:
        for scratch in self.scratches:
            scratch.release()


@sets_up
def load(
    workspace: Workspace, share: tuple[Sequence[Shard], Source], sample_stride: int
) -> tuple[ColumnStats, ColumnStats]:
    """Surveys the training and the validation rows. Every `sample_stride`th row also joins the sample, if not 0."""
    (shards, source), loaded = share, workspace.kept(BlockCache).loaded
    hands = balance([_HeldShard(workspace, source, shard) for shard in shards], _rows_of, workspace.threads)
    working = _KERNEL_BYTES + most_in_use(workspace, max(map(source.reader.working_bytes, shards), default=0))
    process, budget = psutil.Process(), workspace.memory * _BUDGET_SHARE - working

    def load_hand(hand: Iterator[_HeldShard]) -> tuple[ColumnStats, ColumnStats]:
        surveys = ColumnStats(source.design), ColumnStats(source.design)
        batches = ((held, *batch) for held in hand for batch in source.parts(workspace, held.shard))
        for held, rows, parts in read_ahead(batches) if source.reader.remote else batches:
            # Going by the whole process, which other jobs may be filling too.
            held.add(rows, parts, surveys, sample_stride, keep=process.memory_info().rss < budget)
        return surveys

    training, validation = ColumnStats(source.design), ColumnStats(source.design)
    for trained, held_out in workspace.map_threads(load_hand, hands):
        training.absorb(trained)
        validation.absorb(held_out)
    loaded[:] = [[*earlier, *hand] for earlier, hand in itertools.zip_longest(loaded, hands, fillvalue=())]
    return training, validation


def _rows_of(held: _HeldShard) -> int:
    return held.shard.rows


def _every(stride: int, rows: DecodedBatch) -> Mask:
    chosen = np.zeros(len(rows.usable), bool)
    chosen[-rows.batch.row_ids[0] % stride :: stride] = True
    return chosen


@sets_up
def finish(workspace: Workspace, encoding: Encoding) -> tuple[int, int, float]:
    """Readies the blocks. Returns how many rows are beyond the budget, and the sample's rows and weight."""
    holding = workspace.kept(BlockCache)
    holding.encoding, hands = encoding, holding.loaded

    def finished(raw_blocks: list[tuple[RawBlock, bool]]) -> list[HeldBlock]:
        blocks = [(encoding.finish(raw), held_out) for raw, held_out in raw_blocks]
        raw_blocks.clear()
        return blocks

    def finish_hand(hand: Iterator[_HeldShard]) -> list[HeldBlock]:
        sample, for_disk = [], []
        for held in hand:
            sample += finished(held.sample)
            if held.raw_blocks is not None:
                held.blocks = finished(held.raw_blocks)
            elif held.source.deal:
                for_disk.append(held)
        if for_disk:
            holding.scratches.append(scratch := Scratch(workspace.scratch_folder, for_disk))
            for held, blocks in zip(for_disk, scratch.groups, strict=True):
                held.blocks, held.scratch = blocks, scratch
        return sample

    sample = list(itertools.chain(*workspace.map_threads(finish_hand, hands)))
    shards = sorted(itertools.chain(*hands), key=lambda held: held.shard.number)
    for held in (held for held in shards if held.lanes):
        training = (block for block, held_out in held.blocks or () if not held_out)
        holding.dealt += zip(training, held.lanes, strict=True)
    beyond = [held for held in shards if held.raw_blocks is None]
    # Hands of shards add up the same whichever fit in memory. Dealing single blocks can be more even.
    by_block = [] if beyond or _is_even(workspace, hands) else _dealt(workspace, list(itertools.chain(*shards)))
    holding.hands = {False: by_block or hands, True: _dealt(workspace, sample)}
    holding.remote = any(held.blocks is None and held.source.reader.remote for held in shards)
    if all(held.blocks is not None for held in shards):
        workspace.kept(KeptFooters).by_url.clear()
        pa.default_memory_pool().release_unused()
    sample_weight = sum(float(weights_or_ones(block.weight, block.rows).sum()) for block, _ in sample)
    told = [held for held in beyond if not held.source.deal or held.source.deal.tells_of(held.shard)]
    return sum(map(_rows_of, told)), sum(block.rows for block, _ in sample), sample_weight


def _is_even(workspace: Workspace, hands: list[list[_HeldShard]]) -> bool:
    sizes = [sum(block.nbytes for block, _ in itertools.chain(*hand)) for hand in hands]
    return len(sizes) == workspace.threads and _ONE_THREAD_BYTES < max(sizes) <= 1.05 * min(sizes)


def _dealt(workspace: Workspace, blocks: list[HeldBlock]) -> list[list[list[HeldBlock]]]:
    threads = workspace.threads if sum(block.nbytes for block, _ in blocks) > _ONE_THREAD_BYTES else 1
    return [[hand] for hand in balance(blocks, lambda held: held[0].nbytes, threads)]


def over_blocks(
    workspace: Workspace, work: Callable[[Iterator[HeldBlock]], Result], sample: bool = False
) -> list[Result]:
    """Each thread's `work` on its blocks, kept or streamed."""
    holding = workspace.kept(BlockCache)
    hands: list[Iterator[HeldBlock]] = [itertools.chain(*hand) for hand in holding.hands[sample]]
    return workspace.map_threads(work, list(map(read_ahead, hands)) if holding.remote and not sample else hands)
