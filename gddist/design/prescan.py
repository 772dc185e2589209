"""Looks at a few columns ahead of the load, for what the design needs and the schema doesn't tell."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow.compute as pc

from gddist.core import limits
from gddist.core.errors import InvalidInput
from gddist.design.batch_columns import column_of, levels_of
from gddist.design.block import VALIDATION, weights_or_ones
from gddist.design.design import Design
from gddist.design.raw_block import DecodedBatch
from gddist.design.sketches import Distinct, Histogram, Merging, Moments
from gddist.design.terms.learned import Prescanned, too_large_to_square
from gddist.design.terms.number import Number
from gddist.design.terms.registry import vector_term
from gddist.design.terms.term import Term
from gddist.execution.executor import Executor
from gddist.execution.workspace import Workspace
from gddist.options.sections import FitOptions
from gddist.options.values import Filter
from gddist.sources.batch import Batch
from gddist.sources.numbers import Vectors, doubles
from gddist.sources.scan import ShardBatches, all_batches, batches_in_turn, scan, scan_shards
from gddist.sources.selection import Selection
from gddist.sources.source import Reader, Shard, Source

Result = TypeVar("Result")

_PEEK_ROWS = 4096
_VECTOR_PEEK_ROWS = 256
_SUSPECT_FRACTION, _IDENTIFIER_FRACTION, _IDENTIFIER_ROWS = 0.5, 0.9, 10
_COUNTED_FIRST = 5  # one shard in this many
_GUESSED_BYTES = 32
_NO_ROWS = Distinct(np.empty(0, np.uint64), 0)


def _peek(
    executor: Executor, source: Source, selection: Selection, look: Callable[[Iterator[Batch], Any], Result], what: Any
) -> Result:
    """Runs `look(batches, what)` on one thread, which reads from the first row until it has its answer."""
    shards = source.shards(_GUESSED_BYTES, threads=1)
    result: Result = executor.assign(_look, [shards], source.reader(selection), look, what)[0]
    return result


def _look(workspace: Workspace, shards: Sequence[Shard], reader: Reader, look: Callable[..., Any], what: Any) -> Any:
    return look(batches_in_turn(workspace, reader, shards), what)


def vector_terms(executor: Executor, source: Source, options: FitOptions, names: list[str]) -> dict[str, Term]:
    terms = {}
    for name in names:
        selection = Selection([name], options.data.filter, _GUESSED_BYTES, batch_rows=_VECTOR_PEEK_ROWS)
        terms[name] = _peek(executor, source, selection, _first_vector_term, name)
    return terms


def _first_vector_term(batches: Iterator[Batch], name: str) -> Term:
    for batch in batches:
        if term := vector_term(name, Vectors.of(column_of(batch, name))):
            return term
    raise InvalidInput(f"Column {name!r} has no values in any row. List it in data.exclude.")


def has_values(executor: Executor, source: Source, name: str) -> bool:
    return _peek(executor, source, Selection([name], (), _GUESSED_BYTES), _has_values, name)


def _has_values(batches: Iterator[Batch], name: str) -> bool:
    return any(pc.is_null(column_of(batch, name), nan_is_null=True).false_count for batch in batches)


def identifiers(executor: Executor, source: Source, options: FitOptions, names: list[str]) -> list[str]:
    """The text columns that are nearly all distinct.

    A first look clears most. Of the rest, some of the shards clear any that has more repeats in them than an identifier
    can have in the whole source. The others are counted in full.
    """
    where = options.data.filter
    if names:
        names = _peek(executor, source, Selection(names, where, _GUESSED_BYTES, _PEEK_ROWS), _suspects, names)
    if not names:
        return []
    others = list(source.shards(_GUESSED_BYTES * len(names), threads=1))  # the same for any workers
    some = _distinct_in(executor, source, names, where, others[::_COUNTED_FIRST])
    del others[::_COUNTED_FIRST]
    most_repeats = (1 - _IDENTIFIER_FRACTION) * source.rows
    names = [name for name, seen in some.items() if seen.rows - seen.count <= most_repeats]
    rest = _distinct_in(executor, source, names, where, others)
    return [name for name in names if is_identifier(some[name] + rest[name])]


def is_identifier(total: Distinct) -> bool:
    return total.rows >= _IDENTIFIER_ROWS and total.count > _IDENTIFIER_FRACTION * total.rows


def distinct_counts(executor: Executor, source: Source, names: list[str], where: Filter = ()) -> dict[str, Distinct]:
    """Reads all the rows of those columns."""
    shards = source.shards(_GUESSED_BYTES * len(names), sum(executor.threads)) if names else []
    return _distinct_in(executor, source, names, where, shards)


def _distinct_in(
    executor: Executor, source: Source, names: list[str], where: Filter, shards: Sequence[Shard]
) -> dict[str, Distinct]:
    if not names:
        return {}
    reader = source.reader(Selection(names, where, _GUESSED_BYTES * len(names)))
    parts = scan_shards(executor, reader, shards, _distinct, names)
    return {name: sum((part[n] for part in parts), _NO_ROWS) for n, name in enumerate(names)}


def _suspects(batches: Iterator[Batch], names: list[str]) -> list[str]:
    for batch in batches:
        counts = [Distinct.of(levels_of(batch, name)) for name in names]
        return [name for name, seen in zip(names, counts, strict=True) if seen.count >= _SUSPECT_FRACTION * seen.rows]
    return []


def _distinct(shards: ShardBatches, names: list[str]) -> list[Distinct]:
    totals = [_NO_ROWS] * len(names)
    for batch in all_batches(shards):
        totals = [total + Distinct.of(levels_of(batch, name)) for total, name in zip(totals, names, strict=True)]
    return totals


def complete(executor: Executor, source: Source, options: FitOptions, design: Design) -> tuple[Design, Prescanned]:
    """Gives the terms the quantiles and moments that they need from the training rows."""
    quantiles = {name: count for term in design.decoded_terms for name, count in term.quantiles_needed.items()}
    numbers = list(dict.fromkeys(name for term in design.decoded_terms for name in term.moments_needed))
    if not quantiles and not numbers:
        return design, Prescanned({}, {}, {})
    trial = design  # which rows are dropped depends on every column
    if design.missing != "drop":
        trial = replace(design, terms=tuple(map(Number, dict.fromkeys([*quantiles, *numbers]))))
    columns = trial.columns(validation=options.data.validation)
    selection = Selection(columns, design.filter, trial.row_bytes, as_written=frozenset(quantiles))
    parts = scan(executor, source, selection, _summarise, trial, options, list(quantiles), numbers)
    histograms, weights, own_moments = zip(*parts, strict=True)
    moments = functools.reduce(operator.add, own_moments)
    for name, squares in zip(numbers, moments.squares, strict=True):
        if not np.isfinite(squares):
            raise too_large_to_square(name)
    found = Prescanned(
        edges={name: Histogram.merged([own[name] for own in histograms]).edges(n) for name, n in quantiles.items()},
        means=dict(zip(numbers, moments.mean.tolist(), strict=True)),
        deviations=dict(zip(numbers, np.sqrt(moments.squares / (np.sum(weights) or 1)).tolist(), strict=True)),
    )
    return replace(design, terms=tuple(term.completed(found) for term in design.terms)), found


def _summarise(
    shards: ShardBatches, design: Design, options: FitOptions, binned: list[str], numbers: list[str]
) -> tuple[dict[str, Histogram], float, Moments]:
    histograms = {name: Merging(Histogram.merged, len) for name in binned}
    for merging in histograms.values():
        merging.add(Histogram.of(np.empty(0), np.empty(0)))
    total, moments = 0.0, Moments(*np.zeros((3, len(numbers))))
    for batch in all_batches(shards):
        rows = DecodedBatch(batch, design)
        for chosen, subset in rows.split(options.data.validation, options.optimizer.seed):
            if subset == VALIDATION:
                continue
            weight = weights_or_ones(rows.weight, len(chosen))[chosen]
            values = {name: doubles(column_of(rows.batch, name))[chosen] for name in (*binned, *numbers)}
            for name in binned:
                histograms[name].add(Histogram.of(values[name], weight))
            total += weight.sum()
            moments += Moments.of([values[name] for name in numbers], weight)
    return {name: merging.result() for name, merging in histograms.items()}, total, moments


def check_width(design: Design) -> None:
    if design.dense_slots - 1 > limits.DENSE_COLUMNS:
        raise InvalidInput(
            f"There are {design.dense_slots - 1:,} dense features; the limit is {limits.DENSE_COLUMNS:,}. "
            "List fewer in data.features, or store them as a sparse Spark vector."
        )
    check_coefficients(sum(term.width for term in design.terms))


def check_coefficients(count: int) -> None:
    if count > limits.COEFFICIENTS:
        raise InvalidInput(
            f"The model would have {count:,} coefficients; the limit is {limits.COEFFICIENTS:,}. "
            "Put the widest categories in data.hash, with fewer buckets, or drop an interaction."
        )
