"""Decodes one Parquet file's columns, with the job's types and the file's partition values."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gddist.data.files import DataFile
from gddist.data.numbers import float_type
from gddist.data.shards import Piece
from gddist.data.types import plain
from gddist.paths import is_url

_READ_BUFFER = 1 << 16  # with a buffer, Arrow reads a page at a time instead of a whole column chunk
_REMOTE_BUFFER = _SMALL_CHUNK_BYTES = 1 << 20
_WHOLE_GROUP_BYTES = 128 << 20
_STREAM_BYTES = 3 << 20  # a streamed column's dictionary and pages
_VALUES_AT_ONCE, _COLUMNS_AT_ONCE = 1 << 18, 256
_DICTIONARY_BYTES_PER_ROW = 4


class Decoder:
    def __init__(
        self, source: Any, metadata: pq.FileMetaData, pieces: Sequence[Piece], texts: set[str],
        partition_types: Mapping[str, pa.DataType],
    ) -> None:  # fmt: skip
        self._parquet = _open(source, pieces[0].file, pieces, metadata, texts)
        self._leaves: dict[str, list[int]] = {}
        for leaf, path in enumerate(self._parquet.column_paths):
            self._leaves.setdefault(path[0], []).append(leaf)
        self._partitions = {
            name: pa.scalar(value, pa.string()).cast(partition_types[name])
            for name, value in pieces[0].file.partitions.items()
            if name in partition_types and name not in self._leaves
        }

    def _rows(self, piece: Piece) -> int:
        return int(self._parquet.metadata.row_group(piece.group).num_rows)

    def is_best_whole(self, piece: Piece, row_bytes: int) -> bool:
        """Whether to decode all of the piece's row group at once."""
        return self._rows(piece) * row_bytes <= _WHOLE_GROUP_BYTES and 2 * piece.stop >= self._rows(piece)

    def float_type(self, piece: Piece, name: str, type_: pa.DataType) -> pa.DataType:
        """One that holds the column, as far as the footer tells."""
        if not pa.types.is_floating(type_) and name in self._leaves:
            found = self._parquet.metadata.row_group(piece.group).column(self._leaves[name][0]).statistics
            if found and found.has_min_max and found.has_null_count:
                return float_type(type_, found.null_count > 0, lambda: (found.min, found.max))
        return float_type(type_, True, tuple)

    def streamed(self, piece: Piece, names: Sequence[str], step: int) -> Iterator[pa.Table]:
        """From the start of the row group."""
        for batch in self._parquet.iter_batches(step, [piece.group], self._leaves_of(names), use_threads=False):
            yield self._with_partitions(pa.Table.from_batches([batch]), names)

    def runs(self, piece: Piece, names: Sequence[str]) -> Iterator[pa.Table]:
        """The whole row group, a few columns at a time: a decoder holds megabytes for each of its columns."""
        count = min(max(_VALUES_AT_ONCE // self._rows(piece), 1), _COLUMNS_AT_ONCE)
        for run in (names[first : first + count] for first in range(0, len(names), count)):
            table = self._parquet.read_row_groups([piece.group], self._leaves_of(run), use_threads=False)
            yield self._with_partitions(table, run)

    def whole(self, piece: Piece, names: Sequence[str]) -> pa.Table:
        parts = list(self.runs(piece, names)) or [self._parquet.read_row_groups([piece.group], [], use_threads=False)]
        if len(parts) == 1:
            return parts[0]
        return pa.table([c for part in parts for c in part.columns], [n for part in parts for n in part.column_names])

    def _leaves_of(self, names: Sequence[str]) -> list[int]:
        return list(itertools.chain(*(self._leaves.get(name, ()) for name in names)))

    def _with_partitions(self, table: pa.Table, names: Sequence[str]) -> pa.Table:
        for name, value in self._partitions.items():
            if name in names:
                table = table.append_column(name, pa.repeat(value, table.num_rows))
        return table


def decoding_bytes(rows: int, row_bytes: int, types: Collection[pa.DataType]) -> int:
    """About what a row group takes while it is decoded. `row_bytes` counts 4 for a number."""
    if rows * row_bytes > _WHOLE_GROUP_BYTES:
        return min(_STREAM_BYTES * len(types), 2 * rows * row_bytes)
    if any(pa.types.is_nested(type_) for type_ in types):
        return 2 * rows * row_bytes
    return rows * (row_bytes + 4 * sum(pa.types.is_primitive(type_) and type_.bit_width > 32 for type_ in types))


def typed(table: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    """Dictionaries stay as they are."""
    for n, (name, stored) in enumerate(zip(table.column_names, table.schema.types, strict=True)):
        if stored != types[name] and not (pa.types.is_dictionary(stored) and plain(stored) == types[name]):
            table = table.set_column(n, name, table[n].cast(types[name], safe=False))
    return table


def _open(
    source: Any, file: DataFile, pieces: Sequence[Piece], metadata: pq.FileMetaData, texts: set[str]
) -> pq.ParquetReader:
    groups = [metadata.row_group(piece.group) for piece in pieces]
    chunks = (groups[0].column(n) for n in range(groups[0].num_columns if texts else 0))
    # Arrow copies a growing dictionary for each batch, so text that is mostly distinct is read plain.
    compact = [
        n
        for n, chunk in enumerate(chunks)
        if chunk.path_in_schema in texts
        and chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and chunk.total_uncompressed_size < _DICTIONARY_BYTES_PER_ROW * groups[0].num_rows
    ]
    prefetch = is_url(file.url) and all(
        group.total_byte_size < _WHOLE_GROUP_BYTES and 2 * piece.stop >= group.num_rows
        for group, piece in zip(groups, pieces, strict=True)
    )
    buffered = not prefetch and any(g.total_byte_size > _SMALL_CHUNK_BYTES * g.num_columns for g in groups)
    parquet = pq.ParquetReader()
    parquet.open(
        source, metadata=metadata, read_dictionary=compact, pre_buffer=prefetch,
        buffer_size=(_REMOTE_BUFFER if is_url(file.url) else _READ_BUFFER) * buffered,
        page_checksum_verification=True,
    )  # fmt: skip
    return parquet
