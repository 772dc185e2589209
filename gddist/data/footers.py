"""Reads Parquet footers on a worker, and keeps them there for the reader."""

import base64
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gddist.data import filters
from gddist.data.files import DataFile
from gddist.errors import InvalidInput
from gddist.job.values import Condition
from gddist.paths import filesystem, is_url, storage_errors
from gddist.team import Workspace, share_out

_KEPT_SHARE = 0.05  # of the worker's memory
_BYTES_PER_COLUMN = 1_000  # of a parsed footer, for each row group
_CONVERTERS = {"csv": "read_csv({!r})", "tsv": "read_table({!r})", "xlsx": "read_excel({!r})"}
_CONVERTERS |= {"json": "read_json({!r})", "jsonl": "read_json({!r}, lines=True)"}


@dataclass(frozen=True, eq=False)
class FileSchema:
    """Files with the same columns share one of these."""

    types: dict[str, pa.DataType]
    repeated: frozenset[str]
    dictionaries: frozenset[str]  # saved as categorical; Parquet gives the numeric ones back as plain numbers
    index: frozenset[str]  # a saved pandas index


@dataclass(frozen=True)
class Footer:
    file: DataFile
    schema: FileSchema
    group_rows: tuple[int, ...]
    groups: tuple[int, ...]  # those that the filter may match


class KeptFooters:
    def __init__(self) -> None:
        self.by_url: dict[str, pq.FileMetaData] = {}
        self.size = 0


@contextmanager
def opened(file: DataFile) -> Iterator[Any]:
    """Whatever goes wrong while the file is open is reported with its name."""
    fs, path = filesystem(file.url)
    with storage_errors("read", file.url):
        try:
            with (
                fs.open(path, size=file.size, cache_type="none")
                if is_url(file.url)
                else pa.OSFile(os.fsencode(path)) as source
            ):
                yield source
        except (pa.ArrowException, OSError) as error:
            # Arrow's own complaints have no errno. One that does is the storage's fault, not the file's.
            passing = getattr(error, "errno", None) and not isinstance(error, FileNotFoundError | PermissionError)
            if passing or isinstance(error, MemoryError):
                raise
            raise InvalidInput(_unreadable(file, error)) from None


def conversion_advice(url: str) -> str | None:
    stem, _, suffix = url.removesuffix(".gz").rpartition(".")
    if (reader := _CONVERTERS.get(suffix.lower())) is None:
        return None
    line = f"import pandas; pandas.{reader.format(url)}.to_parquet({stem + '.parquet'!r})"
    return f"{url} is {suffix.upper()}, and gddist reads Parquet. Convert it in Python:\n  {line}"


def _unreadable(file: DataFile, error: Exception) -> str:
    if isinstance(error, FileNotFoundError | PermissionError):
        return f"Can't open {file.url}: {error}. Every worker needs to be able to read it."
    reason = str(error).strip().splitlines()[0].rstrip(".")
    return conversion_advice(file.url) or (
        f"{file.url} is cut off, damaged or not Parquet. Write it again, or move it out of the data.\n  ({reason})"
    )


def read_footers(workspace: Workspace, files: Sequence[DataFile], conditions: Sequence[Condition]) -> list[Footer]:
    """Leaves out the files that neither are Parquet nor are named as if they were."""
    kept, schemas = workspace.kept(KeptFooters), dict[bytes, FileSchema]()

    def read(file: DataFile) -> Footer:
        with opened(file) as source:
            if conditions:
                metadata, groups = _filtered(source, conditions)
            else:
                (parquet := pq.ParquetReader()).open(source)
                metadata = parquet.metadata
                groups = range(metadata.num_row_groups)
            schema = metadata.schema.to_arrow_schema()
        if kept.size < workspace.memory * _KEPT_SHARE:
            kept.by_url[file.url] = metadata
            kept.size += _BYTES_PER_COLUMN * metadata.num_columns * (metadata.num_row_groups + 1)
        if (key := schema.remove_metadata().serialize().to_pybytes()) not in schemas:
            schemas[key] = _file_schema(schema, metadata)
        rows = tuple(metadata.row_group(n).num_rows for n in range(metadata.num_row_groups))
        return Footer(file, schemas[key], rows, tuple(n for n in groups if rows[n]))

    def read_hand(hand: Iterator[DataFile]) -> list[Footer]:
        footers = []
        for file in hand:
            try:
                footers.append(read(file))
            except InvalidInput:
                if file.should_be_parquet or _starts_as_parquet(file):
                    raise
        return footers

    hands = share_out(files, lambda _: 1, [1] * workspace.threads)
    return [footer for footers in workspace.spread(read_hand, hands) for footer in footers]


def _starts_as_parquet(file: DataFile) -> bool:
    with opened(file) as source:
        return bool(source.read(4) == b"PAR1")


def _filtered(source: Any, conditions: Sequence[Condition]) -> tuple[pq.FileMetaData, Sequence[int]]:
    import pyarrow.dataset  # slow to import, and only a filter needs it

    fragment = pyarrow.dataset.ParquetFileFormat().make_fragment(source)
    metadata, test = fragment.metadata, filters.expression(conditions, fragment.physical_schema)
    return metadata, [group.id for group in (fragment if test is None else fragment.subset(test)).row_groups]


def _file_schema(schema: pa.Schema, metadata: pq.FileMetaData) -> FileSchema:
    saved = (metadata.metadata or {}).get(b"ARROW:schema")
    as_saved = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else schema
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return FileSchema(
        types=dict(zip(schema.names, schema.types, strict=True)),
        repeated=frozenset(name for name, count in Counter(schema.names).items() if count > 1),
        dictionaries=frozenset(field.name for field in as_saved if pa.types.is_dictionary(field.type)),
        index=frozenset(name for name in index if isinstance(name, str)),
    )
