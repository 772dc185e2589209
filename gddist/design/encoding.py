"""The design together with what training learned: it turns a draft into a block, for training and prediction alike."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from gddist.core.arrays import Floats, Ints
from gddist.core.errors import InvalidInput
from gddist.core.messages import listing
from gddist.core.notices import Counts
from gddist.design.block import NO_VALUES, Block
from gddist.design.design import Design, Term
from gddist.design.levels import Levels, Vocabulary
from gddist.design.raw_block import RawBlock
from gddist.families.registry import FAMILIES
from gddist.sources.kernels.columns import fill_gaps
from gddist.sources.numbers import Ragged
from gddist.sources.text import TEXT
from gddist.sources.types import LogicalType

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
            if term.dense:
                spans[term] = self.design.dense_spans[term]
            else:
                spans[term] = slice(end, end := end + (len(self.vocabularies[term]) if term.factors else term.width))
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
    def names(self) -> dict[str, int]:
        """Each coefficient's name and slot, in the job's order."""
        names: dict[str, int] = {}
        for term, span in self.spans.items():
            for slot, name in enumerate(self.term_names(term), span.start):
                while name in names:  # a column may really be called colour=red
                    name += "'"
                names[name] = slot
        return names

    def term_names(self, term: Term, places: Ints | None = None) -> Iterator[str]:
        """Of all the term's coefficients, or of those at `places`."""
        if term.vector:
            return (f"{term.vector}[{index}]" for index in (range(term.width) if places is None else places))
        if not term.factors:
            return iter([term.name])
        labels = [texts if places is None else texts.take(places) for texts in self.vocabularies[term].labels]
        parts = [
            [
                f"{factor.column}={'<null>' if text is None else '#' * bool(factor.buckets) + text}"
                for text in texts.to_pylist()
            ]
            for factor, texts in zip(term.factors, labels, strict=True)
        ]
        return (":".join((*levels, *term.numbers)) for levels in zip(*parts, strict=True))

    def finish(self, raw: RawBlock, counts: Counts | None = None) -> Block:
        """Takes over the draft's memory. Counts unseen levels in `counts`."""
        dense = raw.singles, raw.single_slots, raw.doubles, raw.double_slots
        if raw.has_gaps:
            fill_gaps(*dense, self.means)
        counts = Counter() if counts is None else counts
        level_slots = {term: self._level_slots(term, levels, counts) for term, levels in raw.levels.items()}
        indicators = [slots for term, slots in level_slots.items() if term.indicators]
        codes = np.stack(indicators, axis=1) if indicators else np.empty((raw.rows, 0), np.uint32)
        sparse = [Ragged(np.arange(raw.rows + 1), level_slots[term], x) for term, x in raw.multipliers.items()]
        sparse += [Ragged(r.starts, r.indices + self.spans[term].start, r.values) for term, r in raw.sparse.items()]
        return Block(*dense, codes, *_side_by_side(sparse), self._targets(raw), raw.weight, raw.offset)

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

    def to_json(self) -> dict[str, Any]:
        design: dict[str, Any] = TypeAdapter(Design).dump_python(self.design, mode="json", exclude_defaults=True)
        levels = [[texts.to_pylist() for texts in vocabulary.labels] for vocabulary in self.vocabularies.values()]
        labels = self.labels.labels[0].to_pylist() if self.labels else None
        return design | {
            "loss": {"name": self.design.family.name, "setting": self.design.family.setting},
            "column_types": self.design.column_types,
            "means": self.means[1:].tolist(),
            "levels": levels,
            "labels": labels,
            "label_type": self.label_type,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Encoding":
        family = FAMILIES[saved["loss"]["name"]](saved["loss"].get("setting", 0.0))
        design = TypeAdapter(Design).validate_python(saved | {"family": family})
        vocabularies = {
            term: Vocabulary([pa.array(texts, TEXT) for texts in labels])
            for term, labels in zip((term for term in design.terms if term.factors), saved["levels"], strict=True)
        }
        if "column_types" not in saved:
            design = replace(design, column_types=_format_1_column_types(design, vocabularies))
        labels = Vocabulary([pa.array(saved["labels"], TEXT)]) if saved["labels"] else None
        return cls(design, np.array([0.0, *saved["means"]]), vocabularies, labels, saved["label_type"])


def _format_1_column_types(design: Design, vocabularies: dict[Term, Vocabulary]) -> dict[str, LogicalType]:
    """That format records none, but a level that is no plain integer shows that a partition was read as text."""
    types = dict.fromkeys([*design.columns(), *(condition[0] for condition in design.filter)], LogicalType.UNRECORDED)
    for term, vocabulary in vocabularies.items():
        for factor, texts in zip(term.factors, vocabulary.labels, strict=True):
            are_integers = pc.all(pc.match_substring_regex(texts, r"^(0|-?[1-9]\d*)$")).as_py()
            if factor.edges is None and are_integers is False:
                types[factor.column] = LogicalType.TEXT
    return types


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
