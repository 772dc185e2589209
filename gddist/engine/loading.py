"""Loads a job's data onto its workers. The driver gets back only summaries."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gddist.core import notices
from gddist.core.arrays import Floats
from gddist.core.errors import InvalidInput
from gddist.core.messages import plural
from gddist.core.notices import Notice
from gddist.design import prescan
from gddist.design.block import FIRST_FOLD
from gddist.design.column_stats import ColumnStats
from gddist.design.compatibility import check_like_training
from gddist.design.design import Design
from gddist.design.encoding import Encoding
from gddist.design.penalised_terms import check_term_names
from gddist.design.roles import Roles
from gddist.design.statistics import Statistics, summarise
from gddist.engine import block_cache
from gddist.engine.block_cache import LoadStats
from gddist.engine.block_reader import BlockReader
from gddist.engine.lane_assignment import assign_lanes, automatic_lanes
from gddist.engine.outliers import Outliers, find_outliers
from gddist.execution.balancing import split_by_threads
from gddist.execution.executor import Executor
from gddist.options.sections import FitOptions
from gddist.sources.scan import shard_rows
from gddist.sources.source import Shard, Source, Sources
from gddist.sources.types import VECTORS

_SAMPLE_ROWS = (20_000, 200_000)
_SAMPLE_ROWS_PER_COLUMN = 20
_LEAST_SAMPLE_ROWS, _LEAST_SAMPLE_ROWS_PER_COLUMN = 2_000, 5
_USUAL_STRIDE, _LEAST_STRIDE = 32, 5


@dataclass(frozen=True)
class DataPlan:
    """What the job will read, known before the load."""

    sources: Sources
    features: list[str]
    design: Design
    notices: list[Notice]


@dataclass(frozen=True)
class Dataset:
    encoding: Encoding
    statistics: Statistics
    rows: int
    weight: float
    least_weight: float
    outliers: Outliers
    validation_rows: int
    validation_weight: float
    exposure: float
    validation_exposure: float
    sample_rows: int
    sample_weight: float
    streamed_rows: int
    lanes: int  # 0 unless the method is sgd
    subsets: Floats  # as in LoadStats
    notices: list[Notice]

    @property
    def folds(self) -> list[int]:
        """The subsets that are folds, and have rows."""
        return [subset for subset in range(FIRST_FOLD, len(self.subsets)) if self.subsets[subset, 0]]

    def without(self, fold: int) -> "Dataset":
        """The same encoding and statistics, with that fold as the validation rows."""
        rows, weight, sample_rows, sample_weight = np.delete(self.subsets, fold, axis=0).sum(axis=0).tolist()
        return replace(
            self,
            rows=int(rows),
            weight=weight,
            validation_rows=int(self.subsets[fold, 0]),
            validation_weight=float(self.subsets[fold, 1]),
            sample_rows=int(sample_rows) if self.sample_rows else 0,
            sample_weight=sample_weight,
        )


def plan(executor: Executor, options: FitOptions, sources: Sources) -> DataPlan:
    """Chooses the features and their terms, and checks the columns' types."""
    training, validation = sources
    roles = Roles(options.data, training.schema)
    if not training.rows:
        raise _no_rows(training, options, Counter())
    for name in prescan.identifiers(executor, training, options, roles.unlisted_text()):
        roles.pass_over_identifier(name)
    vectors = prescan.vector_terms(executor, training, options, roles.of_kind(*VECTORS))
    design = roles.design(options.model.family, vectors)
    prescan.check_width(design)
    check_term_names(design, options.model)
    if validation:
        needed = [*design.columns(), *(condition[0] for condition in design.filter)]
        validation.schema.require(needed, "data.validation")
        has_values = partial(prescan.has_values, executor, validation)
        check_like_training(design, {}, validation.schema.typed, has_values, labelled=True)
    passed_over = [notice for source in sources.present for notice in source.notices]
    return DataPlan(sources, roles.features, design, passed_over + roles.notices)


def load(executor: Executor, options: FitOptions, plan: DataPlan) -> Dataset:
    """Loads the rows onto the workers."""
    sources, source = plan.sources, plan.sources.training
    design, prescanned = prescan.complete(executor, source, options, plan.design)
    lanes = _lanes(options, source.rows)
    training, validation, subsets = total = LoadStats.empty(design)
    readers = [(source, _block_reader(source, design, options, all_validation=False))]
    if sources.validation:
        readers.append((sources.validation, _block_reader(sources.validation, design, options, all_validation=True)))
    for own, reader in readers:
        tasks = _tasks(executor, own, reader, lanes, options.optimizer.is_adaptive)
        for stats in executor.assign(block_cache.load, tasks, _sample_stride(source.rows, design)):
            total.absorb(stats)
    counts = training.counts
    counts["filtered", ""] = sum(own.rows + own.pruned_rows for own in sources.present) - training.matched
    if not training.rows:
        raise _no_rows(source, options, counts, validation.rows)
    if options.data.folds and np.count_nonzero(subsets[FIRST_FOLD:, 0]) < 2:
        raise InvalidInput("data.validation: every row falls in one fold. There are too few rows, or too few groups.")
    if options.data.validation and not (validation.rows or options.data.folds):
        raise InvalidInput("data.validation selects no rows. Raise the fraction, or check its filter, groups or files.")
    encoding, statistics = summarise(design, training, source.schema, prescanned)
    prescan.check_coefficients((encoding.slots - 2) * encoding.classes)
    found = plan.notices + notices.counted(counts) + _unseen_in_validation(encoding, validation)
    streamed = sum(executor.each(block_cache.finish, encoding))
    sampled, sample_weight = subsets[:, 2:].sum(axis=0).tolist()
    if sampled < max(_LEAST_SAMPLE_ROWS_PER_COLUMN * design.dense_slots + _LEAST_SAMPLE_ROWS, encoding.slots):
        sampled = 0  # the filter left few, or they would miss most levels
    return Dataset(
        encoding=encoding,
        statistics=statistics,
        rows=training.rows,
        weight=training.weight,
        least_weight=training.least_weight,
        outliers=find_outliers(executor, design.family, training, statistics, design.dense_slots, int(sampled)),
        validation_rows=validation.rows,
        validation_weight=validation.weight,
        exposure=training.exposure,
        validation_exposure=validation.exposure,
        sample_rows=int(sampled),
        sample_weight=sample_weight,
        streamed_rows=int(streamed),
        lanes=lanes,
        subsets=subsets,
        notices=found,
    )


def _lanes(options: FitOptions, rows: int) -> int:
    if options.optimizer.method != "sgd":
        return 0
    return automatic_lanes(rows) if options.optimizer.lanes == "auto" else options.optimizer.lanes


def _block_reader(source: Source, design: Design, options: FitOptions, all_validation: bool) -> BlockReader:
    split = None if all_validation else options.data.validation
    reader = source.reader(design.selection(design.other_columns(validation=split), design.filter))
    return BlockReader(reader, design, split, options.optimizer.seed, all_validation)


def _tasks(
    executor: Executor, source: Source, reader: BlockReader, lanes: int, is_adaptive: bool
) -> list[tuple[list[Shard], BlockReader]]:
    """Each worker's shards, and how it reads them."""
    row_bytes = reader.design.row_bytes
    # sgd's shards are cut as for one thread, so that its result doesn't depend on the workers.
    shards = source.shards(row_bytes, 1 if lanes else sum(executor.threads))
    if not lanes:
        return [(own, reader) for own in split_by_threads(shards, shard_rows, executor.threads)]
    assigned = assign_lanes(shards, lanes, executor.threads, must_be_alike=not is_adaptive)
    return [(own, replace(reader, assignment=assignment)) for own, assignment in assigned]


def _sample_stride(rows: int, design: Design) -> int:
    """How far apart the sample's rows are, or 0 if the data is too small for a sample to save time."""
    wanted = max(np.clip(rows / _USUAL_STRIDE, *_SAMPLE_ROWS), _SAMPLE_ROWS_PER_COLUMN * design.dense_slots)
    stride = int(rows / wanted) | 1  # odd, in case the rows alternate
    return stride if stride >= _LEAST_STRIDE else 0


def _no_rows(source: Source, options: FitOptions, counts: notices.Counts, validation_rows: int = 0) -> InvalidInput:
    reasons = [notice.message for notice in notices.counted(counts)]
    if validation_rows:
        reasons.append(f"data.validation holds out all {plural(validation_rows, 'row')}.")
    if not reasons:
        reasons = ["Check data.filter." if options.data.filter else "Its files are empty."]
    return InvalidInput(f"There are no rows to train on in {source.name}. {' '.join(reasons[:5])}")


def _unseen_in_validation(encoding: Encoding, validation: ColumnStats) -> list[Notice]:
    if not validation.rows:
        return []
    if encoding.labels:
        labels = validation.level_stats(None).labels
        if len(unknown := np.flatnonzero(encoding.labels.find(labels) < 0)):
            raise encoding.unknown_label(labels[0][unknown[0]].as_py())
    counts: notices.Counts = Counter()
    for term, vocabulary in encoding.vocabularies.items():
        levels = validation.level_stats(term)
        counts["unseen", term.name] = int(levels.rows[vocabulary.find(levels.labels) < 0].sum())
    return notices.counted(counts, "validation row")
