"""Cuts a catalog into shards: runs of consecutive rows, of about equal size."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from gddist.execution.balancing import split_by_threads
from gddist.execution.executor import Executor
from gddist.sources.parquet.catalog import Catalog
from gddist.sources.parquet.files import DataFile

_SHARD_BYTES = 64 << 20
_FEWEST_SHARDS = 16
_SHARDS_PER_THREAD = 4
_LEAST_SPLIT_BYTES = 1 << 20
_LEADING_GROUPS = (32, 256)


@dataclass(frozen=True)
class Piece:
    """Rows `start` to `stop` of one row group."""

    file: DataFile
    group: int
    start: int
    stop: int
    file_row: int  # where the group starts in its file
    row_id: int  # where it starts in the files taken together

    @property
    def rows(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Shard:
    number: int
    pieces: tuple[Piece, ...]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)


def shard_rows(shard: Shard) -> int:
    return shard.rows


def plan_shards(catalog: Catalog, row_bytes: int, executor: Executor) -> list[list[Shard]]:
    """Each worker's shards."""
    return split_by_threads(cut_shards(catalog, row_bytes, sum(executor.threads)), shard_rows, executor.threads)


def cut_shards(catalog: Catalog, row_bytes: int, threads: int) -> list[Shard]:
    goal = min(_SHARD_BYTES / row_bytes, catalog.rows / max(_FEWEST_SHARDS, _SHARDS_PER_THREAD * threads))
    # To reach the middle of a row group, a reader decodes all before it. So only split one that would idle threads.
    longest = max(math.ceil(catalog.rows / threads), _LEAST_SPLIT_BYTES // row_bytes)
    runs: list[list[Piece]] = []
    filled = math.inf
    for piece in _pieces(catalog, longest):
        if filled + piece.rows / 2 > goal:
            runs.append([])
            filled = 0
        runs[-1].append(piece)
        filled += piece.rows
    return [Shard(number, tuple(run)) for number, run in enumerate(runs)]


def leading_pieces(catalog: Catalog, rows: int) -> list[Piece]:
    """Up to about that many rows, from the start of row groups all over the data, since it may be sorted."""
    groups = _pieces(catalog, catalog.rows)
    wanted = np.clip(math.ceil(len(groups) * rows / catalog.rows), *_LEADING_GROUPS)
    chosen = [groups[n] for n in np.linspace(0, len(groups) - 1, min(wanted, len(groups))).round().astype(int)]
    share = min(rows / sum(piece.rows for piece in chosen), 1)
    return [replace(piece, stop=math.ceil(piece.stop * share)) for piece in chosen]


def leading_shards(catalog: Catalog, rows: int) -> list[Shard]:
    runs = split_by_threads(leading_pieces(catalog, rows), lambda piece: piece.rows, [1] * _FEWEST_SHARDS)
    return [Shard(number, tuple(run)) for number, run in enumerate(filter(None, runs))]


def _pieces(catalog: Catalog, longest: int) -> list[Piece]:
    pieces, row_id = [], 0
    for footer in catalog.footers:
        starts = [0, *itertools.accumulate(footer.group_rows)]
        for group in footer.groups:
            rows = footer.group_rows[group]
            parts = max(round(rows / longest), 1)
            cuts = [rows * part // parts for part in range(parts + 1)]
            pieces += [
                Piece(footer.file, group, start, stop, starts[group], row_id + starts[group])
                for start, stop in itertools.pairwise(cuts)
            ]
        row_id += starts[-1]
    return pieces
