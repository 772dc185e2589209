"""A worker's lanes of SGD, with the memory that its rounds read and write."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import TILE_ROWS, Floats, Ints
from gddist.design.block import Block
from gddist.engine.kernels.gather import Buffer, addresses, gather_rows, new_buffer
from gddist.engine.lane import Lane, lanes_of
from gddist.engine.scratch import Scratch
from gddist.families.family import Family
from gddist.options.sections import Optimizer

_BUFFER_TILES, _BUFFER_VALUES = (16, 128), 1 << 21


@dataclass(frozen=True)
class Setup:
    family: Family
    optimizer: Optimizer
    rounds: int  # in a pass
    free: Ints
    positions: Ints  # by slot: its place among those that adaptive steps move, or -1
    classes: int
    centres: Floats
    factors: Floats  # by slot: from a centred feature to the job's coordinates; 0 where the coefficient is fixed
    unit_weight: float
    class_proportions: Floats | None  # for multinomial


class WorkerLanes:
    """The lanes and their blocks. The kernel reads by raw address, so this keeps the blocks alive while it is used."""

    def __init__(self, setup: Setup, blocks: Sequence[tuple[Block, Ints]], scratches: Sequence[Scratch]) -> None:
        """Each block comes with its tiles' lanes. `scratches` are the files that any of them are mapped from."""
        self.setup = setup
        self._blocks, self._scratches = tuple(blocks), tuple(scratches)
        self._addresses = np.array([addresses(block) for block, _ in self._blocks], np.int64)
        self._buffers: dict[int, Buffer] = {}
        self.lanes = lanes_of(self._each_block(), setup.optimizer, setup.rounds, setup.class_proportions)

    def _each_block(self) -> Iterator[tuple[Block, Ints]]:
        for block in self._blocks:
            yield block
            self._release_pages()

    def _release_pages(self) -> None:
        for scratch in self._scratches:
            scratch.release()

    def _buffer(self, rows: int, entries: int) -> Buffer:
        """This thread's buffer. It is reused, because fresh pages are slow."""
        kept = self._buffers.get(thread := threading.get_ident())
        if not kept or len(kept.facts) < rows or len(kept.slots) < entries:
            kept = self._buffers[thread] = new_buffer(rows + TILE_ROWS, entries * 5 // 4, len(self.setup.centres))
        return kept

    def shuffled(self, lane: Lane, number: int, runs: Ints) -> Iterator[tuple[Buffer, Ints, bool]]:
        """A round's rows, a buffer at a time, with the order to take them in and whether the buffer is the last."""
        setup = self.setup
        tiles = np.clip(_BUFFER_VALUES // (TILE_ROWS * len(setup.centres)), *_BUFFER_TILES)
        parts = np.array_split(runs, -(-len(runs) // tiles))
        rows, entries = np.max([part[:, 2:].sum(axis=0) for part in parts], axis=0)
        buffer, rng = self._buffer(rows, entries), np.random.default_rng([setup.optimizer.seed, lane.number, number, 0])
        mixed = (rng.permutation(rows) if setup.optimizer.shuffle else np.arange(rows)).astype(np.uint32)
        for part in parts:
            gather_rows(self._addresses, part, setup.centres, setup.factors, buffer)
            self._release_pages()
            yield buffer, mixed[mixed < int(part[:, 2].sum())], part is parts[-1]
