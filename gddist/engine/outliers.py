"""Finds the columns whose few extreme values, such as sentinels, make their mean and standard deviation useless."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gddist.core.arrays import Floats, Ints
from gddist.design.block import Block
from gddist.design.column_stats import ColumnStats
from gddist.design.raw_block import NO_EXPOSURE
from gddist.design.statistics import Statistics
from gddist.engine.block_cache import TaggedBlock, over_blocks
from gddist.engine.kernels.second_order import gather_dense
from gddist.execution.executor import Executor, added
from gddist.execution.workspace import Workspace
from gddist.families.family import Family

_WILD_FEATURE, _WILD_TARGET, _WILD_OFFSET = 300, 30, 1000  # in spreads: the deviation, the mean distance, the largest
_ORDINARY = 100  # spreads from the median
_SATURATED = 1000  # a logit that is far into a straight tail of the loss
_UNEVEN = 1000
_GLANCE_ROWS, _GLANCE_VALUES, _GLANCE_MARGIN = (128, 2000), 200_000, 4
_TARGET, _OFFSET = -2, -1  # after the dense columns


class WildRows(NamedTuple):
    """Rows whose target or offset puts them far along a straight tail of the loss. Most of their cost is fixed."""

    centre: float  # the constant predictor, before the offset, that suits the ordinary rows
    radius: float


class Outliers(NamedTuple):
    slots: Ints  # the number columns with extreme values
    medians: Floats  # 0 for a sparse column
    spreads: Floats
    wild_rows: WildRows | None
    offset_size: float  # of the rows whose loss the offset's rounding can move
    uneven: bool  # whether some rows' weights or counts dwarf the others'


def wanted_predictors(family: Family, block: Block) -> Floats:
    """For each row, about where the loss bends, in terms of the predictor before its offset."""
    target = block.target if family.link.is_linear else np.zeros(block.rows)
    return target - block.offset if len(block.offset) else target


def find_outliers(
    executor: Executor, family: Family, training: ColumnStats, statistics: Statistics, dense: int, sample_rows: int
) -> Outliers:
    """A glance at a few rows clears most data. The rest is judged on the sample, which no choice of workers changes."""
    rows = sample_rows or training.rows

    def bulk(columns: Ints, stride: int) -> tuple[Floats, Floats]:
        parts = executor.each(_values, family, dense, columns, stride, bool(sample_rows))
        return _medians_and_spreads(np.concatenate(parts))

    medians, spreads = bulk(np.arange(dense + 2), max(rows // int(np.clip(_GLANCE_VALUES / dense, *_GLANCE_ROWS)), 1))
    deviations = np.sqrt(statistics.mean_squares[:dense])
    suspects = np.flatnonzero(deviations > _WILD_FEATURE / _GLANCE_MARGIN * spreads[:dense])
    mean, size = float(statistics.mean_target[0]), training.target_size / training.weight

    def has_wild_rows(margin: float) -> bool:
        centre, spread = float(medians[_TARGET]), float(spreads[_TARGET]) / margin
        if not family.is_kinked:
            return family.is_binary and training.largest_offset > _SATURATED
        mean_distance = max(abs(mean - centre), size - abs(centre))  # two lower bounds
        return mean_distance > _WILD_TARGET * spread or training.largest_offset > _WILD_OFFSET * spread

    if len(suspects) or has_wild_rows(_GLANCE_MARGIN):
        columns = np.r_[suspects, _TARGET, _OFFSET]
        medians[columns], spreads[columns] = bulk(columns, 1)
    slots = suspects[deviations[suspects] > _WILD_FEATURE * spreads[suspects]]
    wild_rows, offset_size = None, float(training.largest_offset)
    if has_wild_rows(1):
        radius = _ORDINARY * max(spreads[_TARGET], family.least_width) if family.is_kinked else _SATURATED
        wild_rows = WildRows(float(medians[_TARGET]), float(radius))
        offset_size = min(offset_size, abs(medians[_OFFSET]) + radius)
    elif not family.link.is_linear:  # further out, the loss is flat
        offset_size = min(offset_size, _SATURATED)
    uneven = training.weight / training.rows > _UNEVEN * training.least_weight or (
        family.link.takes_exposure and size > _UNEVEN * (medians[_TARGET] + spreads[_TARGET])
    )
    medians, spreads = medians[slots], spreads[slots]
    if training.sparse_sums:
        sparse, sizes = _sparse_outliers(executor, statistics, bool(sample_rows))
        slots, medians, spreads = np.r_[slots, sparse], np.r_[medians, 0 * sizes], np.r_[spreads, sizes]
    return Outliers(slots, medians, spreads, wild_rows, float(offset_size), bool(uneven))


def _sparse_outliers(executor: Executor, statistics: Statistics, sample: bool) -> tuple[Ints, Floats]:
    """The sparse columns with extreme values, and the geometric mean of each one's entries."""
    sums = executor.total(_log_sizes, len(statistics.rows), sample)
    assert sums is not None
    counts, logs = sums
    slots = np.flatnonzero(counts)
    sizes = np.exp(logs[slots] / counts[slots])
    wild = np.sqrt(statistics.mean_squares[slots]) > _WILD_FEATURE * sizes
    return slots[wild], sizes[wild]


def _log_sizes(workspace: Workspace, slots: int, sample: bool) -> Floats | None:
    """By slot: how many sparse entries aren't 0, and the sum of their sizes' logarithms."""

    def add_up(blocks: Iterator[TaggedBlock]) -> Floats:
        sums = np.zeros((2, slots))
        for block in (block for block, is_validation in blocks if not is_validation):
            kept = block.sparse_values != 0
            np.add.at(sums[0], block.sparse_slots[kept], 1.0)
            np.add.at(sums[1], block.sparse_slots[kept], np.log(np.abs(block.sparse_values[kept])))
        return sums

    return added(over_blocks(workspace, add_up, sample))


def _values(workspace: Workspace, family: Family, dense: int, columns: Ints, stride: int, sample: bool) -> Floats:
    """Those columns of the dense features, the target and the offset, in every `stride`th training row."""

    def gather(blocks: Iterator[TaggedBlock]) -> list[Floats]:
        parts = []
        for block in (block for block, is_validation in blocks if not is_validation):
            rows = np.arange(0, block.rows, stride)
            features = np.empty((len(rows), dense))
            gather_dense(block, np.zeros(dense), rows, np.arange(dense, dtype=np.int32), features)
            target = block.target if family.link.takes_exposure else wanted_predictors(family, block)
            offset = block.offset[rows] if len(block.offset) else 0 * rows
            parts.append(np.c_[features, target[rows], np.where(offset > NO_EXPOSURE / 2, offset, 0)][:, columns])
        return parts

    parts = [part for own in over_blocks(workspace, gather, sample) for part in own]
    return np.concatenate([np.empty((0, len(columns))), *parts])


def _medians_and_spreads(values: Floats) -> tuple[Floats, Floats]:
    """A spread is the lower quartile of the distances from the median that aren't 0. With none, it is infinite."""
    rows, columns = values.shape
    medians = np.sort(values, axis=0)[rows // 2]
    distances = np.vstack([np.sort(np.abs(values - medians), axis=0), np.full(columns, np.inf)])
    ties = np.count_nonzero(distances == 0, axis=0)
    return medians, distances[ties + (rows - ties) // 4, np.arange(columns)]
