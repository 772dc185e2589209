"""The interaction of two numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from gddist.core.arrays import Reals
from gddist.design.batch_columns import BatchColumns
from gddist.design.terms.learned import Prescanned
from gddist.design.terms.term import DenseTerm, Input, interaction_roles
from gddist.sources.schema import Schema


@dataclass(frozen=True)
class Product(DenseTerm):
    first: str
    second: str
    fills: tuple[float, float] = (0.0, 0.0)  # the training means, which stand for missing values

    kind = "product"

    @property
    def inputs(self) -> tuple[Input, ...]:
        return Input(self.first), Input(self.second)

    def stored_bytes(self, schema: Schema) -> int:
        return 8

    def roles(self) -> dict[str, str]:
        return interaction_roles(self.first, self.second)

    @property
    def moments_needed(self) -> tuple[str, ...]:
        return self.columns

    def completed(self, found: Prescanned) -> Self:
        return replace(self, fills=(found.means[self.first], found.means[self.second]))

    def decode(self, columns: BatchColumns) -> Reals:
        return (columns.filled(self.first, self.fills[0]) * columns.filled(self.second, self.fills[1]))[None]

    def to_json(self) -> dict[str, Any]:
        return {"columns": [self.first, self.second], "fills": list(self.fills)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        (first, second), (first_fill, second_fill) = saved["columns"], saved["fills"]
        return cls(first, second, (float(first_fill), float(second_fill)))
