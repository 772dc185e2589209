"""Deals rows to SGD's lanes. The data alone decides the deal, so the result doesn't depend on the workers."""

import math
from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import TILE_ROWS, Ints, Mask
from gddist.execution.balancing import split_by_threads
from gddist.sources.parquet.shards import Shard

_ROWS_FOR_TWO_LANES, _MOST_AUTOMATIC_LANES = 400_000, 256
_SHARDS_PER_FAMILY = 256


def automatic_lanes(rows: int) -> int:
    """Averaging many lanes costs accuracy, so they double only as the rows quadruple."""
    return min(2 ** max(int(math.log(max(rows, 1) / _ROWS_FOR_TWO_LANES * 4, 4) + 1e-9), 0), _MOST_AUTOMATIC_LANES)


@dataclass(frozen=True)
class LaneAssignment:
    """One worker's part in the deal.

    Each shard's tiles go round a *family* of lanes, so every lane sees every part of sorted data. A worker decodes
    every shard of its lanes' families, and keeps its own tiles. Very large data has several families.
    """

    family_size: int
    families: int
    own: tuple[int, ...]

    def family(self, shard: Shard) -> range:
        first = shard.number % self.families * self.family_size
        return range(first, first + self.family_size)

    def tells_of(self, shard: Shard) -> bool:
        """Whether this is the one worker that reports what was done to the shard's rows."""
        return self.family(shard)[0] in self.own

    def cut(self, shard: Shard, first_row_id: int, rows: Mask) -> tuple[Mask, Ints]:
        """This worker's among a batch's `rows`, and the lane of each of their tiles."""
        count = int(np.count_nonzero(rows))
        turns = first_row_id // TILE_ROWS + np.arange(-(-count // TILE_ROWS))
        lanes = self.family(shard)[0] + turns % self.family_size
        kept, mask = np.isin(lanes, self.own), rows.copy()
        if not kept.all():
            mask[rows] = np.repeat(kept, TILE_ROWS)[:count]
        return mask, lanes[kept].astype(np.int16)


def assign_lanes(shards: list[Shard], lanes: int, threads: list[int]) -> list[tuple[list[Shard], LaneAssignment]]:
    """Each worker's shards and deal."""
    families = max(
        count
        for count in range(1, lanes + 1)
        if lanes % count == 0 and count <= max(len(shards) // _SHARDS_PER_FAMILY, 1)
    )
    deals = [
        LaneAssignment(lanes // families, families, tuple(own))
        for own in split_by_threads(range(lanes), lambda _: 1, threads)
    ]
    return [([shard for shard in shards if set(deal.family(shard)) & set(deal.own)], deal) for deal in deals]
