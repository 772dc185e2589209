"""Decodes a batch into raw blocks, which still lack what only all the rows together can tell."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from gddist.core.arrays import Floats, Ints, Mask
from gddist.core.notices import Counts
from gddist.design.batch_columns import BatchColumns, column_of, finite_or_missing, levels_of, refuse_any
from gddist.design.block import FIRST_FOLD, NO_VALUES, TRAINING, VALIDATION, Kinds
from gddist.design.design import Design
from gddist.design.features import Features, decode_features
from gddist.design.levels import Levels, keys_of, uniform
from gddist.options.sections import Validation
from gddist.sources.batch import Batch
from gddist.sources.numbers import doubles

_LARGEST_TARGET = 1e100
NO_EXPOSURE = -700.0  # stands for log 0: its exp is as good as 0, and sums stay finite


@dataclass(frozen=True)
class RawBlock:
    """Rows whose missing numbers are still NaN, and whose levels and labels still have codes of their own."""

    features: Features
    has_gaps: bool
    labels: Levels | None
    target: Floats
    weight: Floats
    offset: Floats
    exposure: float  # the weighted total

    @property
    def rows(self) -> int:
        return len(self.target)

    @property
    def kinds(self) -> Kinds[bool]:
        features = self.features
        _, single_slots, _, double_slots = features.tiles.arrays
        return Kinds(
            singles=len(single_slots) > 0,
            doubles=len(double_slots) > 0,
            levels=bool(features.indicators),
            sparse=bool(features.level_entries or features.index_entries),
        )


class DecodedBatch:
    """A batch, decoded. With `labelled`, the rows with no target or no weight are left out of it, and counted."""

    def __init__(self, batch: Batch, design: Design, labelled: bool = True) -> None:
        self.counts: Counts = Counter()
        self._design = design
        self.read = len(batch.row_ids)
        self.batch = batch = self._labelled_rows(batch) if labelled else batch
        self.usable = np.ones(len(batch.row_ids), bool)
        if not len(self.usable):
            return
        self._columns = BatchColumns(batch)
        self._features = decode_features(self._columns, design)
        self._labels = levels_of(batch, design.target) if labelled and design.needs_labels else None
        self._target = self._targets() if labelled and not self._labels else np.zeros(len(self.usable))
        self.weight = doubles(column_of(batch, design.weight)) if labelled and design.weight else NO_VALUES
        self.exposure = self._amounts(batch, design.exposure) if design.exposure else NO_VALUES
        self._offset = self._offsets()
        self._handle_missing("dropped" if labelled else "not_predicted")

    def _labelled_rows(self, batch: Batch) -> Batch:
        design, target = self._design, column_of(batch, self._design.target)
        if (nulls := pc.is_null(target, nan_is_null=True)).true_count:
            unlabelled = np.asarray(nulls)
            if design.missing == "error":
                refuse_any(batch, unlabelled, design.target, _NO_MISSING)
            self.counts["null_target", design.target] += nulls.true_count
            batch = batch.where(~unlabelled)
        if design.weight:
            weightless = self._amounts(batch, design.weight) == 0
            self.counts["zero_weight", design.weight] += int(np.count_nonzero(weightless))
            batch = batch.where(~weightless)
        return batch

    @staticmethod
    def _amounts(batch: Batch, name: str) -> Floats:
        values = doubles(column_of(batch, name))
        mend = "Weights and exposures must be finite and 0 or more. Mend it, or leave such rows out with data.filter."
        refuse_any(batch, ~(np.isfinite(values) & (values >= 0)), name, mend)
        return values

    def _targets(self) -> Floats:
        design, batch = self._design, self.batch
        if design.positive:
            return batch.meets([(design.target, *design.positive)]).astype(np.float64)
        values, family = doubles(column_of(batch, design.target)), design.family
        finite_or_missing(batch, design.target, values)
        refuse_any(batch, np.abs(values) > _LARGEST_TARGET, design.target, "That is too large to square. Rescale it.")
        mend = f"Loss {family.name} needs {family.targets} targets. Choose another loss, or use data.filter."
        refuse_any(batch, family.invalid_targets(values), design.target, mend)
        return values

    def _offsets(self) -> Floats:
        design, offset = self._design, NO_VALUES
        if design.offset:
            offset = doubles(column_of(self.batch, design.offset))
            missing = finite_or_missing(self.batch, design.offset, offset)
            if design.missing == "drop":
                self._columns.missing["dropped", design.offset] = missing
            else:
                refuse_any(
                    self.batch,
                    missing,
                    design.offset,
                    "An offset can't be imputed. Fill it, or set data.missing: drop.",
                )
        if design.exposure:
            mend = f"A row with no exposure can't have {design.target!r} above 0. Leave such rows out with data.filter."
            refuse_any(self.batch, (self.exposure == 0) & (self._target > 0), design.exposure, mend)
            logs = np.log(self.exposure, out=np.full(len(self.exposure), NO_EXPOSURE), where=self.exposure > 0)
            offset = offset + logs if len(offset) else logs
        return offset

    def _handle_missing(self, when_dropped: str) -> None:
        found, policy = self._columns.missing, self._design.missing
        if policy == "error" and found:
            (_, column), missing = min(found.items(), key=lambda item: item[1].argmax())
            refuse_any(self.batch, missing, column, _NO_MISSING)
        for (kind, column), missing in found.items():
            if policy == "drop":
                self.usable &= ~missing
            self.counts[when_dropped if policy == "drop" else kind, column] = int(np.count_nonzero(missing))

    def _lots(self, group: str | None, seed: int) -> Floats:
        """A number in [0, 1) for each row, which all the rows of a group share."""
        if not group:
            return uniform(self.batch.row_ids.astype(np.uint64), seed)
        groups = levels_of(self.batch, group)
        return uniform(keys_of(groups.labels), seed)[groups.codes]

    def split(self, validation: Validation | None, seed: int) -> Iterator[tuple[Mask, int]]:
        """Yields the rows of each subset that has any, with its number."""
        if not self.usable.any():
            return
        if validation and validation.folds:
            folds = (self._lots(validation.group, seed) * validation.folds).astype(np.int8)
            subsets = {FIRST_FOLD + fold: folds == fold for fold in range(validation.folds)}
        elif validation and validation.fraction:
            held_out = self._lots(validation.group, seed) < validation.fraction
            subsets = {TRAINING: ~held_out, VALIDATION: held_out}
        elif validation and validation.where:
            held_out = self.batch.meets(validation.where)
            subsets = {TRAINING: ~held_out, VALIDATION: held_out}
        else:
            subsets = {TRAINING: self.usable}
        for subset, rows in subsets.items():
            if (usable := rows & self.usable).any():
                yield usable, subset

    def raw_block(self, chosen: Mask) -> RawBlock:
        return self.raw_blocks([chosen])[0]

    def raw_blocks(self, masks: Sequence[Mask]) -> list[RawBlock]:
        if len(masks) == 1 and masks[0].all():
            return [self._raw_block(None, self._features)]
        parts = [np.flatnonzero(mask) for mask in masks]
        return list(map(self._raw_block, parts, self._features.take_each(parts))) if parts else []

    def _raw_block(self, rows: Ints | None, features: Features) -> RawBlock:
        def pick(values: Floats) -> Floats:
            return values if rows is None or not len(values) else values[rows]

        exposure = self.exposure * self.weight if len(self.exposure) and len(self.weight) else self.exposure
        return RawBlock(
            features=features,
            has_gaps=self._columns.has_gaps and self._design.missing == "impute",
            labels=self._labels if rows is None or not self._labels else self._labels.take(rows),
            target=pick(self._target),
            weight=pick(self.weight),
            offset=pick(self._offset),
            exposure=float(pick(exposure).sum()),
        )


_NO_MISSING = "data.missing is error: fill the value, or set it to impute or drop."
