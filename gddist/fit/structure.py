"""Coefficients that the data can't determine: constant and aliased columns, and levels with one outcome."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.core.messages import listing, plural
from gddist.core.notices import Notice
from gddist.design.block import INTERCEPT
from gddist.design.encoding import Encoding
from gddist.engine.coordinates import Coordinates
from gddist.engine.loading import Dataset
from gddist.engine.training_data import TrainingData
from gddist.fit.aliasing import aliased_slots
from gddist.options.sections import Model

_MOST_NAMED = 8


@dataclass(frozen=True)
class Structure:
    """What the data leaves undetermined, by slot."""

    aliased: Mask
    unbounded: Floats  # ±1 where a level's one outcome pulls its coefficient towards ±infinity, else 0


def examine(rows: TrainingData, model: Model, coordinates: Coordinates) -> Structure:
    dataset = rows.dataset
    outcomes = dataset.statistics.sole_outcomes
    unbounded = model.family.link.unbounded_direction(outcomes)
    unpenalised = np.isin(np.arange(coordinates.slots), coordinates.free, kind="table") & ~coordinates.penalised
    aliased = aliased_slots(rows, model, unpenalised) if unpenalised.any() else unpenalised
    return Structure(aliased, unbounded)


def structure_notices(dataset: Dataset, model: Model, structure: Structure, fixes_aliased: bool) -> list[Notice]:
    """A notice for each term with undetermined coefficients. `fixes_aliased`: whether the method keeps those at 0."""
    constant, aliased, one_outcome = "constant", "a combination of other columns (aliased)", "only one outcome"
    if model.intercept:
        constant += ", so held at 0"
    if fixes_aliased:
        aliased += ", so held at 0"
    if not model.penalised:
        one_outcome += ", so no finite coefficient is best; model.l2: auto gives one"
    return [
        *term_notices(dataset.encoding, "constant", dataset.statistics.constant, constant),
        *term_notices(dataset.encoding, "aliased", structure.aliased, aliased),
        *term_notices(dataset.encoding, "one_outcome", structure.unbounded != 0, one_outcome),
    ]


def term_notices(encoding: Encoding, kind: str, found: Mask, text: str) -> Iterator[Notice]:
    if not found[INTERCEPT + 1 :].any():
        return
    for term, span in encoding.spans.items():
        if not len(places := np.flatnonzero(found[span])):
            continue
        parts = ""
        if term.part_noun:
            names = listing(encoding.term_names(term, places[:_MOST_NAMED]))
            more = " and more" if len(places) > _MOST_NAMED else ""
            parts = f" ({plural(len(places), term.part_noun)}: {names}{more})"
        yield Notice.about(kind, term.name, text + parts, len(places))
