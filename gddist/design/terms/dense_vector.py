"""A vector column, each of whose elements is a number like any other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from gddist.core.arrays import Reals
from gddist.design.batch_columns import BatchColumns
from gddist.design.terms.number import float_bytes
from gddist.design.terms.term import DenseTerm
from gddist.design.terms.vector import Vector
from gddist.sources.schema import Schema


@dataclass(frozen=True)
class DenseVector(Vector, DenseTerm):
    kind = "dense_vector"

    def stored_bytes(self, schema: Schema) -> int:
        type_ = schema.type_of(self.column)
        lists = type_["values"].type if pa.types.is_struct(type_) else type_
        return self.length * float_bytes(lists.value_type)

    def roles(self) -> dict[str, str]:
        return {self.column: f"vector of {self.length:,}"}

    def decode(self, columns: BatchColumns) -> Reals:
        vectors, missing = self._read(columns.batch)
        columns.note_gaps(self.column, missing)
        return vectors.matrix(self.length)

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column, "length": self.length}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["column"], int(saved["length"]))
