"""Loads a job's data onto its workers. The driver gets back only summaries."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gddist.core import notices
from gddist.core.errors import InvalidInput
from gddist.core.messages import listing, plural
from gddist.core.notices import Notice
from gddist.design import prescan
from gddist.design.column_stats import ColumnStats
from gddist.design.compatibility import check_like_training
from gddist.design.design import Design
from gddist.design.encoding import Encoding
from gddist.design.statistics import Statistics, summarise
from gddist.engine import block_cache
from gddist.engine.lane_assignment import assign_lanes, automatic_lanes
from gddist.execution.executor import Executor
from gddist.job.sources import outline
from gddist.options.sections import FitOptions
from gddist.sources.parquet.catalog import Catalog
from gddist.sources.parquet.reader import Reader
from gddist.sources.parquet.shards import cut_shards, leading_shards, plan_shards
from gddist.sources.types import LogicalType

_SAMPLE_ROWS = (20_000, 200_000)
_SAMPLE_ROWS_PER_COLUMN = 20
_LEAST_SAMPLE_ROWS, _LEAST_SAMPLE_ROWS_PER_COLUMN = 2_000, 5
_USUAL_STRIDE, _LEAST_STRIDE = 32, 5


@dataclass(frozen=True)
class DataPlan:
    """What the job will read, known before the load."""

    catalog: Catalog
    validation_catalog: Catalog | None
    features: list[str]
    design: Design
    notices: list[Notice]
    versions: dict[str, str]  # of the files


@dataclass(frozen=True)
class Dataset:
    encoding: Encoding
    statistics: Statistics
    rows: int
    weight: float
    least_weight: float
    largest_offset: float
    validation_rows: int
    validation_weight: float
    exposure: float
    validation_exposure: float
    sample_rows: int
    sample_weight: float
    streamed_rows: int
    lanes: int  # 0 unless the method is sgd
    notices: list[Notice]


def plan(executor: Executor, options: FitOptions, partition_types: Mapping[str, LogicalType] | None = None) -> DataPlan:
    """`partition_types` are those of an earlier attempt at the run."""
    data, found = options.data, outline(executor, options, partition_types)
    catalog, held_out, roles = found.catalog, found.validation_catalog, found.roles
    if not catalog.rows:
        raise _no_rows(options, Counter())
    for name in prescan.identifiers(executor, catalog, options, roles.unlisted_text()):
        roles.pass_over_identifier(name)
    design = roles.design(options.model.family, prescan.vector_terms(executor, catalog, options, roles))
    prescan.check_width(design)
    if held_out:
        held_out.require([*design.columns(), *(condition[0] for condition in data.filter)], "data.validation")
        check_like_training(design, {}, held_out.typed, partial(prescan.has_values, executor, held_out), labelled=True)
    return DataPlan(
        catalog,
        held_out,
        roles.features,
        design,
        catalog.notices + (held_out.notices if held_out else []) + roles.notices,
        found.versions,
    )


def load(executor: Executor, options: FitOptions, planned: DataPlan, only: int = 0) -> Dataset:
    """For sgd's head start, `only` about that many rows, from all over the data."""
    catalog, count = planned.catalog, only or planned.catalog.rows
    design, number_deviations = prescan.with_edges_and_fills(executor, catalog, options, planned.design)
    training, validation = ColumnStats(design), ColumnStats(design)
    lanes = automatic_lanes(count) if options.optimizer.lanes == "auto" else options.optimizer.lanes
    lanes *= options.optimizer.method == "sgd"
    for files in filter(None, (catalog, planned.validation_catalog)):
        split = options.data.validation if files is catalog else None
        reader = Reader.of_model(files, design, design.other_columns(validation=split), design.filter)
        source = block_cache.Source(reader, design, split, options.optimizer.seed, all_held_out=files is not catalog)
        if lanes:
            shards = leading_shards(files, only) if only else cut_shards(files, design.row_bytes, threads=1)
            dealt = assign_lanes(shards, lanes, executor.threads)
            shares = [(shards, replace(source, deal=deal)) for shards, deal in dealt]
        else:
            shares = [(shards, source) for shards in plan_shards(files, design.row_bytes, executor)]
        for trained, held_out in executor.assign(block_cache.load, shares, _sample_stride(count, design)):
            training.absorb(trained)
            validation.absorb(held_out)
    counts = training.counts
    counts["filtered", ""] = (
        sum(files.rows_in_footers for files in filter(None, (catalog, planned.validation_catalog))) - training.matched
    )
    if not training.rows:
        raise _no_rows(options, counts, validation.rows)
    if options.data.validation and not (validation.rows or only):
        raise InvalidInput("data.validation selects no rows. Raise the fraction, or check its filter, groups or files.")
    encoding, statistics = summarise(design, training, catalog.type_of(design.target), number_deviations)
    prescan.check_coefficients((encoding.slots - 2) * encoding.classes)
    found = planned.notices + notices.counted(counts) + _unseen_in_validation(encoding, validation)
    streamed, sampled, sample_weight = np.sum(executor.each(block_cache.finish, encoding), axis=0).tolist()
    if sampled < _LEAST_SAMPLE_ROWS_PER_COLUMN * design.dense_slots + _LEAST_SAMPLE_ROWS:  # the filter left few
        sampled = 0
    return Dataset(
        encoding, statistics, training.rows, training.weight, training.least_weight, float(training.largest_offset),
        validation.rows, validation.weight, training.exposure, validation.exposure,
        int(sampled), sample_weight, int(streamed), lanes, found,
    )  # fmt: skip


def _sample_stride(rows: int, design: Design) -> int:
    """0 if the data is too small for a sample to save time."""
    wanted = max(np.clip(rows / _USUAL_STRIDE, *_SAMPLE_ROWS), _SAMPLE_ROWS_PER_COLUMN * design.dense_slots)
    stride = int(rows / wanted) | 1  # odd, in case the rows alternate
    return stride if stride >= _LEAST_STRIDE else 0


def _no_rows(options: FitOptions, counts: notices.Counts, held_out: int = 0) -> InvalidInput:
    reasons = [notice.message for notice in notices.counted(counts)]
    if held_out:
        reasons.append(f"data.validation holds out all {plural(held_out, 'row')}.")
    if not reasons:
        reasons = ["Check data.filter." if options.data.filter else "Its files are empty."]
    return InvalidInput(f"There are no rows to train on in {listing(options.data.path)}. {' '.join(reasons[:5])}")


def _unseen_in_validation(encoding: Encoding, validation: ColumnStats) -> list[Notice]:
    if not validation.rows:
        return []
    if encoding.labels:
        labels = validation.tally(None).labels
        if len(unknown := np.flatnonzero(encoding.labels.find(labels) < 0)):
            raise encoding.unknown_label(labels[0][unknown[0]].as_py())
    counts: notices.Counts = Counter()
    for term, vocabulary in encoding.vocabularies.items():
        tally = validation.tally(term)
        counts["unseen", term.name] = int(tally.rows[vocabulary.find(tally.labels) < 0].sum())
    return notices.counted(counts, "validation row")
