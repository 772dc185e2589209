"""Reads a shard as batches of bounded size, with the same column types whichever file they come from.

A row group that is too large to decode at once is streamed. Any other is decoded whole, a few columns at a time, and
its plain numbers go straight to tiles where they can, which halves the time for a wide table.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from gddist.core.errors import GddistError
from gddist.core.paths import filesystem
from gddist.execution.workspace import Workspace
from gddist.sources.batch import Batch, batch_rows
from gddist.sources.parquet.decoding import Decoder, decoding_bytes, typed
from gddist.sources.parquet.files import DataFile, version_of
from gddist.sources.parquet.footers import FileMetadata, KeptFooters, read_metadata
from gddist.sources.parquet.opening import opened, reading
from gddist.sources.parquet.partitions import PartitionColumn
from gddist.sources.parquet.shards import ParquetShard, Piece
from gddist.sources.selection import Selection
from gddist.sources.source import Reader
from gddist.sources.tiles import FLOAT_TYPES, Tiles, columns_of, slots_by_type
from gddist.sources.types import without_views

_SMALL_FILE_BYTES = 1 << 20
_BATCHES_IN_USE = 6


@dataclass(frozen=True)
class ParquetReader(Reader):
    selection: Selection
    types: dict[str, pa.DataType]  # of the selected columns
    partitions: dict[str, PartitionColumn]
    has_urls: bool

    @property
    def is_remote(self) -> bool:
        return self.has_urls

    @property
    def _batch_rows(self) -> int:
        return self.selection.batch_rows or batch_rows(self.selection.row_bytes)

    def release(self, workspace: Workspace) -> None:
        workspace.kept(KeptFooters).clear()

    def working_bytes(self, shard: ParquetShard) -> int:
        group = decoding_bytes(max(piece.stop for piece in shard.pieces), self.selection.row_bytes, self.types.values())
        return group + _BATCHES_IN_USE * min(self._batch_rows, shard.rows) * self.selection.row_bytes

    def batches(self, workspace: Workspace, shard: ParquetShard) -> Iterator[Batch]:
        """Reads the shard, joining small files and row groups, so that a batch is worth its overhead."""
        pending: list[Batch] = []
        rows, footers = 0, workspace.kept(KeptFooters)
        for file, pieces in itertools.groupby(shard.pieces, lambda piece: piece.file):
            for batch in self._read(file, list(pieces), footers.by_url.get(file.url)):
                if batch.tiles and pending:
                    yield self._joined(pending, shard)
                    pending, rows = [], 0
                if len(batch.row_ids):
                    pending.append(batch)
                if (rows := rows + len(batch.row_ids)) * 2 >= self._batch_rows or batch.tiles:
                    yield self._joined(pending, shard)
                    pending, rows = [], 0
        if pending:
            yield self._joined(pending, shard)

    def _joined(self, parts: list[Batch], shard: ParquetShard) -> Batch:
        if len(parts) == 1:
            return replace(parts[0], locate=shard.place)
        tables = [part.table for part in parts]
        if any(table.schema != tables[0].schema for table in tables):  # some hold dictionaries
            tables = [table.select(self._names).cast(self._schema) for table in tables]
        joined = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
        row_ids = np.concatenate([part.row_ids for part in parts])
        return Batch(joined, row_ids, shard.place, partitions=self.partitions)

    def _read(self, file: DataFile, pieces: list[Piece], metadata: FileMetadata | None) -> Iterator[Batch]:
        fs, path = filesystem(file.url)
        with reading(file):
            if version_of(fs.info(path)) != file.version:
                raise GddistError(f"{file.url} changed while the job was running. Submit the job again.")
        with opened(file) as source:
            if file.size <= _SMALL_FILE_BYTES:  # one read, not one for each column
                source = pa.BufferReader(source.read())
            metadata = metadata or read_metadata(source, file.size)
            decoder = Decoder(source, metadata, pieces, self._texts, self.partitions)
            for piece in pieces:
                whole = decoder.is_best_whole(piece, self.selection.row_bytes)
                if whole and self.selection.tiled and 2 * piece.rows >= self._batch_rows:
                    yield from self._tiled_batches(decoder, piece)
                    continue
                position, step = 0, _even_step(piece.stop, self._batch_rows)
                tables = self._sliced(decoder, piece, step) if whole else decoder.streamed(piece, self._names, step)
                for table in tables:
                    start, stop = max(position, piece.start), min(position + table.num_rows, piece.stop)
                    if start < stop:
                        yield self._prepared(table.slice(start - position, stop - start), piece.row_id + start)
                    if (position := position + table.num_rows) >= piece.stop:
                        break

    def _sliced(self, decoder: Decoder, piece: Piece, step: int) -> Iterator[pa.Table]:
        table = decoder.whole(piece, self._names)
        *firsts, last = range(0, piece.stop, step)
        yield from (table.slice(first, step) for first in firsts)
        if firsts:  # a copy, since the last batch is still in use while the next group is decoded
            table = table.take(np.arange(last, piece.stop))
        yield table

    def _tiled_batches(self, decoder: Decoder, piece: Piece) -> Iterator[Batch]:
        """Copies each number column to its tiles while it is in cache, so that its memory serves for the next."""
        beside = [name for name in self.types if name in self.selection.beside_tiles]
        table = decoder.whole(piece, beside).slice(piece.start, piece.rows)
        rest = self._prepared(table, piece.row_id + piece.start)
        if not (count := len(rest.row_ids)):
            return

        types = {
            name: decoder.float_type(piece, name, self.types[name])
            for name in self.types
            if name in self.selection.tiled
        }
        slots = slots_by_type({self.selection.tiled[name]: FLOAT_TYPES[type_] for name, type_ in types.items()})
        most = self.selection.batch_rows or batch_rows(self.selection.row_bytes, tiled=True)
        step, batches = _even_step(count, most), []
        for first in range(0, count, step):
            row_ids = rest.row_ids[first : first + step]
            rows = piece.start + first if count == piece.rows else row_ids - piece.row_id
            batches.append((rest.table.slice(first, step), row_ids, Tiles(len(row_ids), slots), rows))
        for run in decoder.runs(piece, list(types)):
            for columns in columns_of(typed(run, self.types), self.selection.tiled, types):
                for _, _, tiles, rows in batches:
                    tiles.put(columns, rows)
        while batches:  # letting go of each as it is yielded
            table, row_ids, tiles, _ = batches.pop(0)
            yield Batch(table, row_ids, tiles=tiles, partitions=self.partitions)

    @cached_property
    def _names(self) -> list[str]:
        return list(self.types)

    @cached_property
    def _texts(self) -> set[str]:
        return {name for name, type_ in self.types.items() if type_ == pa.string()}

    @cached_property
    def _schema(self) -> pa.Schema:
        return pa.schema(self.types)

    def _prepared(self, table: pa.Table, first_row_id: int) -> Batch:
        if pa.string_view() in table.schema.types or pa.binary_view() in table.schema.types:  # Arrow can't filter them
            table = table.cast(pa.schema({field.name: without_views(field.type) for field in table.schema}))
        batch = Batch(table, np.arange(first_row_id, first_row_id + table.num_rows), partitions=self.partitions)
        if self.selection.conditions:
            batch = batch.where(batch.meets(self.selection.conditions))
        if table.schema == self._schema:
            return batch
        return replace(batch, table=typed(batch.table, self.types, self.selection.as_written))


def _even_step(rows: int, most: int) -> int:
    return -(-rows // -(-rows // most))
