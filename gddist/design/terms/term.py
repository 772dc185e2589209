"""A term is a group of coefficients, and the features that they multiply, made from one or two columns.

A new kind subclasses DenseTerm, SparseTerm or LevelTerm as a frozen dataclass, and is listed in `registry.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import pyarrow as pa

from gddist.core.arrays import Ints, Reals
from gddist.design.batch_columns import BatchColumns
from gddist.design.levels import LevelEntries, Levels
from gddist.design.terms.learned import Prescanned, SlotStatistics, TrainingSums
from gddist.sources.numbers import Ragged
from gddist.sources.schema import Schema
from gddist.sources.text import TEXT
from gddist.sources.types import Kind, precision_of

NUMERIC = (Kind.NUMBER, Kind.TIME, Kind.EMPTY)
SCALAR = (*NUMERIC, Kind.TEXT, Kind.BYTES)
ENTRY_BYTES = 12  # a slot and a value


class Input(NamedTuple):
    """A column that a term reads, and how."""

    column: str
    kinds: tuple[Kind, ...] = NUMERIC
    need: str = "the model needs a number there. Convert it, or leave it out"  # said of a column of another kind
    is_category: bool = False  # its values are known by their text
    gives_levels: bool = False  # those texts are the term's levels, unchanged
    as_written: bool = False  # its last digit counts, so a float32 0.1 must be read as the float64 0.1


class Term(ABC):
    kind: ClassVar[str]  # its name in model.json
    is_dense: ClassVar[bool] = False
    is_indicators: ClassVar[bool] = False  # each row has a 1 in exactly one of its slots
    keeps_its_scale: ClassVar[bool] = False  # a penalty by term is on its values as they are, not standardised
    part_noun: ClassVar[str | None] = None  # what one of its coefficients stands for, if it can have several

    @property
    @abstractmethod
    def inputs(self) -> tuple[Input, ...]: ...

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(one.column for one in self.inputs)

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def width(self) -> int:
        """How many coefficients it has. Levels count as one, since only the rows tell how many there are."""
        return 1

    @property
    def entries_per_row(self) -> int:
        """How many values a typical row stores for it."""
        return 1

    @abstractmethod
    def stored_bytes(self, schema: Schema) -> int:
        """About what it takes of each row in a block."""

    def precision(self, schema: Schema) -> float:
        """How far rounding may have moved one of its values, as a share of that value."""
        return max(precision_of(schema.type_of(column)) for column in self.columns)

    @abstractmethod
    def roles(self) -> dict[str, str]:
        """What it does with each of its columns, in words."""

    @property
    def quantiles_needed(self) -> Mapping[str, int]:
        """The columns to cut into quantile bins before the load, and into how many."""
        return {}

    @property
    def moments_needed(self) -> tuple[str, ...]:
        """The columns whose mean and deviation it needs before the load."""
        return ()

    def completed(self, found: Prescanned) -> Self:
        """The same term, with what it needed from the training rows."""
        return self

    def coefficient_names(self, levels: Sequence[pa.Array], places: Ints | None) -> pa.Array:
        """Names all its coefficients, or those at `places`, as TEXT. `levels` are a LevelTerm's, by column."""
        return pa.array([self.name], TEXT)

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Its entry in model.json, apart from `kind` and `levels`. Released keys never change."""

    @classmethod
    @abstractmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self: ...


class DenseTerm(Term):
    """A term with a value in every slot of every row. Its statistics are its values' moments."""

    is_dense = True

    @property
    def entries_per_row(self) -> int:
        return self.width

    @abstractmethod
    def decode(self, columns: BatchColumns) -> Reals:
        """Its values, as (width, rows). A NaN is later filled with the training mean."""


class SparseTerm(Term):
    """A term of which each row has only a few slots."""

    def stored_bytes(self, schema: Schema) -> int:
        return ENTRY_BYTES * self.entries_per_row

    @abstractmethod
    def decode(self, columns: BatchColumns) -> Ragged | Levels | LevelEntries:
        """Its entries by index, or for a LevelTerm by level."""

    @abstractmethod
    def statistics(self, sums: TrainingSums) -> SlotStatistics: ...


class LevelTerm(SparseTerm):
    """A sparse term with a slot for each level that the training rows have."""

    part_noun = "level"

    @property
    def is_hashed(self) -> bool:
        """Whether the job itself bounds the number of levels."""
        return False

    @abstractmethod
    def decode(self, columns: BatchColumns) -> Levels | LevelEntries: ...

    @abstractmethod
    def sort_keys(self, levels: Sequence[pa.Array]) -> list[pa.Array]:
        """The keys that put its levels in the order of their coefficients."""


def interaction_roles(first: str, second: str) -> dict[str, str]:
    return {first: f"interaction with {second}", second: f"interaction with {first}"}
