"""Decodes one Parquet file's columns, with the job's types and the file's partition values."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gddist.core.paths import is_url
from gddist.sources.numbers import float_type
from gddist.sources.parquet.footers import INT96_UNIT, FileMetadata
from gddist.sources.parquet.partitions import PartitionColumn
from gddist.sources.parquet.shards import Piece
from gddist.sources.types import plain

_READ_BUFFER = 1 << 16  # with a buffer, Arrow reads a page at a time instead of a whole column chunk
_REMOTE_BUFFER = _SMALL_CHUNK_BYTES = 1 << 20
_WHOLE_GROUP_BYTES = 128 << 20
_STREAM_BYTES = 3 << 20  # a streamed column's dictionary and pages
_VALUES_AT_ONCE, _COLUMNS_AT_ONCE = 1 << 18, 256
_DICTIONARY_BYTES_PER_ROW = 6
_WRITERS_OF_DISTINCT_ENTRIES = ("parquet-cpp", "parquet-mr", "parquet-rs", "Polars")


class Decoder:
    """Decodes row groups. Text is read as dictionaries where that is safe, which spares hashing every row.

    Arrow merges a dictionary page's repeated entries but keeps the old indices, and DuckDB repeats one for each
    unused member of an enum. So unless the writer is known to repeat none, the indices must use every entry.
    """

    def __init__(
        self,
        source: Any,
        metadata: FileMetadata,
        pieces: Sequence[Piece],
        texts: set[str],
        partitions: Mapping[str, PartitionColumn],
    ) -> None:
        self._source, self._metadata, self._pieces = source, metadata, pieces
        self._dictionary_leaves = _compact_text_leaves(metadata, pieces[0], texts)
        self._parquet = _open(source, metadata.parquet, pieces, list(self._dictionary_leaves.values()))
        self._trusted = (metadata.parquet.created_by or "").startswith(_WRITERS_OF_DISTINCT_ENTRIES)
        self._leaves: dict[str, list[int]] = {}
        for leaf, path in enumerate(self._parquet.column_paths):
            self._leaves.setdefault(path[0], []).append(leaf)
        self._partitions = {
            name: partitions[name].value(text)
            for name, text in pieces[0].file.partitions.items()
            if name in partitions and name not in self._leaves
        }

    def _read_as_plain(self, names: Collection[str]) -> None:
        self._dictionary_leaves = {name: leaf for name, leaf in self._dictionary_leaves.items() if name not in names}
        leaves = list(self._dictionary_leaves.values())
        self._parquet = _open(self._source, self._metadata.parquet, self._pieces, leaves)

    def _unchecked_dictionaries(self, names: Sequence[str]) -> list[str]:
        return [] if self._trusted else [name for name in names if name in self._dictionary_leaves]

    def _rows(self, piece: Piece) -> int:
        return int(self._parquet.metadata.row_group(piece.group).num_rows)

    def is_best_whole(self, piece: Piece, row_bytes: int) -> bool:
        """Whether to decode all of the piece's row group at once."""
        return self._rows(piece) * row_bytes <= _WHOLE_GROUP_BYTES and 2 * piece.stop >= self._rows(piece)

    def float_type(self, piece: Piece, name: str, type_: pa.DataType) -> pa.DataType:
        """The narrowest float type that stores the column exactly, as far as the footer tells."""
        if not pa.types.is_floating(type_) and name in self._leaves and not self._metadata.has_encrypted_columns:
            found = self._parquet.metadata.row_group(piece.group).column(self._leaves[name][0]).statistics
            if found and found.has_min_max and found.has_null_count:
                return float_type(type_, found.null_count > 0, lambda: (found.min, found.max))
        return float_type(type_, True, tuple)

    def streamed(self, piece: Piece, names: Sequence[str], step: int) -> Iterator[pa.Table]:
        """Decodes `step` rows at a time, from the start of the row group."""
        if unchecked := self._unchecked_dictionaries(names):  # no batch shows all the indices
            self._read_as_plain(unchecked)
        for batch in self._parquet.iter_batches(step, [piece.group], self._leaves_of(names), use_threads=False):
            yield self._with_partitions(pa.Table.from_batches([batch]), names)

    def runs(self, piece: Piece, names: Sequence[str]) -> Iterator[pa.Table]:
        """The whole row group, a few columns at a time: a decoder holds megabytes for each of its columns."""
        count = min(max(_VALUES_AT_ONCE // self._rows(piece), 1), _COLUMNS_AT_ONCE)
        for run in (names[first : first + count] for first in range(0, len(names), count)):
            table = self._parquet.read_row_groups([piece.group], self._leaves_of(run), use_threads=False)
            if doubtful := [name for name in self._unchecked_dictionaries(run) if not _uses_every_entry(table[name])]:
                self._read_as_plain(doubtful)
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


def typed(table: pa.Table, types: Mapping[str, pa.DataType], as_written: Collection[str] = ()) -> pa.Table:
    """Casts all but dictionaries to `types`. In `as_written`, a float32 or decimal 0.1 becomes the float64 0.1."""
    for n, (name, stored) in enumerate(zip(table.column_names, table.schema.types, strict=True)):
        if stored != types[name] and not (pa.types.is_dictionary(stored) and plain(stored) == types[name]):
            column = table[n]
            if name in as_written and (plain(stored) == pa.float32() or pa.types.is_decimal(plain(stored))):
                column = column.cast(plain(stored)).cast(pa.string())
            table = table.set_column(n, name, column.cast(types[name], safe=types[name] == pa.string()))
    return table


def _uses_every_entry(column: pa.ChunkedArray) -> bool:
    for chunk in column.chunks:
        uses = np.bincount(np.asarray(chunk.indices.drop_null()))
        if len(uses) != len(chunk.dictionary) or not uses.all():
            return False
    return True


def _compact_text_leaves(metadata: FileMetadata, piece: Piece, texts: set[str]) -> dict[str, int]:
    """The text columns to read as dictionaries: not mostly distinct ones, whose dictionary each batch would copy."""
    if not texts or metadata.has_encrypted_columns:
        return {}
    group = metadata.parquet.row_group(piece.group)
    return {
        chunk.path_in_schema: leaf
        for leaf, chunk in enumerate(map(group.column, range(group.num_columns)))
        if chunk.path_in_schema in texts
        and chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and chunk.total_uncompressed_size < _DICTIONARY_BYTES_PER_ROW * group.num_rows
    }


def _open(source: Any, metadata: pq.FileMetaData, pieces: Sequence[Piece], dictionaries: list[int]) -> pq.ParquetReader:
    file, groups = pieces[0].file, [metadata.row_group(piece.group) for piece in pieces]
    prefetch = is_url(file.url) and all(
        group.total_byte_size < _WHOLE_GROUP_BYTES and 2 * piece.stop >= group.num_rows
        for group, piece in zip(groups, pieces, strict=True)
    )
    buffered = not prefetch and any(g.total_byte_size > _SMALL_CHUNK_BYTES * g.num_columns for g in groups)
    buffer_size = _REMOTE_BUFFER if is_url(file.url) else _READ_BUFFER
    parquet = pq.ParquetReader()
    parquet.open(
        source,
        metadata=metadata,
        read_dictionary=dictionaries,
        pre_buffer=prefetch,
        buffer_size=buffer_size if buffered else 0,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=INT96_UNIT,
    )
    return parquet
