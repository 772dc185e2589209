"""A factor is a column read as levels: by its values, by their hash, or by the bin that they fall in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.design.batch_columns import BatchColumns, column_of, finite_or_missing, levels_of
from gddist.design.levels import Levels, bin_labels, natural_sort_keys
from gddist.design.terms.learned import Prescanned
from gddist.design.terms.term import SCALAR, Input
from gddist.sources.numbers import doubles
from gddist.sources.text import joined

_ONE_VALUE = "a category is a single value. Convert it, or leave it out"


@dataclass(frozen=True)
class Factor:
    """Each value is a level."""

    column: str

    @property
    def input(self) -> Input:
        return Input(self.column, SCALAR, _ONE_VALUE, is_category=True, gives_levels=True, as_written=True)

    @property
    def role(self) -> str:
        return "category"

    @property
    def quantiles_needed(self) -> dict[str, int]:
        return {}

    def completed(self, found: Prescanned) -> "Factor":
        return self

    def levels(self, columns: BatchColumns) -> Levels:
        """Each row's level. It is worked out once for a batch, however many terms have this factor."""
        if self not in columns.factor_levels:
            levels = columns.factor_levels[self] = self._read(columns)
            if (texts := levels.labels[0]).null_count:
                columns.note_missing("null_level", self.column, np.asarray(texts.is_null())[levels.codes])
        return columns.factor_levels[self]

    def _read(self, columns: BatchColumns) -> Levels:
        return levels_of(columns.batch, self.column)

    def sort_keys(self, texts: pa.Array) -> list[pa.Array]:
        return natural_sort_keys(texts)

    def level_names(self, texts: pa.Array) -> pa.Array:
        return joined(f"{self.column}=", self._shown(texts).fill_null("<null>"))

    def _shown(self, texts: pa.Array) -> pa.Array:
        return texts

    def to_json(self) -> dict[str, Any]:
        return {"kind": "plain", "column": self.column}


@dataclass(frozen=True)
class Hashed(Factor):
    buckets: int

    @property
    def input(self) -> Input:
        return super().input._replace(gives_levels=False)

    @property
    def role(self) -> str:
        return f"category, hashed to {self.buckets:,}"

    def _read(self, columns: BatchColumns) -> Levels:
        return super()._read(columns).hashed(self.buckets)

    def _shown(self, texts: pa.Array) -> pa.Array:
        return joined("#", texts)

    def to_json(self) -> dict[str, Any]:
        return {"kind": "hashed", "column": self.column, "buckets": self.buckets}


@dataclass(frozen=True)
class Binned(Factor):
    edges: tuple[float, ...] = ()
    quantiles: int = 0  # if not 0, the edges of that many bins are still to be found

    @property
    def input(self) -> Input:
        return Input(self.column, need="bins need a number. Convert it, or leave it out", as_written=True)

    @property
    def role(self) -> str:
        return f"{self.quantiles:,} quantile bins" if self.quantiles else f"{len(self.edges) + 1:,} bins"

    @property
    def quantiles_needed(self) -> dict[str, int]:
        return {self.column: self.quantiles} if self.quantiles else {}

    def completed(self, found: Prescanned) -> Factor:
        return Binned(self.column, found.edges[self.column]) if self.quantiles else self

    def _read(self, columns: BatchColumns) -> Levels:
        column = column_of(columns.batch, self.column)
        values = doubles(column)
        finite_or_missing(columns.batch, self.column, values)
        return Levels.binned(values, self.edges, column.type)

    def sort_keys(self, texts: pa.Array) -> list[pa.Array]:
        return [pc.index_in(texts, pa.array(bin_labels(self.edges), texts.type))]

    def to_json(self) -> dict[str, Any]:
        return {"kind": "binned", "column": self.column, "edges": list(self.edges)}


def factor_from_json(saved: Mapping[str, Any]) -> Factor:
    match saved["kind"]:
        case "plain":
            return Factor(saved["column"])
        case "hashed":
            return Hashed(saved["column"], int(saved["buckets"]))
        case "binned":
            return Binned(saved["column"], tuple(map(float, saved["edges"])))
    raise ValueError(f"unknown kind of factor {saved['kind']!r}")
