"""Looks at a few columns ahead of the load, for what the design needs and the footers don't tell."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from gddist.core import limits
from gddist.core.errors import InvalidInput
from gddist.design.block import weights_or_ones
from gddist.design.design import Design, Factor, Term
from gddist.design.features import column_of, levels_of
from gddist.design.raw_block import DecodedBatch
from gddist.design.roles import Roles
from gddist.design.sketches import Distinct, Histogram, Merging, Moments
from gddist.execution.executor import Executor
from gddist.execution.workspace import Workspace
from gddist.options.sections import FitOptions
from gddist.sources.numbers import Vectors, doubles
from gddist.sources.parquet.catalog import Catalog
from gddist.sources.parquet.reader import Reader
from gddist.sources.parquet.shards import Shard, cut_shards
from gddist.sources.scan import ShardBatches, all_batches, batches_of, scan
from gddist.sources.types import VECTORS

_PEEK_ROWS = 4096
_VECTOR_PEEK_ROWS = 256
_SUSPECT_SHARE, _IDENTIFIER_SHARE, _IDENTIFIER_ROWS = 0.5, 0.9, 10
_SPARSE_SHARE = 0.25
_GUESSED_BYTES = 32


def _first_look(
    catalog: Catalog, options: FitOptions, names: Sequence[str], rows: int
) -> tuple[list[list[Shard]], Reader]:
    reader = replace(Reader.of(catalog, names, options.data.filter, _GUESSED_BYTES), batch_rows=rows)
    return [cut_shards(catalog, _GUESSED_BYTES, threads=1)], reader


def vector_terms(executor: Executor, catalog: Catalog, options: FitOptions, roles: Roles) -> dict[str, Term]:
    return {
        name: executor.assign(_peek_vector, *_first_look(catalog, options, [name], _VECTOR_PEEK_ROWS), name)[0]
        for name in roles.of_kind(*VECTORS)
    }


def _peek_vector(workspace: Workspace, shards: Sequence[Shard], reader: Reader, name: str) -> Term:
    for batch in (batch for shard in shards for batch in batches_of(workspace, reader, shard)):
        vectors = Vectors.of(column_of(batch, name))
        if len(widths := vectors.widths[vectors.widths > 0]):
            width, stored = int(widths[0]), len(vectors.values) // len(widths) + 1
            sparse = vectors.listed.any() and stored < _SPARSE_SHARE * width
            return Term(vector=name, width=width, stored_values=stored if sparse else None)
    raise InvalidInput(f"Column {name!r} has no values in any row. List it in data.exclude.")


def has_values(executor: Executor, catalog: Catalog, name: str) -> bool:
    shards = cut_shards(catalog, _GUESSED_BYTES, threads=1)
    return bool(executor.assign(_has_values, [shards], Reader.of(catalog, [name], (), _GUESSED_BYTES), name)[0])


def _has_values(workspace: Workspace, shards: Sequence[Shard], reader: Reader, name: str) -> bool:
    batches = (batch for shard in shards for batch in batches_of(workspace, reader, shard))
    return any(pc.is_null(column_of(batch, name), nan_is_null=True).false_count for batch in batches)


def identifiers(executor: Executor, catalog: Catalog, options: FitOptions, names: list[str]) -> list[str]:
    """The text columns that are nearly all distinct. A first look clears most; the rest are counted in full."""
    if names:
        (names,) = executor.assign(_suspects, *_first_look(catalog, options, names, _PEEK_ROWS), names)
    if not names:
        return []
    reader = Reader.of(catalog, names, options.data.filter, _GUESSED_BYTES * len(names))
    totals = [
        functools.reduce(operator.add, parts)
        for parts in zip(*scan(executor, catalog, reader, _distinct, names), strict=True)
    ]
    return [
        name
        for name, total in zip(names, totals, strict=True)
        if total.rows >= _IDENTIFIER_ROWS and total.count > _IDENTIFIER_SHARE * total.rows
    ]


def _suspects(workspace: Workspace, shards: Sequence[Shard], reader: Reader, names: list[str]) -> list[str]:
    for batch in (batch for shard in shards for batch in batches_of(workspace, reader, shard)):
        counts = [Distinct.of(levels_of(batch, name)) for name in names]
        return [name for name, seen in zip(names, counts, strict=True) if seen.count >= _SUSPECT_SHARE * seen.rows]
    return []


def _distinct(shards: ShardBatches, names: list[str]) -> list[Distinct]:
    totals = [Distinct(np.empty(0, np.uint64), 0)] * len(names)
    for batch in all_batches(shards):
        totals = [total + Distinct.of(levels_of(batch, name)) for total, name in zip(totals, names, strict=True)]
    return totals


def with_edges_and_fills(
    executor: Executor, catalog: Catalog, options: FitOptions, design: Design
) -> tuple[Design, dict[str, float]]:
    """Completes the design from the training rows. Also gives the deviation of each number in an interaction."""
    binned = {name: count for name, count in options.data.bins.items() if isinstance(count, int)}
    multiplied = list(dict.fromkeys(name for term in design.other_terms for name in term.numbers))
    if not binned and not multiplied:
        return design, {}
    # Which rows are dropped depends on every column, so only then are all of them read.
    terms = (
        design.terms
        if design.missing == "drop"
        else tuple(Term((name,)) for name in dict.fromkeys([*binned, *multiplied]))
    )
    trial = replace(design, terms=terms, fills=dict.fromkeys(multiplied, 0.0))
    reader = Reader.of(catalog, trial.columns(validation=options.data.validation), design.filter, trial.row_bytes)
    reader = replace(reader, as_written=frozenset(binned))
    found = scan(executor, catalog, reader, _summarise, trial, options, list(binned), multiplied)
    edges = {name: Histogram.merged([part[0][name] for part in found]).edges(count) for name, count in binned.items()}
    totals = np.sum([part[1] for part in found])
    moments = functools.reduce(operator.add, [part[2] for part in found])

    def completed(factor: Factor) -> Factor:
        return replace(factor, edges=edges[factor.column]) if factor.column in edges else factor

    terms = tuple(replace(term, factors=tuple(map(completed, term.factors))) for term in design.terms)
    deviations = dict(zip(multiplied, np.sqrt(moments.squares / (totals or 1)).tolist(), strict=True))
    return replace(design, terms=terms, fills=dict(zip(multiplied, moments.mean.tolist(), strict=True))), deviations


def _summarise(
    shards: ShardBatches, design: Design, options: FitOptions, binned: list[str], multiplied: list[str]
) -> tuple[dict[str, Histogram], float, Moments]:
    histograms = {name: Merging(Histogram.merged, len) for name in binned}
    for merging in histograms.values():
        merging.add(Histogram.of(np.empty(0), np.empty(0)))
    total, moments = 0.0, Moments(*np.zeros((3, len(multiplied))))
    for batch in all_batches(shards):
        rows = DecodedBatch(batch, design)
        for chosen in (
            mask for mask, held_out in rows.split(options.data.validation, options.optimizer.seed) if not held_out
        ):
            weight = weights_or_ones(rows.weight, len(chosen))[chosen]
            values = {name: doubles(column_of(rows.batch, name))[chosen] for name in (*binned, *multiplied)}
            for name in binned:
                histograms[name].add(Histogram.of(values[name], weight))
            total += weight.sum()
            moments += Moments.of([values[name] for name in multiplied], weight)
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
