"""Streams a shard as batches of bounded size, with the same column types whichever file they come from."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from gddist.core.errors import GddistError
from gddist.core.paths import filesystem, is_url
from gddist.design.design import Design
from gddist.options.values import Condition
from gddist.sources.batch import Batch, batch_rows
from gddist.sources.parquet.catalog import Catalog
from gddist.sources.parquet.decoding import Decoder, decoding_bytes, typed
from gddist.sources.parquet.files import DataFile, version_of
from gddist.sources.parquet.footers import FileMetadata, KeptFooters, read_metadata
from gddist.sources.parquet.opening import opened, reading
from gddist.sources.parquet.partitions import PartitionColumn
from gddist.sources.parquet.shards import Piece, Shard
from gddist.sources.tiles import FLOAT_TYPES, Tiles, columns_of, slots_by_type
from gddist.sources.types import without_views

_SMALL_FILE_BYTES = 1 << 20
_BATCHES_IN_HAND = 6


@dataclass(frozen=True)
class Reader:
    types: dict[str, pa.DataType]  # the columns to read
    partitions: dict[str, PartitionColumn]
    conditions: Sequence[Condition]
    row_bytes: int
    batch_rows: int
    remote: bool  # whether reads wait on a network
    tiled: dict[str, int] = field(default_factory=dict)  # the columns that may go straight to tiles, and their slots
    beside_tiles: Sequence[str] = ()  # those that the table then holds
    as_written: frozenset[str] = frozenset()  # numbers that become levels or bins, where the last digit counts

    @classmethod
    def of(cls, catalog: Catalog, columns: Sequence[str], conditions: Sequence[Condition], row_bytes: int) -> "Reader":
        names = {*columns, *(condition[0] for condition in conditions)}
        types = {name: catalog.type_of(name) for name in catalog.columns if name in names}
        partitions = {name: column for name, column in catalog.partitions.items() if name in names}
        remote = any(is_url(footer.file.url) for footer in catalog.footers)
        return cls(types, partitions, conditions, row_bytes, batch_rows(row_bytes), remote)

    @classmethod
    def of_model(
        cls, catalog: Catalog, design: Design, others: Sequence[str], conditions: Sequence[Condition]
    ) -> "Reader":
        """For the design's features, and `others`."""
        reader = cls.of(catalog, [*design.feature_columns, *others], conditions, design.row_bytes)
        reader = replace(reader, as_written=frozenset(f.column for term in design.other_terms for f in term.factors))
        if any(term.dense for term in design.other_terms):  # they share the tiles, and are worked out from the table
            return reader
        needed = {*others, *(c[0] for c in conditions), *(name for term in design.other_terms for name in term.columns)}
        return replace(
            reader, tiled=design.plain_numbers, beside_tiles=[name for name in reader.types if name in needed]
        )

    def working_bytes(self, shard: Shard) -> int:
        """About the most that reading the shard takes at one time."""
        group = decoding_bytes(max(piece.stop for piece in shard.pieces), self.row_bytes, self.types.values())
        return group + _BATCHES_IN_HAND * min(self.batch_rows, shard.rows) * self.row_bytes

    def batches(self, shard: Shard, footers: KeptFooters) -> Iterator[Batch]:
        """Small files and row groups are joined, so that a batch is worth its overhead."""
        pending: list[Batch] = []
        rows = 0
        for file, pieces in itertools.groupby(shard.pieces, lambda piece: piece.file):
            for batch in self._read(file, list(pieces), footers.by_url.get(file.url)):
                if batch.tiles and pending:
                    yield self._joined(pending, shard)
                    pending, rows = [], 0
                if len(batch.row_ids):
                    pending.append(batch)
                if (rows := rows + len(batch.row_ids)) * 2 >= self.batch_rows or batch.tiles:
                    yield self._joined(pending, shard)
                    pending, rows = [], 0
        if pending:
            yield self._joined(pending, shard)

    def _joined(self, parts: list[Batch], shard: Shard) -> Batch:
        if len(parts) == 1:
            return replace(parts[0], pieces=shard.pieces)
        tables = [part.table for part in parts]
        if any(table.schema != tables[0].schema for table in tables):  # some hold dictionaries
            tables = [table.select(self._names).cast(self._schema) for table in tables]
        joined = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
        row_ids = np.concatenate([part.row_ids for part in parts])
        return Batch(joined, row_ids, shard.pieces, partitions=self.partitions)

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
                whole = decoder.is_best_whole(piece, self.row_bytes)
                if whole and self.tiled and 2 * piece.rows >= self.batch_rows:
                    yield from self._tiled_batches(decoder, piece)
                    continue
                position, step = 0, _even_step(piece.stop, self.batch_rows)
                for table in (self._sliced if whole else Decoder.streamed)(decoder, piece, self._names, step):
                    start, stop = max(position, piece.start), min(position + table.num_rows, piece.stop)
                    if start < stop:
                        yield self._prepared(table.slice(start - position, stop - start), piece.row_id + start)
                    if (position := position + table.num_rows) >= piece.stop:
                        break

    @staticmethod
    def _sliced(decoder: Decoder, piece: Piece, names: Sequence[str], step: int) -> Iterator[pa.Table]:
        table = decoder.whole(piece, names)
        *firsts, last = range(0, piece.stop, step)
        yield from (table.slice(first, step) for first in firsts)
        if firsts:  # a copy, since the last batch is still in hand while the next group is decoded
            table = table.take(np.arange(last, piece.stop))
        yield table

    def _tiled_batches(self, decoder: Decoder, piece: Piece) -> Iterator[Batch]:
        """Each number column is copied to its tiles while it is in cache, and its memory serves for the next."""
        table = decoder.whole(piece, self.beside_tiles).slice(piece.start, piece.rows)
        rest = self._prepared(table, piece.row_id + piece.start)
        if not (count := len(rest.row_ids)):
            return

        types = {name: decoder.float_type(piece, name, self.types[name]) for name in self.types if name in self.tiled}
        slots = slots_by_type({self.tiled[name]: FLOAT_TYPES[type_] for name, type_ in types.items()})
        step, batches = _even_step(count, batch_rows(self.row_bytes, tiled=True)), []
        for first in range(0, count, step):
            row_ids = rest.row_ids[first : first + step]
            rows = piece.start + first if count == piece.rows else row_ids - piece.row_id
            batches.append((rest.table.slice(first, step), row_ids, Tiles(len(row_ids), slots), rows))
        for run in decoder.runs(piece, list(types)):
            for columns in columns_of(typed(run, self.types), self.tiled, types):
                for _, _, tiles, rows in batches:
                    tiles.put(columns, rows)
        while batches:  # letting go of each as it is handed out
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
        if self.conditions:
            batch = batch.where(batch.meets(self.conditions))
        if table.schema == self._schema:
            return batch
        return replace(batch, table=typed(batch.table, self.types, self.as_written))


def _even_step(rows: int, most: int) -> int:
    return -(-rows // -(-rows // most))
