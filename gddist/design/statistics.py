"""From the survey of the training rows to the encoding, and the facts about each slot that training needs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.core.arrays import Floats, Ints, Mask
from gddist.core.errors import InvalidInput
from gddist.design.block import INTERCEPT
from gddist.design.column_stats import ColumnStats, label_outcomes
from gddist.design.design import Design, Factor, Term
from gddist.design.encoding import Encoding, LabelType
from gddist.design.levels import Vocabulary, bin_labels
from gddist.design.sketches import LevelTally
from gddist.sources.types import Kind, kind_of

_NUMBER = r"^-?\d+(\.\d+)?(e[+-]?\d+)?$"
_LOST_TO_ROUNDING = 1e-13


@dataclass(frozen=True)
class Statistics:
    """The arrays are by slot."""

    means: Floats  # of numeric columns; 0 elsewhere
    deviations: Floats  # what standardising divides by; 1 for indicators and constant columns
    mean_squares: Floats  # about `means` for dense columns, about 0 for the others
    constant: Mask
    reference: Mask  # held at 0 by an unpenalised model with an intercept
    sole_outcomes: Floats  # the one target value or class that a level's rows all have, or NaN
    mean_target: Floats  # the constant model's prediction; for multinomial, each class's share


def summarise(
    design: Design, survey: ColumnStats, target_type: pa.DataType, number_deviations: dict[str, float]
) -> tuple[Encoding, Statistics]:
    tallies = {term: _in_order(survey.tally(term), term.factors) for term in design.terms if term.factors}
    label_type, labels = _label_type(target_type), None
    if design.needs_labels:
        labels = _in_order(survey.tally(None), [Factor(design.target)], numeric=label_type != "text")
    vocabularies = {term: Vocabulary(tally.labels) for term, tally in tallies.items()}
    encoding = Encoding(
        design, survey.moments.mean, vocabularies, Vocabulary(labels.labels) if labels else None, label_type
    )

    means, variances, mean_squares = np.zeros((3, encoding.slots))
    deviations, outcomes = np.ones(encoding.slots), np.full(encoding.slots, np.nan)
    constant, reference = np.zeros((2, encoding.slots), bool)
    dense = slice(design.dense_slots)
    means[dense], variances[dense] = survey.moments.mean, survey.moments.squares / survey.weight
    mean_squares[dense], mean_squares[INTERCEPT] = variances[dense], 1.0
    for term, span in encoding.spans.items():
        if term in survey.sparse_sums:
            means[span], mean_squares[span] = survey.sparse_sums[term] / survey.weight
            spread = mean_squares[span] - means[span] ** 2
            variances[span] = np.where(spread <= _LOST_TO_ROUNDING * mean_squares[span], 0, spread)
        if not term.factors:
            if not np.isfinite(variances[span]).all():
                raise InvalidInput(
                    f"Column {term.name!r} has values too large to square. Rescale it, or set them to null."
                )
            constant[span] = variances[span] == 0
            deviations[span] = np.sqrt(np.where(constant[span], 1, variances[span]))
            continue
        tally = tallies[term]
        mean_squares[span] = tally.weight / survey.weight
        reference[span] = _reference_levels(term, tallies, design)
        if term.numbers:
            deviation = number_deviations[term.numbers[0]]
            deviations[span] = deviation or 1.0
            mean_squares[span] *= deviation**2 + design.fills[term.numbers[0]] ** 2
        else:
            constant[span] = len(tally) == 1
            outcomes[span] = np.where(tally.least == tally.greatest, _classes(tally.least, labels), np.nan)
    statistics = Statistics(
        means, deviations, mean_squares, constant, reference, outcomes, _mean_target(design, survey, labels)
    )
    return encoding, statistics


def _label_type(type_: pa.DataType) -> LabelType:
    if kind_of(type_) is not Kind.NUMBER:
        return "text"
    return "boolean" if pa.types.is_boolean(type_) else "integer" if pa.types.is_integer(type_) else "float"


def _in_order(tally: LevelTally, factors: tuple[Factor, ...] | list[Factor], numeric: bool = True) -> LevelTally:
    """Bins from low to high, numbers by value, text by code point, and null last."""
    keys = []
    for factor, texts in zip(factors, tally.labels, strict=True):
        if factor.edges is not None:
            keys.append(pc.index_in(texts, pa.array(bin_labels(factor.edges), texts.type)))
        elif numeric and pc.all(pc.match_substring_regex(texts, _NUMBER)).as_py():
            keys.append(texts.cast(pa.float64()))
        keys.append(texts)
    table = pa.table(keys, [f"key{n}" for n in range(len(keys))])
    return tally.take(np.asarray(pc.sort_indices(table, [(name, "ascending") for name in table.column_names])))


def _reference_levels(term: Term, tallies: dict[Term, LevelTally], design: Design) -> Mask:
    tally = tallies[term]
    held = np.zeros(len(tally), bool)
    mains = [tallies.get(Term(factors=(factor,))) for factor in term.factors]
    if len(mains) == 2 and all(mains):  # the columns' own coefficients cover each cell at a reference level
        for texts, main in zip(tally.labels, filter(None, mains), strict=True):
            held |= np.asarray(pc.is_in(texts, main.labels[0].slice(_most_frequent(main), 1)))
    elif not term.numbers or term.numbers[0] in design.plain_numbers:
        held[_most_frequent(tally)] = True
    return held


def _most_frequent(tally: LevelTally) -> int:
    return int(np.argmax(tally.weight >= tally.weight.max() * (1 - 1e-12)))  # the first, among ties


def _classes(outcomes: Floats, labels: LevelTally | None) -> Floats | Ints:
    if not labels:
        return outcomes
    order = np.argsort(known := label_outcomes(labels.keys))
    return order[np.searchsorted(known, outcomes, sorter=order)]


def _mean_target(design: Design, survey: ColumnStats, labels: LevelTally | None) -> Floats:
    target, link = design.target, design.family.link
    if labels:
        if len(labels) == 1:
            label = labels.labels[0][0].as_py()
            raise InvalidInput(
                f"Column {target!r} is {label!r} in every training row. Loss {design.family.name} needs two labels."
            )
        shares = labels.weight / survey.weight
        return shares if link.has_classes else shares[1:]
    total, divisor = survey.mean_ratio
    if not np.isfinite(survey.mean_ratio).all() or not divisor:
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
