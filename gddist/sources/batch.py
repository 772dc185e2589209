"""Some rows as they come from a source."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gddist.core.arrays import TILE_ROWS, Ints, Mask
from gddist.options.values import Condition
from gddist.sources import filters
from gddist.sources.tiles import Tiles

_BLOCK_BYTES, _MOST_ROWS = 8 << 20, 1 << 17
_WIDE_ROWS, _WIDE_BYTES = 1 << 12, 32 << 20


def batch_rows(row_bytes: int, tiled: bool = False) -> int:
    """The rows in a batch. Wide rows get more bytes, as each column has its overhead; tiles need not fit a cache."""
    rows = _WIDE_BYTES // row_bytes
    rows = rows if tiled else max(_BLOCK_BYTES // row_bytes, min(_WIDE_ROWS, rows))
    return min(max(rows // TILE_ROWS, 1) * TILE_ROWS, _MOST_ROWS)


def _numbered(row_id: int) -> str:
    return f"row {row_id + 1:,}"


@dataclass(frozen=True)
class Batch:
    table: pa.Table
    row_ids: Ints  # each row's position in the whole source, before any filter
    locate: Callable[[int], str] = _numbered  # says where the row with an id is
    tiles: Tiles | None = None  # the plain numbers, if they went straight there. The table may then lack them
    partitions: Collection[str] = ()  # the columns that folders name

    def meets(self, conditions: Sequence[Condition]) -> Mask:
        return filters.holds(conditions, self.table, self.partitions)

    def where(self, kept: Mask) -> "Batch":
        if kept.all():
            return self
        tiles = self.tiles and self.tiles.take_each([np.flatnonzero(kept)])[0]
        return replace(self, table=self.table.filter(kept), row_ids=self.row_ids[kept], tiles=tiles)

    def place(self, row: int) -> str:
        """Where a row came from, for a message."""
        return self.locate(int(self.row_ids[row]))
