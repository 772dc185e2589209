"""The design together with what training learned: it finishes raw blocks, for training and prediction alike."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from gddist.core.arrays import Floats, Ints
from gddist.core.errors import InvalidInput
from gddist.core.messages import listing
from gddist.core.notices import Counts
from gddist.design.block import NO_VALUES, Block
from gddist.design.design import Design
from gddist.design.levels import Levels, Vocabulary
from gddist.design.names import made_unique
from gddist.design.raw_block import RawBlock
from gddist.design.terms.term import Term
from gddist.sources.kernels.columns import fill_gaps
from gddist.sources.numbers import Ragged
from gddist.sources.text import TEXT

LabelType = Literal["text", "integer", "float", "boolean"]
_LABEL_TYPES = {"text": pa.string(), "integer": pa.int64(), "float": pa.float64(), "boolean": pa.bool_()}


@dataclass(frozen=True)
class Encoding:
    design: Design
    means: Floats  # by dense slot
    vocabularies: dict[Term, Vocabulary]
    labels: Vocabulary | None  # the classes in order; for logistic, the negative then the positive
    label_type: LabelType = "text"

    @cached_property
    def spans(self) -> dict[Term, slice]:
        """Each term's slots, in the job's order."""
        spans, end = {}, self.design.dense_slots
        for term in self.design.terms:
            if term.is_dense:
                spans[term] = self.design.dense_spans[term]
            else:
                width = len(self.vocabularies[term]) if term in self.vocabularies else term.width
                spans[term] = slice(end, end + width)
                end += width
        return spans

    @cached_property
    def unseen_slot(self) -> int:
        return max((span.stop for span in self.spans.values()), default=1)

    @property
    def slots(self) -> int:
        return self.unseen_slot + 1

    @property
    def classes(self) -> int:
        """Linear predictors per row."""
        return len(self.labels) if self.labels and self.design.family.link.has_classes else 1

    def class_names(self) -> list[str]:
        return self.labels.labels[0].to_pylist() if self.labels and self.classes > 1 else [""]

    @property
    def positive_label(self) -> str | None:
        """For logistic, what a prediction is the probability of."""
        design = self.design
        if not design.family.is_binary:
            return None
        operator, value = design.positive or ("==", self.label_values()[1].as_py())
        return f"{design.target} {operator} {json.dumps(value, ensure_ascii=False)}"

    def label_values(self) -> pa.Array:
        return self.labels.labels[0].cast(_LABEL_TYPES[self.label_type]) if self.labels else pa.nulls(0)

    @cached_property
    def names(self) -> pa.Array:
        """Each coefficient's name, in the job's order. The intercept has none."""
        return made_unique(pa.concat_arrays([pa.array([], TEXT), *map(self._names_in, self.spans)]))

    @property
    def named_slots(self) -> Ints:
        """The slot for each of `names`."""
        return np.concatenate([np.arange(0), *(np.arange(span.start, span.stop) for span in self.spans.values())])

    def term_names(self, term: Term, places: Ints) -> list[str]:
        """Names the term's coefficients at `places`."""
        return list(self._names_in(term, places).to_pylist())

    def _names_in(self, term: Term, places: Ints | None = None) -> pa.Array:
        vocabulary = self.vocabularies.get(term)
        return term.coefficient_names(() if vocabulary is None else vocabulary.labels, places)

    def finish(self, raw: RawBlock, counts: Counts | None = None) -> Block:
        """Makes a block in the raw block's own memory, and counts its unseen levels in `counts`."""
        features, counts = raw.features, Counter() if counts is None else counts
        singles, single_slots, doubles, double_slots = features.tiles.arrays
        if raw.has_gaps:
            fill_gaps(singles, single_slots, doubles, double_slots, self.means)
        codes = [self._level_slots(term, levels, counts) for term, levels in features.indicators.items()]
        sparse = [
            Ragged(entries.starts, self._level_slots(term, entries.levels, counts), entries.values)
            for term, entries in features.level_entries.items()
        ]
        sparse += [
            Ragged(entries.starts, entries.indices + self.spans[term].start, entries.values)
            for term, entries in features.index_entries.items()
        ]
        starts, slots, values = _side_by_side(sparse)
        return Block(
            singles=singles,
            single_slots=single_slots,
            doubles=doubles,
            double_slots=double_slots,
            # np.stack(codes, axis=1) takes three times as long.
            codes=np.stack(codes).T.copy() if codes else np.empty((raw.rows, 0), np.uint32),
            sparse_starts=starts,
            sparse_slots=slots,
            sparse_values=values,
            target=self._targets(raw),
            weight=raw.weight,
            offset=raw.offset,
        )

    def _level_slots(self, term: Term, levels: Levels, counts: Counts) -> Ints:
        places = self.vocabularies[term].find(levels.labels)
        slots = np.where(places < 0, self.unseen_slot, places + self.spans[term].start).astype(np.uint32)[levels.codes]
        if (places < 0).any():
            counts["unseen", term.name] += int(np.count_nonzero(slots == self.unseen_slot))
        return slots

    def _targets(self, raw: RawBlock) -> Floats:
        if not (raw.labels and self.labels):
            return raw.target
        places = self.labels.find(raw.labels.labels).astype(np.float64)
        classes = places.take(raw.labels.codes, out=raw.target, mode="clip")  # the default mode copies
        if places.min() < 0 and classes.min() < 0:
            raise self.unknown_label(raw.labels.labels[0][raw.labels.codes[classes.argmin()]].as_py())
        return classes

    def unknown_label(self, label: str) -> InvalidInput:
        return InvalidInput(
            f"Column {self.design.target!r} has the label {label!r}, which no training row has "
            f"({listing(self.label_values().to_pylist())}). Leave it out with a filter, or train on it."
        )


def _side_by_side(parts: list[Ragged]) -> tuple[Ints, Ints, Floats]:
    if not parts:
        return np.empty(0, np.int64), np.empty(0, np.uint32), NO_VALUES
    starts = sum((part.starts for part in parts), np.zeros(len(parts[0].starts), np.int64))
    slots, values, free = np.empty(starts[-1], np.uint32), np.empty(starts[-1]), starts[:-1].copy()
    for part in parts:
        lengths = np.diff(part.starts)
        places = np.arange(len(part.values)) + np.repeat(free - part.starts[:-1], lengths)
        slots[places], values[places] = part.indices, part.values
        free += lengths
    return starts, slots, values
