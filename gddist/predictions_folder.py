"""The folder that `predict` writes. It is filled out of sight, and marked once it is whole."""

import itertools
import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gddist.errors import InvalidInput
from gddist.paths import filesystem, is_url, sibling_url, storage_errors

_MARKER = "_gddist_predictions"  # only a folder that has it may be overwritten


def write_part(folder: str, number: int, schema: pa.Schema, tables: Iterator[pa.Table]) -> None:
    fs, path = filesystem(f"{folder}/part-{number:07}.parquet")
    repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
    codecs = {name: "snappy" if name in repetitive else "none" for name in schema.names}  # floats barely shrink
    with (
        storage_errors("write, from a worker, to", folder),
        fs.open(path, "wb") if is_url(folder) else pa.OSFile(path, "wb") as sink,
        pq.ParquetWriter(
            sink, schema, use_dictionary=repetitive, write_statistics=repetitive, compression=codecs
        ) as writer,
    ):
        for table in tables:
            writer.write_table(table)


def check_output(output: str, overwrite: bool) -> None:
    fs, path = filesystem(output)
    with storage_errors("read --output", output, InvalidInput):
        if not fs.exists(path) or (fs.isdir(path) and not fs.ls(path)):
            return
    if not overwrite:
        raise InvalidInput(f"--output {output} exists. Choose another folder, or add --overwrite.")
    names = {posixpath.basename(entry) for entry in fs.ls(path, detail=False)}
    if _MARKER not in names or any(not name.startswith(("part-", ".", "_")) for name in names):
        raise InvalidInput(
            f"--output {output} holds more than gddist's predictions, so it won't be overwritten. Choose another."
        )


@contextmanager
def staged(output: str, overwrite: bool) -> Iterator[str]:
    """A hidden folder beside the output, which takes its place if all goes well."""
    fs, path = filesystem(output)
    draft, replaced = (
        f"{posixpath.dirname(path)}/.{posixpath.basename(path)}-{uuid.uuid4().hex[:8]}" for _ in range(2)
    )
    with storage_errors("write --output", output, InvalidInput):
        if not is_url(output):
            os.makedirs(draft)
        fs.pipe_file(f"{draft}/{_MARKER}", b"")
    try:
        yield sibling_url(output, draft)
        check_output(output, overwrite)
        with storage_errors("write", output):
            if fs.exists(path):
                _rename(fs, path, replaced)
            _rename(fs, draft, path)
    finally:
        with storage_errors("tidy up beside", output):
            for leftover in itertools.chain([draft], [replaced] if fs.exists(f"{path}/{_MARKER}") else []):
                if fs.exists(leftover):
                    fs.rm(leftover, recursive=True)


def _rename(fs: Any, source: str, target: str) -> None:
    """An object store has no folders to rename, so there the marker arrives last."""
    if "file" in fs.protocol:
        os.rename(source, target)
        return
    paths = sorted(fs.find(source), key=lambda path: path.endswith(_MARKER))
    for path in paths:
        fs.cp_file(path, target + path.removeprefix(source))
    for path in reversed(paths):
        fs.rm_file(path)
