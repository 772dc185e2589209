"""A worker's rows: loaded once, kept up to its memory budget, and read again beyond it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import psutil
import pyarrow as pa

from gddist.arrays import Mask
from gddist.data.block import Block, weights_or_ones
from gddist.data.draft import Draft, Rows
from gddist.data.encoding import Encoding
from gddist.data.footers import KeptFooters
from gddist.data.reader import Reader
from gddist.data.recipe import Recipe
from gddist.data.scan import batches_of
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


@dataclass(frozen=True)
class Source:
    """How to get training and validation rows from a catalog's shards."""

    reader: Reader
    recipe: Recipe
    validation: Validation | None
    seed: int
    all_held_out: bool = False

    def parts(self, workspace: Workspace, shard: Shard) -> Iterator[tuple[Rows, list[tuple[Mask, bool]]]]:
        for batch in batches_of(workspace, self.reader, shard):
            rows = Rows(batch, self.recipe)
            yield rows, [(mask, held or self.all_held_out) for mask, held in rows.split(self.validation, self.seed)]


@dataclass
class _Streamed:
    workspace: Workspace
    source: Source
    shard: Shard

    def __iter__(self) -> Iterator[HeldBlock]:
        encoding = self.workspace.kept(Holding).encoding
        for rows, parts in self.source.parts(self.workspace, self.shard):
            yield from ((encoding.finish(rows.draft(mask)), held_out) for mask, held_out in parts)


@dataclass
class _Load:
    """What one thread has loaded."""

    training: Survey
    validation: Survey
    kept: list[tuple[Draft, bool]] = field(default_factory=list)
    sample: list[tuple[Draft, bool]] = field(default_factory=list)
    streamed: list[_Streamed] = field(default_factory=list)


class Holding:
    encoding: Encoding

    def __init__(self) -> None:
        self.loads: list[_Load] = []
        self.hands: dict[bool, list[list[Iterable[HeldBlock]]]] = {}  # by whether they hold the sample


def load(workspace: Workspace, shards: Sequence[Shard], source: Source, sample_stride: int) -> tuple[Survey, Survey]:
    """Surveys the training and the validation rows. Every `sample_stride`th row also joins the sample, if not 0."""
    hands = deal(shards, shard_rows, workspace.threads)
    needed = psutil.Process().memory_info().rss + _KERNEL_BYTES + _THREAD_BYTES * len(hands)
    budget = (workspace.memory * _BUDGET_SHARE - needed) / max(len(hands), 1)
    loads = workspace.spread(lambda hand: _load_hand(workspace, hand, source, sample_stride, budget), hands)
    workspace.kept(Holding).loads += loads
    training, validation = Survey(source.recipe), Survey(source.recipe)
    for one in loads:
        training.absorb(one.training)
        validation.absorb(one.validation)
    return training, validation


def _load_hand(workspace: Workspace, shards: Iterator[Shard], source: Source, stride: int, budget: float) -> _Load:
    loaded = _Load(Survey(source.recipe), Survey(source.recipe))
    for shard in shards:
        kept: list[tuple[Draft, bool]] | None = []
        size = 0
        for rows, parts in source.parts(workspace, shard):
            loaded.training.counts += rows.counts
            loaded.training.matched += rows.read
            for mask, held_out in parts:
                draft = rows.draft(mask)
                (loaded.validation if held_out else loaded.training).add(draft)
                if stride and not held_out and (sampled := mask & _every(stride, rows)).any():
                    loaded.sample.append((rows.draft(sampled), False))
                    budget -= loaded.sample[-1][0].nbytes
                size += draft.nbytes
                if kept is not None and size <= budget:
                    kept.append((draft, held_out))
                else:
                    kept = None
        if kept is None:
            loaded.streamed.append(_Streamed(workspace, source, shard))
        else:
            loaded.kept += kept
            budget -= size
    return loaded


def _every(stride: int, rows: Rows) -> Mask:
    chosen = np.zeros(len(rows.usable), bool)
    chosen[-rows.batch.row_ids[0] % stride :: stride] = True
    return chosen


def finish(workspace: Workspace, encoding: Encoding) -> tuple[int, int, float]:
    """Readies the blocks. Returns how many rows will be read again at each pass, and the sample's rows and weight."""
    holding = workspace.kept(Holding)
    holding.encoding = encoding
    loads, holding.loads = holding.loads, []

    def finished(drafts: list[tuple[Draft, bool]]) -> list[HeldBlock]:
        blocks = []
        while drafts:  # popped, so that each draft's own codes are freed as it goes
            draft, held_out = drafts.pop()
            blocks.append((encoding.finish(draft), held_out))
        return blocks[::-1]

    def finish_hand(hand: Iterator[_Load]) -> tuple[list[HeldBlock], list[HeldBlock]]:
        done = [(finished(one.kept), finished(one.sample)) for one in hand]
        return [block for kept, _ in done for block in kept], [block for _, sample in done for block in sample]

    done = workspace.spread(finish_hand, deal(loads, lambda one: len(one.kept), workspace.threads))
    kept, sample = ([block for hand in done for block in hand[n]] for n in range(2))
    streamed = [part for one in loads for part in one.streamed]
    row_cost = _DECODING_COST * encoding.recipe.row_bytes
    holding.hands = {
        False: _hands(workspace, kept, [(row_cost * part.shard.rows, part) for part in streamed]),
        True: _hands(workspace, sample, []),
    }
    if not streamed:
        workspace.kept(KeptFooters).pickles.clear()
        pa.default_memory_pool().release_unused()
    sample_weight = sum(float(weights_or_ones(block.weight, block.rows).sum()) for block, _ in sample)
    return sum(part.shard.rows for part in streamed), sum(block.rows for block, _ in sample), sample_weight


def _hands(workspace: Workspace, blocks: list[HeldBlock], streamed: list[Unit]) -> list[list[Iterable[HeldBlock]]]:
    units: list[Unit] = [*((held[0].nbytes, (held,)) for held in blocks), *streamed]
    threads = workspace.threads if sum(cost for cost, _ in units) > _ONE_THREAD_BYTES else 1
    return [[blocks for _, blocks in hand] for hand in deal(units, lambda unit: unit[0], threads)]


def over_blocks(
    workspace: Workspace, work: Callable[[Iterator[HeldBlock]], Result], sample: bool = False
) -> list[Result]:
    """Each thread's `work` on its blocks, kept or streamed."""
    return workspace.spread(work, [itertools.chain(*hand) for hand in workspace.kept(Holding).hands[sample]])
