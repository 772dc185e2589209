"""Cuts Parquet files into shards: runs of consecutive rows, of about equal size."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gddist.execution.balancing import split_by_threads
from gddist.sources.parquet.files import DataFile
from gddist.sources.parquet.footers import Footer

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
class ParquetShard:
    number: int
    pieces: tuple[Piece, ...]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    def place(self, row_id: int) -> str:
        """Where one of its rows is, for a message."""
        piece = next(piece for piece in self.pieces if piece.start <= row_id - piece.row_id < piece.stop)
        return f"row {piece.file_row + row_id - piece.row_id + 1:,} of {piece.file.url}"


def unpruned_rows(footers: Sequence[Footer]) -> int:
    return sum(footer.group_rows[group] for footer in footers for group in footer.groups)


def cut_shards(footers: Sequence[Footer], row_bytes: int, threads: int) -> list[ParquetShard]:
    total = unpruned_rows(footers)
    goal = min(_SHARD_BYTES / row_bytes, total / max(_FEWEST_SHARDS, _SHARDS_PER_THREAD * threads))
    # To reach the middle of a row group, a reader decodes all before it. So only split one that would idle threads.
    longest = max(math.ceil(total / threads), _LEAST_SPLIT_BYTES // row_bytes)
    runs: list[list[Piece]] = []
    filled = math.inf
    for piece in _pieces(footers, longest):
        if filled + piece.rows / 2 > goal:
            runs.append([])
            filled = 0
        runs[-1].append(piece)
        filled += piece.rows
    return [ParquetShard(number, tuple(run)) for number, run in enumerate(runs)]


def _leading_pieces(footers: Sequence[Footer], rows: int) -> list[Piece]:
    """Up to about that many rows, from the start of row groups all over the data, since it may be sorted."""
    total = unpruned_rows(footers)
    groups = _pieces(footers, total)
    wanted = np.clip(math.ceil(len(groups) * rows / total), *_LEADING_GROUPS)
    chosen = [groups[n] for n in np.linspace(0, len(groups) - 1, min(wanted, len(groups))).round().astype(int)]
    fraction = min(rows / sum(piece.rows for piece in chosen), 1)
    return [replace(piece, stop=math.ceil(piece.stop * fraction)) for piece in chosen]


def leading_shards(footers: Sequence[Footer], rows: int) -> list[ParquetShard]:
    runs = split_by_threads(_leading_pieces(footers, rows), lambda piece: piece.rows, [1] * _FEWEST_SHARDS)
    return [ParquetShard(number, tuple(run)) for number, run in enumerate(filter(None, runs))]


def _pieces(footers: Sequence[Footer], longest: int) -> list[Piece]:
    pieces, row_id = [], 0
    for footer in footers:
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
