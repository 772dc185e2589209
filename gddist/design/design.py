"""What a model is made of, and what each column is for. It is fixed before the rows are loaded."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from gddist.design.block import INTERCEPT
from gddist.design.terms.number import Number
from gddist.design.terms.term import ENTRY_BYTES, DenseTerm, SparseTerm, Term
from gddist.families.family import Family
from gddist.options.sections import Test, Validation
from gddist.options.values import Filter
from gddist.sources.selection import Selection
from gddist.sources.types import LogicalType

MissingPolicy = Literal["impute", "drop", "error"]


@dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...]
    target: str
    family: Family
    positive: Test | None = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: MissingPolicy = "impute"
    filter: Filter = ()
    column_types: dict[str, LogicalType] = field(default_factory=dict)  # as in the training rows

    @cached_property
    def dense_spans(self) -> dict[Term, slice]:
        dense = [term for term in self.terms if term.is_dense]
        bounds = itertools.accumulate((term.width for term in dense), initial=INTERCEPT + 1)
        return dict(zip(dense, itertools.starmap(slice, itertools.pairwise(bounds)), strict=True))

    @cached_property
    def dense_slots(self) -> int:
        """How many slots are dense, counting the intercept's."""
        return 1 + sum(term.width for term in self.dense_spans)

    @cached_property
    def plain_numbers(self) -> dict[str, int]:
        """The slot of each column that is a term as it stands."""
        return {term.column: span.start for term, span in self.dense_spans.items() if isinstance(term, Number)}

    @cached_property
    def decoded_terms(self) -> list[DenseTerm | SparseTerm]:
        """The terms that decode themselves, which are all but the plain numbers."""
        return [term for term in self.terms if isinstance(term, DenseTerm | SparseTerm)]

    @cached_property
    def sparse_entries(self) -> int:
        """How many levels and sparse values a typical row has."""
        return sum(term.entries_per_row for term in self.decoded_terms if not term.is_dense)

    @property
    def needs_labels(self) -> bool:
        """Whether the target's values are collected, to be numbered once all are known."""
        return self.family.has_labels and self.positive is None

    @property
    def feature_columns(self) -> list[str]:
        return [column for term in self.terms for column in term.columns]

    def other_columns(self, labelled: bool = True, validation: Validation | None = None) -> list[str]:
        names = [self.offset, self.exposure, *([self.target, self.weight] if labelled else [])]
        if validation:
            names += [validation.group, *(condition[0] for condition in validation.where)]
        return [name for name in names if name is not None]

    def columns(self, labelled: bool = True, validation: Validation | None = None) -> list[str]:
        return list(dict.fromkeys([*self.feature_columns, *self.other_columns(labelled, validation)]))

    @cached_property
    def row_bytes(self) -> int:
        """A rough size of a row, for sizing batches and shards. It takes every number for a float32."""
        return 8 + 4 * (self.dense_slots - 1) + ENTRY_BYTES * self.sparse_entries

    def selection(self, others: Sequence[str], conditions: Filter) -> Selection:
        """What to read for the features and the columns `others`."""
        inputs = [one for term in self.decoded_terms for one in term.inputs]
        # Other dense terms are stored in the same tiles as the plain numbers, and are worked out from the table.
        only_plain_tiles = not any(term.is_dense for term in self.decoded_terms)
        return Selection(
            columns=[*self.feature_columns, *others],
            conditions=conditions,
            row_bytes=self.row_bytes,
            as_written=frozenset(one.column for one in inputs if one.as_written),
            tiled=self.plain_numbers if only_plain_tiles else {},
            beside_tiles=frozenset([*others, *(c[0] for c in conditions), *(one.column for one in inputs)]),
        )
