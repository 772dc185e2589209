"""Looks at a few columns ahead of the load, for what the recipe needs and the footers don't tell."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from gddist import limits
from gddist.data.block import weights_or_ones
from gddist.data.catalog import Catalog
from gddist.data.draft import Rows
from gddist.data.features import column_of, levels_of
from gddist.data.numbers import Vectors, doubles
from gddist.data.reader import Reader
from gddist.data.recipe import Factor, Recipe, Term
from gddist.data.roles import Roles
from gddist.data.scan import ShardBatches, all_batches, batches_of, scan
from gddist.data.shards import Shard, cut_shards
from gddist.data.tallies import Distinct, Histogram, Merging, Moments
from gddist.data.types import VECTORS
from gddist.errors import InvalidInput
from gddist.job.schema import Job
from gddist.team import Team, Workspace

_PEEK_ROWS = 4096
_VECTOR_PEEK_ROWS = 256
_SUSPECT_SHARE, _IDENTIFIER_SHARE, _IDENTIFIER_ROWS = 0.5, 0.9, 10
_SPARSE_SHARE = 0.25
_GUESSED_BYTES = 32


def _first_look(catalog: Catalog, job: Job, names: Sequence[str], rows: int) -> tuple[list[list[Shard]], Reader]:
    reader = replace(Reader.of(catalog, names, job.data.filter, _GUESSED_BYTES), batch_rows=rows)
    return [cut_shards(catalog, _GUESSED_BYTES, threads=1)], reader


def vector_terms(team: Team, catalog: Catalog, job: Job, roles: Roles) -> dict[str, Term]:
    return {
        name: team.assign(_peek_vector, *_first_look(catalog, job, [name], _VECTOR_PEEK_ROWS), name)[0]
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


def has_values(team: Team, catalog: Catalog, name: str) -> bool:
    shards = cut_shards(catalog, _GUESSED_BYTES, threads=1)
    return bool(team.assign(_has_values, [shards], Reader.of(catalog, [name], (), _GUESSED_BYTES), name)[0])


def _has_values(workspace: Workspace, shards: Sequence[Shard], reader: Reader, name: str) -> bool:
    batches = (batch for shard in shards for batch in batches_of(workspace, reader, shard))
    return any(pc.is_null(column_of(batch, name), nan_is_null=True).false_count for batch in batches)


def identifiers(team: Team, catalog: Catalog, job: Job, names: list[str]) -> list[str]:
    """The text columns that are nearly all distinct. A first look clears most; the rest are counted in full."""
    if names:
        (names,) = team.assign(_suspects, *_first_look(catalog, job, names, _PEEK_ROWS), names)
    if not names:
        return []
    reader = Reader.of(catalog, names, job.data.filter, _GUESSED_BYTES * len(names))
    totals = [
        functools.reduce(operator.add, parts)
        for parts in zip(*scan(team, catalog, reader, _distinct, names), strict=True)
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


def with_edges_and_fills(team: Team, catalog: Catalog, job: Job, recipe: Recipe) -> tuple[Recipe, dict[str, float]]:
    """Completes the recipe from the training rows. Also gives the deviation of each number in an interaction."""
    binned = {name: count for name, count in job.data.bins.items() if isinstance(count, int)}
    multiplied = list(dict.fromkeys(name for term in recipe.other_terms for name in term.numbers))
    if not binned and not multiplied:
        return recipe, {}
    # Which rows are dropped depends on every column, so only then are all of them read.
    terms = (
        recipe.terms
        if recipe.missing == "drop"
        else tuple(Term((name,)) for name in dict.fromkeys([*binned, *multiplied]))
    )
    trial = replace(recipe, terms=terms, fills=dict.fromkeys(multiplied, 0.0))
    reader = Reader.of(catalog, trial.columns(validation=job.data.validation), recipe.filter, trial.row_bytes)
    reader = replace(reader, as_written=frozenset(binned))
    found = scan(team, catalog, reader, _summarise, trial, job, list(binned), multiplied)
    edges = {name: Histogram.merged([part[0][name] for part in found]).edges(count) for name, count in binned.items()}
    totals = np.sum([part[1] for part in found])
    moments = functools.reduce(operator.add, [part[2] for part in found])

    def completed(factor: Factor) -> Factor:
        return replace(factor, edges=edges[factor.column]) if factor.column in edges else factor

    terms = tuple(replace(term, factors=tuple(map(completed, term.factors))) for term in recipe.terms)
    deviations = dict(zip(multiplied, np.sqrt(moments.squares / (totals or 1)).tolist(), strict=True))
    return replace(recipe, terms=terms, fills=dict(zip(multiplied, moments.mean.tolist(), strict=True))), deviations


def _summarise(
    shards: ShardBatches, recipe: Recipe, job: Job, binned: list[str], multiplied: list[str]
) -> tuple[dict[str, Histogram], float, Moments]:
    histograms = {name: Merging(Histogram.merged, len) for name in binned}
    for merging in histograms.values():
        merging.add(Histogram.of(np.empty(0), np.empty(0)))
    total, moments = 0.0, Moments(*np.zeros((3, len(multiplied))))
    for batch in all_batches(shards):
        rows = Rows(batch, recipe)
        for chosen in (mask for mask, held_out in rows.split(job.data.validation, job.optimizer.seed) if not held_out):
            weight = weights_or_ones(rows.weight, len(chosen))[chosen]
            values = {name: doubles(column_of(rows.batch, name))[chosen] for name in (*binned, *multiplied)}
            for name in binned:
                histograms[name].add(Histogram.of(values[name], weight))
            total += weight.sum()
            moments += Moments.of([values[name] for name in multiplied], weight)
    return {name: merging.result() for name, merging in histograms.items()}, total, moments


def check_width(recipe: Recipe) -> None:
    if recipe.dense_slots - 1 > limits.DENSE_COLUMNS:
        raise InvalidInput(
            f"There are {recipe.dense_slots - 1:,} dense features; the limit is {limits.DENSE_COLUMNS:,}. "
            "List fewer in data.features, or store them as a sparse Spark vector."
        )
    check_coefficients(sum(term.width for term in recipe.terms))


def check_coefficients(count: int) -> None:
    if count > limits.COEFFICIENTS:
        raise InvalidInput(
            f"The model would have {count:,} coefficients; the limit is {limits.COEFFICIENTS:,}. "
            "Put the widest categories in data.hash, with fewer buckets, or drop an interaction."
        )
