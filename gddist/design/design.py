"""What a model is made of, and what each column is for. It is fixed before the rows are loaded."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, PlainValidator

from gddist.design.block import INTERCEPT
from gddist.families.family import Family
from gddist.options.sections import Test, Validation
from gddist.options.values import Filter
from gddist.sources.types import LogicalType


@dataclass(frozen=True)
class Factor:
    """A column read as a category."""

    column: str
    buckets: int | None = None
    edges: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Term:
    """Some coefficients: a product of up to two numbers and factors, or else a vector column."""

    numbers: tuple[str, ...] = ()
    factors: tuple[Factor, ...] = ()
    vector: str | None = None
    width: int = 1
    stored_values: int | None = None  # a typical row's, if the vector is kept sparse

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.vector,) if self.vector else (*(factor.column for factor in self.factors), *self.numbers)

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def dense(self) -> bool:
        return not self.factors and self.stored_values is None

    @property
    def indicators(self) -> bool:
        return bool(self.factors) and not self.numbers


@dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...]
    target: str
    family: Annotated[Family, PlainValidator(lambda family: family), Field(exclude=True)]
    positive: Test | None = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: Literal["impute", "drop", "error"] = "impute"
    filter: Filter = ()
    fills: dict[str, float] = field(default_factory=dict)  # the training means of the numbers in interactions
    column_types: dict[str, LogicalType] = field(default_factory=dict)  # as in the training rows

    @cached_property
    def dense_spans(self) -> dict[Term, slice]:
        dense = [term for term in self.terms if term.dense]
        bounds = itertools.accumulate((term.width for term in dense), initial=INTERCEPT + 1)
        return dict(zip(dense, itertools.starmap(slice, itertools.pairwise(bounds)), strict=True))

    @cached_property
    def dense_slots(self) -> int:
        """The intercept's included."""
        return 1 + sum(term.width for term in self.dense_spans)

    @cached_property
    def plain_numbers(self) -> dict[str, int]:
        """Column to slot."""
        return {term.name: span.start for term, span in self.dense_spans.items() if len(term.numbers) == 1}

    @cached_property
    def other_terms(self) -> list[Term]:
        return [term for term in self.terms if not (term.dense and len(term.numbers) == 1)]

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
        """Roughly, for sizing batches and shards."""
        return 8 + sum(4 * term.width if term.dense else 12 * (term.stored_values or 1) for term in self.terms)
