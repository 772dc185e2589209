"""A numeric column as it stands."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from gddist.design.terms.term import Input, Term
from gddist.sources.schema import Schema


@dataclass(frozen=True)
class Number(Term):
    """It has no `decode`: a model may have thousands, so `Design.plain_numbers` are all copied to tiles at once."""

    column: str

    kind = "number"
    is_dense = True

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (Input(self.column),)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def stored_bytes(self, schema: Schema) -> int:
        return float_bytes(schema.type_of(self.column))

    def roles(self) -> dict[str, str]:
        return {self.column: "number"}

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["column"])


def float_bytes(type_: pa.DataType) -> int:
    """The size of the float that stores the type. An integer counts as a float32, since most fit."""
    return 4 if pa.types.is_integer(type_) or type_ in (pa.bool_(), pa.float16(), pa.float32()) else 8
