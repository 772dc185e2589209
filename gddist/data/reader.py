"""Streams a shard as Arrow tables of bounded size, with the same column types whichever file they come from."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gddist.arrays import Ints, Mask
from gddist.data import filters
from gddist.data.block import TILE_ROWS
from gddist.data.catalog import Catalog
from gddist.data.files import DataFile, version_of
from gddist.data.footers import KeptFooters, opened
from gddist.data.shards import Piece, Shard
from gddist.data.types import plain
from gddist.errors import GddistError
from gddist.job.values import Condition
from gddist.paths import filesystem, is_url

_BLOCK_BYTES = 8 << 20
_WIDE_ROWS, _WIDE_BYTES, _MOST_ROWS = 1 << 12, 32 << 20, 1 << 17
_READ_BUFFER = 1 << 16  # with a buffer, Arrow reads a page at a time instead of a whole column chunk
_REMOTE_BUFFER = _SMALL_CHUNK_BYTES = 1 << 20
_SMALL_FILE_BYTES, _WHOLE_GROUP_BYTES = 1 << 20, 128 << 20
_VALUES_AT_ONCE, _COLUMNS_AT_ONCE = 1 << 18, 256
_DICTIONARY_BYTES_PER_ROW = 4


def batch_rows(row_bytes: int) -> int:
    """Each column of a batch has its overhead, so wide rows get larger batches."""
    rows = max(_BLOCK_BYTES // row_bytes, min(_WIDE_ROWS, _WIDE_BYTES // row_bytes))
    return min(max(rows // TILE_ROWS, 1) * TILE_ROWS, _MOST_ROWS)


@dataclass(frozen=True)
class Batch:
    table: pa.Table
    row_ids: Ints
    pieces: Sequence[Piece] = ()

    def where(self, kept: Mask) -> "Batch":
        return self if kept.all() else Batch(self.table.filter(kept), self.row_ids[kept], self.pieces)

    def place(self, row: int) -> str:
        """Where a row came from, for a message."""
        row_id = int(self.row_ids[row])
        for piece in self.pieces:
            if piece.start <= row_id - piece.row_id < piece.stop:
                return f"row {piece.file_row + row_id - piece.row_id + 1:,} of {piece.file.url}"
        return f"row {row_id + 1:,}"


@dataclass(frozen=True)
class Reader:
    types: dict[str, pa.DataType]  # the columns to read
    partition_types: dict[str, pa.DataType]
    conditions: Sequence[Condition]
    row_bytes: int
    batch_rows: int
    remote: bool  # whether reads wait on a network

    @classmethod
    def of(cls, catalog: Catalog, columns: Sequence[str], conditions: Sequence[Condition], row_bytes: int) -> "Reader":
        names = {*columns, *(condition[0] for condition in conditions)}
        types = {name: catalog.type_of(name) for name in catalog.columns if name in names}
        remote = any(is_url(footer.file.url) for footer in catalog.footers)
        return cls(types, catalog.partition_types, conditions, row_bytes, batch_rows(row_bytes), remote)

    def batches(self, shard: Shard, footers: KeptFooters) -> Iterator[Batch]:
        """Small files and row groups are joined, so that a batch is worth its overhead."""
        pending: list[Batch] = []
        rows = 0
        for file, pieces in itertools.groupby(shard.pieces, lambda piece: piece.file):
            for batch in self._read(file, list(pieces), footers.by_url.get(file.url)):
                if len(batch.row_ids):
                    pending.append(batch)
                if (rows := rows + len(batch.row_ids)) * 2 >= self.batch_rows:
                    yield self._joined(pending, shard)
                    pending, rows = [], 0
        if pending:
            yield self._joined(pending, shard)

    def _joined(self, parts: list[Batch], shard: Shard) -> Batch:
        if len(parts) == 1:
            return replace(parts[0], pieces=shard.pieces)
        tables = [part.table for part in parts]
        if any(table.schema != tables[0].schema for table in tables):  # some hold dictionaries
            tables = [table.cast(self._schema) for table in tables]
        joined = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
        return Batch(joined, np.concatenate([part.row_ids for part in parts]), shard.pieces)

    def _read(self, file: DataFile, pieces: list[Piece], metadata: pq.FileMetaData | None) -> Iterator[Batch]:
        fs, path = filesystem(file.url)
        with opened(file) as source:
            if version_of(fs.info(path)) != file.version:
                raise GddistError(f"{file.url} changed while the job was running. Submit the job again.")
            if file.size <= _SMALL_FILE_BYTES:  # one read, not one for each column
                source = pa.BufferReader(source.read())
            parquet = self._open(source, file, pieces, metadata or pq.read_metadata(source))
            leaves = [n for n, path in enumerate(parquet.column_paths) if path[0] in self.types]
            for piece in pieces:
                position = 0
                for decoded in self._decoded(parquet, piece, leaves):
                    start, stop = max(position, piece.start), min(position + decoded.num_rows, piece.stop)
                    if start < stop:
                        table = decoded.slice(start - position, stop - start)
                        yield self._prepared(table, file, np.arange(piece.row_id + start, piece.row_id + stop))
                    if (position := position + decoded.num_rows) >= piece.stop:
                        break

    def _decoded(self, parquet: pq.ParquetReader, piece: Piece, leaves: list[int]) -> Iterator[pa.Table]:
        rows = parquet.metadata.row_group(piece.group).num_rows
        step = -(-piece.stop // -(-piece.stop // self.batch_rows))
        if rows * self.row_bytes > _WHOLE_GROUP_BYTES or 2 * piece.stop < rows:
            batches = parquet.iter_batches(step, [piece.group], leaves, use_threads=False)
            yield from (pa.Table.from_batches([batch]) for batch in batches)
            return
        # A decoder holds megabytes for each of its columns, so they are cheaper whole and a few at a time.
        paths, count = parquet.column_paths, min(max(_VALUES_AT_ONCE // rows, 1), _COLUMNS_AT_ONCE)
        columns = [list(run) for _, run in itertools.groupby(leaves, lambda n: paths[n][0])]
        runs = (columns[first : first + count] for first in range(0, len(columns), count))
        table = _side_by_side(
            [parquet.read_row_groups([piece.group], list(itertools.chain(*run)), use_threads=False) for run in runs]
        )
        *firsts, last = range(0, piece.stop, step)
        yield from (table.slice(first, step) for first in firsts)
        if firsts:  # a copy, since the last batch is still in hand while the next group is decoded
            table = table.take(np.arange(last, piece.stop))
        yield table

    def _open(self, source: Any, file: DataFile, pieces: list[Piece], metadata: pq.FileMetaData) -> pq.ParquetReader:
        groups = [metadata.row_group(piece.group) for piece in pieces]
        chunks = (groups[0].column(n) for n in range(groups[0].num_columns if self._texts else 0))
        # Arrow copies a growing dictionary for each batch, so text that is mostly distinct is read plain.
        compact = [
            n
            for n, chunk in enumerate(chunks)
            if chunk.path_in_schema in self._texts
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

    @cached_property
    def _texts(self) -> set[str]:
        return {name for name, type_ in self.types.items() if type_ == pa.string()}

    @cached_property
    def _schema(self) -> pa.Schema:
        return pa.schema(self.types)

    def _prepared(self, table: pa.Table, file: DataFile, row_ids: Ints) -> Batch:
        for name, value in file.partitions.items():
            if name in self.types and name not in table.column_names:
                column = pa.repeat(pa.scalar(value, pa.string()).cast(self.partition_types[name]), len(row_ids))
                table = table.append_column(name, column)
        batch = Batch(table, row_ids)
        if self.conditions:
            batch = batch.where(filters.holds(self.conditions, table))
        if batch.table.schema == self._schema:
            return batch
        table = batch.table.select(list(self.types))
        for n, (stored, (name, wanted)) in enumerate(zip(table.schema.types, self.types.items(), strict=True)):
            if stored != wanted and not (pa.types.is_dictionary(stored) and plain(stored) == wanted):
                table = table.set_column(n, name, table[n].cast(wanted, safe=False))
        return replace(batch, table=table)


def _side_by_side(parts: list[pa.Table]) -> pa.Table:
    if len(parts) == 1:
        return parts[0]
    return pa.table([c for part in parts for c in part.columns], [n for part in parts for n in part.column_names])
