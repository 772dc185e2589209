"""Hive partitions: the columns that `key=value` folders name, and their types."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from urllib.parse import unquote

import pyarrow as pa

from gddist.sources.operands import exactly
from gddist.sources.text import as_text
from gddist.sources.types import LogicalType, plain

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = r"0|-?[1-9]\d*"
_PADDED_INTEGER = r"-?\d{1,18}"
_FLOAT = r"-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)|-?(inf|Infinity)|nan|NaN"
_USUAL_FORMS = (
    (pa.int64(), _INTEGER),
    (pa.float64(), rf"0|-?[1-9]\d{{0,14}}|{_FLOAT}"),
    (pa.bool_(), r"(?i)true|false"),
    (pa.date32(), r"\d{4}-\d\d-\d\d"),
)
_TYPES_TO_TRY = {
    LogicalType.NUMBER: (pa.int64(), pa.float64()),
    LogicalType.BOOLEAN: (pa.bool_(),),
    LogicalType.TIMESTAMP: (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")),
    LogicalType.TIME_OF_DAY: (pa.time64("us"),),
}


@dataclass(frozen=True)
class PartitionColumn:
    type: pa.DataType
    values: dict[str, pa.Scalar]  # by their text in the folders' names
    is_exact: bool = True  # False if the files have the column too, and their folders may only approximate it

    def value(self, text: str | None) -> pa.Scalar:
        return pa.scalar(None, self.type) if text is None else self.values[text]


def partitions_in(path: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder[1:])
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in pairs}


def partition_column(texts: Collection[str], stored: pa.DataType | None, wanted: LogicalType | None) -> PartitionColumn:
    """Types the folders' texts: as the files' own column is `stored`, or as a model `wanted`, or by their form."""
    if stored is not None and not pa.types.is_null(stored):
        type_ = plain(stored)
        found = _parsed(texts, type_) or _inferred(texts)
        # A folder for each day may hold times all through that day.
        return replace(found, is_exact=found.type == type_ and not pa.types.is_timestamp(type_))
    if wanted is None or not texts:
        return _inferred(texts)
    if wanted is LogicalType.UNRECORDED:
        wanted = format_1_type(texts)
    types = _TYPES_TO_TRY.get(wanted, ())
    if column := next(filter(None, (_parsed(texts, type_) for type_ in types)), None):
        return column
    return PartitionColumn(pa.string(), {text: _as_level(text, types) for text in texts})


def format_1_type(texts: Collection[str]) -> LogicalType:
    """How the runs that are stored in format 1 read a partition."""
    return LogicalType.NUMBER if all(re.fullmatch(_PADDED_INTEGER, text) for text in texts) else LogicalType.TEXT


def _inferred(texts: Collection[str]) -> PartitionColumn:
    for type_, form in _USUAL_FORMS:
        if all(re.fullmatch(form, text, re.ASCII) for text in texts) and (column := _parsed(texts, type_)):
            merges_folders = len({value.as_py() for value in column.values.values()}) < len(texts)
            if not (merges_folders and pa.types.is_floating(type_)):  # versions 1.1 and 1.10
                return column
    return PartitionColumn(pa.string(), {text: pa.scalar(text, pa.string()) for text in texts})


def _parsed(texts: Collection[str], type_: pa.DataType) -> PartitionColumn | None:
    """None unless every text is a value of the type."""
    try:
        values = {text: exactly(text, type_) for text in texts}
    except ValueError:
        return None
    return None if any(value is None for value in values.values()) else PartitionColumn(type_, values)


def _as_level(text: str, types: tuple[pa.DataType, ...]) -> pa.Scalar:
    """Beside a new folder `dept=unknown`, `dept=2.0` is still the level 2."""
    if column := next(filter(None, (_parsed([text], type_) for type_ in types)), None):
        return as_text(pa.array([column.values[text]], column.type))[0].cast(pa.string())
    return pa.scalar(text, pa.string())
