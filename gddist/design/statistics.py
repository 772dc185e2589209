"""Turns the training rows' sums into the encoding, and the facts about each slot that training needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.core.arrays import Floats, Mask
from gddist.core.errors import InvalidInput
from gddist.design.block import INTERCEPT
from gddist.design.column_stats import ColumnStats, label_outcomes
from gddist.design.design import Design
from gddist.design.encoding import Encoding, LabelType
from gddist.design.levels import Vocabulary, natural_sort_keys
from gddist.design.sketches import LevelStats
from gddist.design.terms.learned import Prescanned, SlotStatistics, TrainingSums, too_large_to_square
from gddist.design.terms.term import LevelTerm, SparseTerm, Term
from gddist.sources.schema import Schema
from gddist.sources.types import Kind, kind_of


@dataclass(frozen=True)
class Statistics:
    """Facts about the training rows. The arrays are by slot, but for `mean_target`."""

    rows: Floats  # how many rows have the feature: all of them, for a dense column
    means: Floats  # of numeric columns; 0 elsewhere
    deviations: Floats  # what standardising divides by; 1 for indicators and constant columns
    mean_squares: Floats  # about `means` for dense columns, about 0 for the others
    precision: Floats  # how far rounding may have moved a value, as a share of it
    constant: Mask  # but for rounding
    reference: Mask  # fixed at 0 by an unpenalised model with an intercept
    sole_outcomes: Floats  # the one target value or class that a level's rows all have, or NaN
    mean_target: Floats  # the constant model's prediction; for multinomial, each class's proportion


def summarise(
    design: Design, training: ColumnStats, schema: Schema, prescanned: Prescanned
) -> tuple[Encoding, Statistics]:
    levels: dict[Term, LevelStats] = {}
    for term in design.decoded_terms:
        if isinstance(term, LevelTerm):
            found = training.level_stats(term)
            levels[term] = _in_order(found, term.sort_keys(found.labels))
    label_type, labels = _label_type(schema.type_of(design.target)), None
    if design.needs_labels:
        found = training.level_stats(None)
        labels = _in_order(found, list(found.labels) if label_type == "text" else natural_sort_keys(found.labels[0]))
    encoding = Encoding(
        design,
        means=training.moments.mean,
        vocabularies={term: Vocabulary(found.labels) for term, found in levels.items()},
        labels=Vocabulary(labels.labels) if labels else None,
        label_type=label_type,
    )
    sums = TrainingSums(training.weight, levels, training.sparse_sums, design.plain_numbers, prescanned)
    precision = np.full(encoding.slots, np.finfo(np.float64).eps)
    for dense, span in design.dense_spans.items():
        precision[span] = dense.precision(schema)
    parts = [  # in the order of the slots
        SlotStatistics(rows=training.rows, mean_squares=np.ones(1)),  # the intercept
        _dense_statistics(design, training, precision[: design.dense_slots]),
        *(term.statistics(sums) for term in design.decoded_terms if isinstance(term, SparseTerm)),
        SlotStatistics(rows=0, mean_squares=np.zeros(1)),  # the unseen levels
    ]

    def joined(values: Callable[[SlotStatistics], Any]) -> Any:
        return np.concatenate([np.broadcast_to(values(part), len(part.mean_squares)) for part in parts])

    return encoding, Statistics(
        rows=joined(lambda part: part.rows).astype(np.float64),
        means=joined(lambda part: part.means),
        deviations=joined(lambda part: part.deviations),
        mean_squares=joined(lambda part: part.mean_squares),
        precision=precision,
        constant=joined(lambda part: part.constant),
        reference=joined(lambda part: part.reference),
        sole_outcomes=_as_classes(joined(lambda part: part.sole_outcomes), labels),
        mean_target=_mean_target(design, training, labels),
    )


def _dense_statistics(design: Design, training: ColumnStats, precision: Floats) -> SlotStatistics:
    """The statistics of all the dense terms at once, since there may be thousands."""
    variances = training.moments.squares / training.weight
    if not (finite := np.isfinite(variances)).all():
        raise too_large_to_square(next(t.name for t, span in design.dense_spans.items() if not finite[span].all()))
    features = slice(INTERCEPT + 1, None)
    means, variances = training.moments.mean[features], variances[features]
    variances = np.where(np.sqrt(variances) <= precision[features] * np.abs(means), 0.0, variances)
    return SlotStatistics.of_numbers(training.rows, means, variances, mean_squares=variances)


def _label_type(type_: pa.DataType) -> LabelType:
    if kind_of(type_) is not Kind.NUMBER:
        return "text"
    return "boolean" if pa.types.is_boolean(type_) else "integer" if pa.types.is_integer(type_) else "float"


def _in_order(levels: LevelStats, keys: list[pa.Array]) -> LevelStats:
    """Sorts the levels by the keys, with null last."""
    table = pa.table(keys, [f"key{n}" for n in range(len(keys))])
    return levels.take(np.asarray(pc.sort_indices(table, [(name, "ascending") for name in table.column_names])))


def _as_classes(outcomes: Floats, labels: LevelStats | None) -> Floats:
    """Replaces the numbers that stood for labels with the labels' places in order. NaN stays."""
    if labels:
        known, present = label_outcomes(labels.keys), ~np.isnan(outcomes)
        order = np.argsort(known)
        outcomes[present] = order[np.searchsorted(known, outcomes[present], sorter=order)]
    return outcomes


def _mean_target(design: Design, training: ColumnStats, labels: LevelStats | None) -> Floats:
    target, link = design.target, design.family.link
    if labels:
        if len(labels) == 1:
            label = labels.labels[0][0].as_py()
            raise InvalidInput(
                f"Column {target!r} is {label!r} in every training row. Loss {design.family.name} needs two labels."
            )
        proportions = labels.weight / training.weight
        return proportions if link.has_classes else proportions[1:]
    total, divisor = training.mean_ratio
    if not np.isfinite(training.mean_ratio).all() or not divisor:
        raise InvalidInput(
            f"data.offset {design.offset!r} is too large for a log link. Is it an exposure? Use data.exposure."
        )
    if design.positive and total in (0, divisor):
        operator, value = design.positive
        raise InvalidInput(
            f"data.positive: {target} {operator} {value!r} holds for {'every' if total else 'no'} training row, "
            "so there is only one outcome. Check the label's spelling and case."
        )
    if link.takes_exposure and not total:
        raise InvalidInput(
            f"Column {target!r} is 0 in every training row, so loss {design.family.name} has nothing to fit."
        )
    return np.array([total / divisor])
