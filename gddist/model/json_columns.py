"""Writes indented JSON whose long lists and objects come from columns, with no Python object for each entry."""

import io
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from gddist.core.arrays import Floats
from gddist.sources.text import TEXT, joined, utf8_of

_STEP = "  "
_ENTRIES_AT_ONCE = 1 << 16
_ESCAPED = r'["\\\x00-\x1f]'


class NamedRows:
    """An object with an entry for each row: a number or, if there are several labels, an object by label."""

    def __init__(self, names: pa.Array, rows: Floats, labels: Sequence[str]) -> None:
        self.names, self.rows, self.labels = names, rows, labels


def json_with_columns(value: Any) -> bytes:
    """`value` may hold NamedRows, and Arrow arrays of text. NaN and infinity become null."""
    marker, columns = uuid.uuid4().hex, []

    def set_aside(column: NamedRows | pa.Array) -> str:
        columns.append(column)
        return marker

    outline = to_json(value, indent=len(_STEP), inf_nan_mode="null", fallback=set_aside)
    *befores, end = outline.split(to_json(marker))
    file = io.BytesIO()
    for before, column in zip(befores, columns, strict=True):
        line = before.rpartition(b"\n")[2]
        newline = "\n" + " " * (len(line) - len(line.lstrip()))
        file.write(before)
        if isinstance(column, NamedRows):
            _write_entries(file, "{}", newline, _members(column, newline + _STEP))
        else:
            _write_entries(file, "[]", newline, (_strings(column[part]) for part in _parts(len(column))))
    file.write(end + b"\n")
    return file.getvalue()


def _write_entries(file: io.BytesIO, brackets: str, newline: str, parts: Iterator[pa.Array]) -> None:
    file.write(brackets[0].encode())
    start = file.tell()
    for entries in parts:
        file.write(utf8_of(joined(newline + _STEP, entries, ",")))
    if file.tell() > start:
        file.seek(-1, io.SEEK_CUR)  # over the last comma
        file.write(newline.encode())
    file.write(brackets[1].encode())


def _parts(count: int, width: int = 1) -> Iterator[slice]:
    step = _ENTRIES_AT_ONCE // width
    return (slice(first, first + step) for first in range(0, count, step))


def _members(table: NamedRows, newline: str) -> Iterator[pa.Array]:
    width = len(table.labels)
    keys = [f"{',' if n else '{'}{newline}{_STEP}{to_json(label).decode()}: " for n, label in enumerate(table.labels)]
    for part in _parts(len(table.names), width):
        values = _numbers(table.rows[part].ravel())
        if width > 1:
            cells = (values.take(np.arange(n, len(values), width)) for n in range(width))
            values = joined(*(piece for pair in zip(keys, cells, strict=True) for piece in pair), newline + "}")
        yield joined(_strings(table.names[part]), ": ", values)


def _numbers(values: Floats) -> pa.Array:
    """Arrow's own cast would write -0.0 as -0, which reads back as the integer 0."""
    listed = to_json(values.tolist(), inf_nan_mode="null")[1:-1]
    return pc.split_pattern(pa.array([listed], TEXT), ",").flatten()


def _strings(texts: pa.Array) -> pa.Array:
    quoted = joined('"', texts, '"')
    if (special := pc.match_substring_regex(texts, _ESCAPED).fill_null(True)).true_count:
        written = pa.array([to_json(text) for text in texts.filter(special).to_pylist()], TEXT)
        quoted = pc.replace_with_mask(quoted, special, written)
    return quoted
