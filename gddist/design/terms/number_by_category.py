"""The interaction of a number and a factor: a slope for each level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gddist.core.arrays import Ints
from gddist.design.batch_columns import BatchColumns
from gddist.design.levels import LevelEntries
from gddist.design.terms.factors import Factor, Hashed, factor_from_json
from gddist.design.terms.learned import Prescanned, SlotStatistics, TrainingSums
from gddist.design.terms.term import Input, LevelTerm, interaction_roles
from gddist.sources.text import joined


@dataclass(frozen=True)
class NumberByCategory(LevelTerm):
    number: str
    factor: Factor
    fill: float = 0.0  # the number's training mean, which stands for a missing value

    kind = "number_by_category"

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.factor.input, Input(self.number)

    @property
    def is_hashed(self) -> bool:
        return isinstance(self.factor, Hashed)

    def roles(self) -> dict[str, str]:
        return interaction_roles(*self.columns)

    @property
    def quantiles_needed(self) -> Mapping[str, int]:
        return self.factor.quantiles_needed

    @property
    def moments_needed(self) -> tuple[str, ...]:
        return (self.number,)

    def completed(self, found: Prescanned) -> Self:
        return replace(self, factor=self.factor.completed(found), fill=found.means[self.number])

    def decode(self, columns: BatchColumns) -> LevelEntries:
        values = columns.filled(self.number, self.fill)
        return LevelEntries(np.arange(len(values) + 1), self.factor.levels(columns), values)

    def sort_keys(self, levels: Sequence[pa.Array]) -> list[pa.Array]:
        return self.factor.sort_keys(levels[0])

    def statistics(self, sums: TrainingSums) -> SlotStatistics:
        levels, deviation = sums.levels[self], sums.prescanned.deviations[self.number]
        return SlotStatistics(
            rows=levels.rows,
            mean_squares=levels.weight / sums.weight * (deviation**2 + self.fill**2),
            deviations=deviation or 1.0,
            # The number's own coefficient is the slope at the reference level.
            reference=levels.most_frequent() if self.number in sums.plain_numbers else False,
        )

    def coefficient_names(self, levels: Sequence[pa.Array], places: Ints | None) -> pa.Array:
        texts = levels[0] if places is None else levels[0].take(places)
        return joined(self.factor.level_names(texts), f":{self.number}")

    def to_json(self) -> dict[str, Any]:
        return {"column": self.number, "fill": self.fill, "factor": self.factor.to_json()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["column"], factor_from_json(saved["factor"]), float(saved["fill"]))
