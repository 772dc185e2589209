"""Reads Parquet footers on a worker, and keeps them there for the reader."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gddist.core.errors import InvalidInput
from gddist.execution.balancing import split_by_threads
from gddist.execution.workspace import Workspace
from gddist.options.values import Condition
from gddist.sources import filters
from gddist.sources.parquet.files import DataFile
from gddist.sources.parquet.opening import opened
from gddist.sources.schema import StoredColumns, dictionary_columns, saved_index

INT96_UNIT = "us"  # as nanoseconds, Arrow's default, times wrap around after 2262
_KEPT_FRACTION = 0.05  # of the worker's memory
_BYTES_PER_COLUMN = 1_000  # of a parsed footer, for each row group
_USUAL_TAIL, _TRAILER = 1 << 16, 8  # bytes; the trailer is the footer's length and a magic number


@dataclass(frozen=True)
class Footer:
    file: DataFile
    schema: StoredColumns
    group_rows: tuple[int, ...]
    groups: tuple[int, ...]  # those that the filter may match


class FileMetadata(NamedTuple):
    parquet: pq.FileMetaData
    # Arrow aborts the process if asked about an encrypted column's chunk, so then no chunk is looked at.
    has_encrypted_columns: bool


class KeptFooters:
    def __init__(self) -> None:
        self.by_url: dict[str, FileMetadata] = {}
        self.size = 0

    def clear(self) -> None:
        self.by_url, self.size = {}, 0


def read_metadata(source: Any, size: int) -> FileMetadata:
    return _parsed(_tail(source, size))[0]


def _tail(source: Any, size: int) -> bytes:
    """The end of the file, with all of its footer."""
    source.seek(max(size - _USUAL_TAIL, 0))
    tail = bytes(source.read())
    if len(tail) < (length := _footer_length(tail) + _TRAILER) <= size and tail[-4:] == b"PAR1":
        source.seek(size - length)
        tail = bytes(source.read())
    return tail


def _footer_length(tail: bytes) -> int:
    return int.from_bytes(tail[-_TRAILER:-4], "little")


def _parsed(tail: bytes) -> tuple[FileMetadata, pa.Schema]:
    (parquet := pq.ParquetReader()).open(pa.BufferReader(tail), coerce_int96_timestamp_unit=INT96_UNIT)
    is_signed = _footer_length(tail) > parquet.metadata.serialized_size
    return FileMetadata(parquet.metadata, is_signed), parquet.schema_arrow


def read_footers(workspace: Workspace, files: Sequence[DataFile], conditions: Sequence[Condition]) -> list[Footer]:
    """Reads the files' footers, leaving out the files that neither are Parquet nor are named as if they were."""
    kept, schemas = workspace.kept(KeptFooters), dict[tuple[Any, ...], StoredColumns]()

    def read(file: DataFile) -> Footer:
        with opened(file) as source:
            found, schema = _parsed(tail := _tail(source, file.size))
            metadata, as_saved, index = found.parquet, _as_saved(found.parquet, schema), saved_index(schema)
            key = (_serialised(schema), _serialised(as_saved), index, found.has_encrypted_columns)
            if key not in schemas:
                schemas[key] = replace(
                    StoredColumns.of(schema),
                    dictionaries=dictionary_columns(as_saved),
                    encrypted=_encrypted_columns(source, found),
                )
            groups: Sequence[int] = range(metadata.num_row_groups)
            on_values = [condition for condition in conditions if condition[0] not in file.partitions]
            if not found.has_encrypted_columns and (test := filters.expression(on_values, schema)) is not None:
                groups = _matching_groups(tail, test)
        if kept.size < workspace.memory * _KEPT_FRACTION:
            kept.by_url[file.url] = found
            kept.size += _BYTES_PER_COLUMN * metadata.num_columns * (metadata.num_row_groups + 1)
        rows = tuple(metadata.row_group(n).num_rows for n in range(metadata.num_row_groups))
        return Footer(file, schemas[key], rows, tuple(n for n in groups if rows[n]))

    def read_all(own: Iterator[DataFile]) -> list[Footer]:
        footers = []
        for file in own:
            try:
                footers.append(read(file))
            except InvalidInput:
                if file.should_be_parquet or _starts_as_parquet(file):
                    raise
        return footers

    by_thread = split_by_threads(files, lambda _: 1, [1] * workspace.threads)
    return [footer for footers in workspace.map_threads(read_all, by_thread) for footer in footers]


def _starts_as_parquet(file: DataFile) -> bool:
    with opened(file) as source:
        return bool(source.read(4) in (b"PAR1", b"PARE"))


def _matching_groups(tail: bytes, test: Any) -> list[int]:
    import pyarrow.dataset  # slow to import, and only a filter needs it

    parquet = pyarrow.dataset.ParquetFileFormat(coerce_int96_timestamp_unit=INT96_UNIT)
    return [group.id for group in parquet.make_fragment(pa.BufferReader(tail)).subset(test).row_groups]


def _serialised(schema: pa.Schema) -> bytes:
    return bytes(schema.remove_metadata().serialize())


def _as_saved(metadata: pq.FileMetaData, schema: pa.Schema) -> pa.Schema:
    saved = (metadata.metadata or {}).get(b"ARROW:schema")
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else schema


def _encrypted_columns(source: Any, metadata: FileMetadata) -> frozenset[str]:
    """Finds the encrypted columns by trying to read each, since nothing else tells."""
    if not (metadata.has_encrypted_columns and metadata.parquet.num_row_groups):
        return frozenset()
    (parquet := pq.ParquetReader()).open(source, metadata=metadata.parquet, buffer_size=_USUAL_TAIL, pre_buffer=False)
    found = set()
    for leaf, path in enumerate(parquet.column_paths):
        try:
            next(parquet.iter_batches(1, [0], [leaf], use_threads=False), None)
        except OSError as error:
            if "crypt" not in str(error):
                raise
            found.add(path[0])
    return frozenset(found)
