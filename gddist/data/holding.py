"""A worker's rows: loaded once, kept up to its memory budget, and read again beyond it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import psutil
import pyarrow as pa

from gddist.arrays import Ints, Mask
from gddist.data.block import Block, weights_or_ones
from gddist.data.draft import Draft, Rows
from gddist.data.encoding import Encoding
from gddist.data.footers import KeptFooters
from gddist.data.lanes import Deal
from gddist.data.reader import Reader
from gddist.data.recipe import Recipe
from gddist.data.scan import batches_of
from gddist.data.scratch import Scratch
from gddist.data.shards import Shard, shard_rows
from gddist.data.survey import Survey
from gddist.job.schema import Validation
from gddist.team import Workspace, deal

Result = TypeVar("Result")
HeldBlock = tuple[Block, bool]  # with whether its rows are validation rows
Unit = tuple[float, Iterable[HeldBlock]]  # blocks that one thread goes through, and what that costs

_BUDGET_SHARE = 0.85
_KERNEL_BYTES, _THREAD_BYTES = 150 << 20, 100 << 20  # what compiled code, and each reading thread, will need
_DECODING_COST = 20  # against a pass over the same rows in memory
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
    recipe: Recipe
    validation: Validation | None
    seed: int
    all_held_out: bool = False
    deal: Deal | None = None

    def parts(self, workspace: Workspace, shard: Shard) -> Iterator[tuple[Rows, list[Part]]]:
        for batch in batches_of(workspace, self.reader, shard):
            rows, parts = Rows(batch, self.recipe), []
            for mask, held_out in rows.split(self.validation, self.seed):
                own, lanes = self.deal.cut(shard, int(batch.row_ids[0]), mask) if self.deal else (mask, None)
                parts += [Part(own, held_out or self.all_held_out, lanes)] if own.any() else []
            yield rows, parts


@dataclass
class _LoadedShard:
    workspace: Workspace
    source: Source
    shard: Shard
    drafts: list[tuple[Draft, bool]] | None = field(default_factory=list)  # None: it is over the budget
    sample: list[tuple[Draft, bool]] = field(default_factory=list)
    lanes: list[Ints | None] = field(default_factory=list)  # of each training block

    def __iter__(self) -> Iterator[HeldBlock]:
        """Reads it again."""
        encoding = self.workspace.kept(Holding).encoding
        for rows, parts in self.source.parts(self.workspace, self.shard):
            yield from ((encoding.finish(rows.draft(part.rows)), part.held_out) for part in parts)


class Holding:
    encoding: Encoding

    def __init__(self) -> None:
        self.loaded: list[_LoadedShard] = []
        self.hands: dict[bool, list[list[Iterable[HeldBlock]]]] = {}  # by whether they hold the sample
        self.dealt: list[tuple[Block, Ints]] = []  # for sgd: the training blocks in order, with their tiles' lanes
        self.scratches: list[Scratch] = []

    def release(self) -> None:
        for scratch in self.scratches:
            scratch.release()


def load(workspace: Workspace, share: tuple[Sequence[Shard], Source], sample_stride: int) -> tuple[Survey, Survey]:
    """Surveys the training and the validation rows. Every `sample_stride`th row also joins the sample, if not 0."""
    shards, source = share
    hands = deal(shards, shard_rows, workspace.threads)
    needed = psutil.Process().memory_info().rss + _KERNEL_BYTES + _THREAD_BYTES * len(hands)
    budget = (workspace.memory * _BUDGET_SHARE - needed) / max(len(hands), 1)

    def load_hand(hand: Iterator[Shard]) -> tuple[list[_LoadedShard], Survey, Survey]:
        surveys, loaded, left = (Survey(source.recipe), Survey(source.recipe)), [], budget
        for shard in hand:
            loaded.append(_LoadedShard(workspace, source, shard))
            left -= _load_shard(loaded[-1], surveys, sample_stride, left)
        return loaded, *surveys

    training, validation = Survey(source.recipe), Survey(source.recipe)
    for loaded, trained, held_out in workspace.spread(load_hand, hands):
        workspace.kept(Holding).loaded += loaded
        training.absorb(trained)
        validation.absorb(held_out)
    return training, validation


def _load_shard(loaded: _LoadedShard, surveys: tuple[Survey, Survey], stride: int, budget: float) -> int:
    """Returns the bytes that it keeps."""
    size, source = 0, loaded.source
    for rows, parts in source.parts(loaded.workspace, loaded.shard):
        if not source.deal or source.deal.tells_of(loaded.shard):
            surveys[0].counts += rows.counts
            surveys[0].matched += rows.read
        for mask, held_out, lanes in parts:
            surveys[held_out].add(draft := rows.draft(mask))
            if stride and not held_out and (sampled := mask & _every(stride, rows)).any():
                loaded.sample.append((rows.draft(sampled), False))
            loaded.lanes += [] if held_out else [lanes]
            size += draft.nbytes
            if loaded.drafts is not None and size <= budget:
                loaded.drafts.append((draft, held_out))
            else:
                loaded.drafts = None
    return sum(draft.nbytes for draft, _ in (loaded.drafts or []) + loaded.sample)


def _every(stride: int, rows: Rows) -> Mask:
    chosen = np.zeros(len(rows.usable), bool)
    chosen[-rows.batch.row_ids[0] % stride :: stride] = True
    return chosen


def finish(workspace: Workspace, encoding: Encoding) -> tuple[int, int, float]:
    """Readies the blocks. Returns how many rows are beyond the budget, and the sample's rows and weight."""
    holding = workspace.kept(Holding)
    holding.encoding, shards = encoding, sorted(holding.loaded, key=lambda loaded: loaded.shard.number)
    holding.loaded = []

    def finished(drafts: list[tuple[Draft, bool]]) -> list[HeldBlock]:
        blocks = [(encoding.finish(draft), held_out) for draft, held_out in drafts]
        drafts.clear()
        return blocks

    def finish_hand(hand: Iterator[_LoadedShard]) -> dict[int, tuple[list[HeldBlock], list[HeldBlock]]]:
        return {id(one): (finished(one.drafts or []), finished(one.sample)) for one in hand}

    hands = deal(shards, lambda one: one.shard.rows, workspace.threads)
    blocks = {key: value for hand in workspace.spread(finish_hand, hands) for key, value in hand.items()}
    kept, sample = ([block for one in shards for block in blocks[id(one)][n]] for n in range(2))
    beyond = [one for one in shards if one.drafts is None]
    streamed: list[Unit] = [(_DECODING_COST * encoding.recipe.row_bytes * one.shard.rows, one) for one in beyond]
    if shards and shards[0].source.deal:
        streamed = _deal(workspace, shards, beyond, {key: own for key, (own, _) in blocks.items()})
    holding.hands = {False: _hands(workspace, kept, streamed), True: _hands(workspace, sample, [])}
    if not beyond or holding.scratches:
        workspace.kept(KeptFooters).pickles.clear()
        pa.default_memory_pool().release_unused()
    sample_weight = sum(float(weights_or_ones(block.weight, block.rows).sum()) for block, _ in sample)
    told = [one for one in beyond if not one.source.deal or one.source.deal.tells_of(one.shard)]
    return sum(one.shard.rows for one in told), sum(block.rows for block, _ in sample), sample_weight


def _deal(
    workspace: Workspace, shards: list[_LoadedShard], beyond: list[_LoadedShard], kept: dict[int, list[HeldBlock]]
) -> list[Unit]:
    """Lists the training blocks for sgd, with those beyond the budget moved to the worker's disk."""
    holding, hands = workspace.kept(Holding), deal(beyond, lambda one: one.shard.rows, workspace.threads)
    holding.scratches = workspace.spread(
        lambda hand: Scratch(workspace.scratch_folder, itertools.chain.from_iterable(hand)), hands
    )
    training = {key: (block for block, held_out in blocks if not held_out) for key, blocks in kept.items()}
    for hand, scratch in zip(hands, holding.scratches, strict=True):
        training |= dict.fromkeys(map(id, hand), (block for block, held_out in scratch.blocks if not held_out))
    holding.dealt = [(next(training[id(one)]), lanes) for one in shards for lanes in one.lanes if lanes is not None]
    return [(sum(block.nbytes for block, _ in scratch.blocks), scratch) for scratch in holding.scratches]


def _hands(workspace: Workspace, blocks: list[HeldBlock], streamed: list[Unit]) -> list[list[Iterable[HeldBlock]]]:
    units: list[Unit] = [*((held[0].nbytes, (held,)) for held in blocks), *streamed]
    threads = workspace.threads if sum(cost for cost, _ in units) > _ONE_THREAD_BYTES else 1
    return [[blocks for _, blocks in hand] for hand in deal(units, lambda unit: unit[0], threads)]


def over_blocks(
    workspace: Workspace, work: Callable[[Iterator[HeldBlock]], Result], sample: bool = False
) -> list[Result]:
    """Each thread's `work` on its blocks, kept or streamed."""
    return workspace.spread(work, [itertools.chain(*hand) for hand in workspace.kept(Holding).hands[sample]])
