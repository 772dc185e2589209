"""Some rows as they come from the files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gddist.core.arrays import TILE_ROWS, Ints, Mask
from gddist.options.values import Condition
from gddist.sources import filters
from gddist.sources.parquet.shards import Piece
from gddist.sources.tiles import Tiles

_BLOCK_BYTES = 8 << 20
_WIDE_ROWS, _WIDE_BYTES, _MOST_ROWS = 1 << 12, 32 << 20, 1 << 17


def batch_rows(row_bytes: int, tiled: bool = False) -> int:
    """Each column of a batch has its overhead, so wide rows get larger batches. Tiles need not fit in a cache."""
    rows = _WIDE_BYTES // row_bytes
    rows = rows if tiled else max(_BLOCK_BYTES // row_bytes, min(_WIDE_ROWS, rows))
    return min(max(rows // TILE_ROWS, 1) * TILE_ROWS, _MOST_ROWS)


@dataclass(frozen=True)
class Batch:
    table: pa.Table
    row_ids: Ints
    pieces: Sequence[Piece] = ()
    tiles: Tiles | None = None  # the plain numbers, if they went straight there. The table may then lack them
    partitions: Collection[str] = ()  # the columns that folders name

    def meets(self, conditions: Sequence[Condition]) -> Mask:
        return filters.holds(conditions, self.table, self.partitions)

    def where(self, kept: Mask) -> "Batch":
        if kept.all():
            return self
        tiles = self.tiles and self.tiles.take(np.flatnonzero(kept))
        return replace(self, table=self.table.filter(kept), row_ids=self.row_ids[kept], tiles=tiles)

    def place(self, row: int) -> str:
        """Where a row came from, for a message."""
        row_id = int(self.row_ids[row])
        for piece in self.pieces:
            if piece.start <= row_id - piece.row_id < piece.stop:
                return f"row {piece.file_row + row_id - piece.row_id + 1:,} of {piece.file.url}"
        return f"row {row_id + 1:,}"
