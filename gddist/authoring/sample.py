"""A bounded look at a table's values, taken on a worker. Only summaries come back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.execution.executor import Executor
from gddist.execution.workspace import Workspace
from gddist.sources.numbers import Vectors, doubles
from gddist.sources.scan import batches_in_turn
from gddist.sources.selection import Selection
from gddist.sources.source import Reader, Shard, Source
from gddist.sources.text import TEXT, as_text
from gddist.sources.types import Kind, kind_of, plain

Summary = TypeVar("Summary")

_VALUE_BYTES = 8
_NO_VALUES, _INFINITE = "has no values", "has infinite values"
_DATE = r"^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?[- ]?[A-Za-z]{3}[- ]?\d{4})"
_DATE += r"([ T]\d\d?:\d\d.{0,25})?\s*$"
_MOSTLY = 0.95  # the rest may be "n/a", "unknown" and the like
_NUMERAL = r"^\s*[-+]?\d+([.,]\d+)*\s*$"


@dataclass(frozen=True)
class Values:
    """What a column of single values holds, apart from missing ones."""

    flaw: str = ""  # why no model can use it. Then nothing else is known.
    count: int = 0
    distinct: int = 0
    rarest: int = 0  # the rows of the least frequent value
    singles: int = 0  # the values that are in only one row
    ends: tuple[str, str] = ("", "")  # the least and the greatest
    numerals: bool = False  # text that spells numbers
    dates: bool = False  # text that spells dates or times
    # The rest are for numbers.
    least: float = math.nan
    greatest: float = math.nan
    whole: bool = False
    rising: bool = False
    zeros: int = 0
    skewness: float = 0.0


def values_of(column: pa.Array) -> Values:
    type_ = plain(column.type)
    column = column.cast(pa.float32() if pa.types.is_float16(type_) else type_)
    column = column.filter(pc.invert(pc.is_null(column, nan_is_null=True)))
    if not len(column):
        return Values(_NO_VALUES)
    levels, counts = column.value_counts().flatten()
    if kind_of(type_) in (Kind.TEXT, Kind.BYTES):
        try:
            levels.cast(TEXT).validate(full=True)
        except pa.ArrowInvalid:
            return Values("has bytes that aren't UTF-8 text")
    ends = as_text(levels.take(pc.sort_indices(levels).take([0, len(levels) - 1])))
    rarest, singles = pc.min(counts).as_py(), pc.equal(counts, 1).true_count
    found = Values("", len(column), len(levels), rarest, singles, tuple(ends.to_pylist()))
    if kind_of(type_) is Kind.TEXT:
        numerals, dates = (pc.match_substring_regex(levels, pattern).true_count for pattern in (_NUMERAL, _DATE))
        return replace(found, numerals=numerals == len(levels), dates=dates >= _MOSTLY * len(levels))
    if kind_of(type_) is Kind.BYTES:
        return found
    numbers = doubles(column)
    with np.errstate(all="ignore"):  # values may be huge, or all alike
        if np.isinf(np.square(numbers).sum()):
            return Values(_INFINITE if np.isinf(numbers).any() else "has values too large to square")
        scores = (numbers - numbers.mean()) / numbers.std()
        return replace(
            found,
            least=float(numbers.min()),
            greatest=float(numbers.max()),
            whole=bool((numbers == np.floor(numbers)).all()),
            rising=bool((numbers[1:] > numbers[:-1]).all()),
            zeros=int((numbers == 0).sum()),
            skewness=float(np.mean(scores * scores * scores)),
        )


def vector_flaw(column: pa.Array) -> str:
    """Why a column of lists or Spark vectors can't be a feature, if it can't."""
    vectors = Vectors.of(column)
    if not len(vectors.values):
        return _NO_VALUES
    if len(np.unique(vectors.widths[~vectors.null])) > 1:
        return "has lists of unequal length"
    return _INFINITE if np.isinf(vectors.values).any() else ""


def look(
    executor: Executor, source: Source, names: Sequence[str], rows: int, summarise: Callable[[pa.Array], Summary]
) -> tuple[dict[str, Summary], int]:
    """Each column's summary, from up to about `rows` rows. Also how many were read."""
    if not names:
        return {}, 0
    shards, reader = source.sample_shards(rows), source.reader(Selection(names, (), _VALUE_BYTES * len(names)))
    schema = pa.schema({name: source.schema.type_of(name) for name in names})
    return executor.assign(_summaries, [shards], reader, schema, summarise)[0], sum(shard.rows for shard in shards)


def _summaries(
    workspace: Workspace,
    shards: Sequence[Shard],
    reader: Reader,
    schema: pa.Schema,
    summarise: Callable[[pa.Array], Summary],
) -> dict[str, Summary]:
    batches = batches_in_turn(workspace, reader, shards)
    table = pa.concat_tables(batch.table.select(schema.names).cast(schema) for batch in batches)
    return {name: summarise(table[name].combine_chunks()) for name in schema.names}
