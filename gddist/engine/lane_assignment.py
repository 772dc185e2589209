"""Assigns rows to SGD's lanes. The data alone decides how, so the result doesn't depend on the workers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import TILE_ROWS, Ints, Mask
from gddist.execution.balancing import split_by_threads
from gddist.sources.source import Shard

_ROWS_FOR_TWO_LANES, _MOST_AUTOMATIC_LANES = 400_000, 256
_SHARDS_OF_ALIKE_GROUPS = 256


def automatic_lanes(rows: int) -> int:
    """The number of lanes. Averaging many costs accuracy, so they double only as the rows quadruple."""
    return min(2 ** max(int(math.log(max(rows, 1) / _ROWS_FOR_TWO_LANES * 4, 4) + 1e-9), 0), _MOST_AUTOMATIC_LANES)


@dataclass(frozen=True)
class LaneAssignment:
    """The lanes that one worker runs, and which rows are theirs.

    Shards go in turn to *groups* of lanes, and a shard's tiles in turn to the lanes of its group. A worker decodes the
    shards of its lanes' groups, and keeps its own tiles.
    """

    group_size: int
    groups: int
    own: tuple[int, ...]

    def group(self, shard: Shard) -> range:
        first = shard.number % self.groups * self.group_size
        return range(first, first + self.group_size)

    def reports(self, shard: Shard) -> bool:
        """Whether this is the one worker that reports what was done to the shard's rows."""
        return self.group(shard)[0] in self.own

    def cut(self, shard: Shard, first_row_id: int, rows: Mask) -> tuple[Mask, Ints]:
        """Picks this worker's among a batch's `rows`, and the lane of each of their tiles."""
        count = int(np.count_nonzero(rows))
        turns = first_row_id // TILE_ROWS + np.arange(-(-count // TILE_ROWS))
        lanes = self.group(shard)[0] + turns % self.group_size
        kept, mask = np.isin(lanes, self.own), rows.copy()
        if not kept.all():
            mask[rows] = np.repeat(kept, TILE_ROWS)[:count]
        return mask, lanes[kept].astype(np.int16)


def assign_lanes(
    shards: Sequence[Shard], lanes: int, threads: list[int], must_be_alike: bool
) -> list[tuple[list[Shard], LaneAssignment]]:
    """Each worker's shards and assignment.

    A lane has shards of its own, if there are enough. Lanes that `must_be_alike`, even on sorted data, share many.
    """
    most_groups = max(len(shards) // (_SHARDS_OF_ALIKE_GROUPS if must_be_alike else 1), 1)
    groups = max(count for count in range(1, lanes + 1) if lanes % count == 0 and count <= most_groups)
    assignments = [
        LaneAssignment(lanes // groups, groups, tuple(own))
        for own in split_by_threads(range(lanes), lambda _: 1, threads)
    ]
    return [
        ([shard for shard in shards if set(assignment.group(shard)) & set(assignment.own)], assignment)
        for assignment in assignments
    ]
