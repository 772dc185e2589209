"""The order in which a lane of SGD takes its rows."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from gddist.core.arrays import TILE_ROWS, Floats, Ints
from gddist.design.block import Block
from gddist.options.sections import Optimizer

_GOLDEN = (math.sqrt(5) - 1) / 2
_FIRST, _ROWS = 1, 2


class Lane:
    def __init__(self, number: int, runs: Ints, optimizer: Optimizer, rounds: int) -> None:
        """`runs` lie within a tile each, in file order: (block, first row, rows, most sparse entries)."""
        self.number, self.rows = number, int(runs[:, _ROWS].sum())
        self._runs, self._optimizer, self._rounds = runs, optimizer, rounds
        self._pass: tuple[int, Ints, Ints] | None = None

    def _ordered(self, pass_number: int) -> tuple[Ints, Ints]:
        """A pass's runs, and where each ends. Golden-ratio strides cover the lane more evenly than chance would."""
        if not self._pass or self._pass[0] != pass_number:
            runs, count = self._runs, len(self._runs)
            if self._optimizer.shuffle:
                start = np.random.default_rng([self._optimizer.seed, self.number, pass_number]).integers(count)
                stride = next(n for n in range(round(count * _GOLDEN), 2 * count + 1) if math.gcd(n, count) == 1)
                runs = runs[(start + stride * np.arange(count)) % count]
            self._pass = pass_number, runs, np.cumsum(runs[:, _ROWS])
        return self._pass[1:]

    def round_runs(self, number: int) -> Ints:
        """The runs of one round: whole batches, but for the last of a pass."""
        pass_number, turn = divmod(number, self._rounds)
        runs, ends = self._ordered(pass_number)
        batch = self._optimizer.batch_size
        batches = -(-self.rows // batch)
        start, stop = (min(batches * n // self._rounds * batch, self.rows) for n in (turn, turn + 1))
        if start == stop:
            return runs[:0]
        first, last = np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop, "left")
        chosen, skipped = runs[first : last + 1].copy(), start - (ends[first] - runs[first, _ROWS])
        chosen[0, [_FIRST, _ROWS]] += skipped, -skipped
        chosen[-1, _ROWS] -= ends[last] - stop
        return chosen


def lanes_of(
    blocks: Iterable[tuple[Block, Ints]], optimizer: Optimizer, rounds: int, class_proportions: Floats | None
) -> list[Lane]:
    """Gathers each lane's tiles from the blocks, which come with their tiles' lanes."""
    by_lane: dict[int, list[tuple[Ints, Floats]]] = defaultdict(list)
    for number, (block, lanes) in enumerate(blocks):
        bounds = np.minimum(np.arange(len(lanes) + 1) * TILE_ROWS, block.rows)
        entries = np.diff(bounds) * block.codes.shape[1]
        entries += np.diff(block.sparse_starts[bounds]) if len(block.sparse_starts) else 0
        tiles = np.stack([np.full(len(lanes), number), bounds[:-1], np.diff(bounds), entries], axis=1).astype(np.int32)
        outcome = block.target if class_proportions is None else (class_proportions**-0.5)[block.target.astype(int)]
        sums = np.stack([np.add.reduceat(values, bounds[:-1]) for values in (outcome, outcome**2)], axis=1)
        for lane in np.unique(lanes).tolist():
            by_lane[lane].append((tiles[lanes == lane], sums[lanes == lane]))
    found = []
    for lane in sorted(by_lane):
        tiles, sums = map(np.concatenate, zip(*by_lane.pop(lane), strict=True))
        found.append(Lane(lane, _unclumped(tiles, sums) if optimizer.shuffle else tiles, optimizer, rounds))
    return found


def _unclumped(tiles: Ints, sums: Floats) -> Ints:
    """Cuts each tile into as many runs as its mean outcome is variances from the lane's, at most doubling their number.

    Sorting packs a rare outcome into a few tiles, which would otherwise reach a few rounds all at once.
    """
    rows = tiles[:, _ROWS]
    mean, square = sums.sum(axis=0) / rows.sum()
    variance = max(square - mean**2, 1e-12 * square, 1e-300)
    counts = np.clip((sums[:, 0] / rows - mean) ** 2 / variance, 1, rows).astype(int)
    runs, cuts = np.repeat(tiles, counts, axis=0), np.repeat(counts, counts)
    places = np.arange(len(runs)) - np.repeat(np.cumsum(counts) - counts, counts)
    start, stop = (runs[:, _ROWS] * place // cuts for place in (places, places + 1))
    runs[:, _FIRST] += start
    runs[:, _ROWS] = stop - start
    return runs
