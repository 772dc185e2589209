"""An indicator for each level of a factor, or for each pair of levels of two that are crossed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.core.arrays import Ints, Mask
from gddist.design.batch_columns import BatchColumns
from gddist.design.levels import Levels
from gddist.design.terms.factors import Factor, Hashed, factor_from_json
from gddist.design.terms.learned import Prescanned, SlotStatistics, TrainingSums
from gddist.design.terms.term import Input, LevelTerm, interaction_roles
from gddist.sources.schema import Schema
from gddist.sources.text import joined


@dataclass(frozen=True)
class Category(LevelTerm):
    factors: tuple[Factor, ...]  # one, or two

    kind = "category"
    is_indicators = True

    @property
    def _is_crossed(self) -> bool:
        return len(self.factors) > 1

    @property
    def inputs(self) -> tuple[Input, ...]:
        if self._is_crossed:
            return tuple(factor.input._replace(gives_levels=False) for factor in self.factors)
        return (self.factors[0].input,)

    @property
    def is_hashed(self) -> bool:
        return not self._is_crossed and isinstance(self.factors[0], Hashed)

    def stored_bytes(self, schema: Schema) -> int:
        return 4

    def roles(self) -> dict[str, str]:
        return interaction_roles(*self.columns) if self._is_crossed else {self.name: self.factors[0].role}

    @property
    def quantiles_needed(self) -> Mapping[str, int]:
        return {name: count for factor in self.factors for name, count in factor.quantiles_needed.items()}

    def completed(self, found: Prescanned) -> Self:
        return replace(self, factors=tuple(factor.completed(found) for factor in self.factors))

    def decode(self, columns: BatchColumns) -> Levels:
        first, *second = (factor.levels(columns) for factor in self.factors)
        return first.crossed(*second) if second else first

    def sort_keys(self, levels: Sequence[pa.Array]) -> list[pa.Array]:
        return [key for factor, texts in zip(self.factors, levels, strict=True) for key in factor.sort_keys(texts)]

    def statistics(self, sums: TrainingSums) -> SlotStatistics:
        levels = sums.levels[self]
        return SlotStatistics(
            rows=levels.rows,
            mean_squares=levels.weight / sums.weight,
            constant=len(levels) == 1,
            reference=self._reference_levels(sums),
            sole_outcomes=np.where(levels.least == levels.greatest, levels.least, np.nan),
        )

    def _reference_levels(self, sums: TrainingSums) -> Mask:
        levels, mains = sums.levels[self], [Category((factor,)) for factor in self.factors]
        if not self._is_crossed or any(main not in sums.levels for main in mains):
            return levels.most_frequent()
        # The columns' own coefficients cover each cell at a reference level.
        reference = np.zeros(len(levels), bool)
        for texts, main in zip(levels.labels, mains, strict=True):
            own = sums.levels[main]
            reference |= np.asarray(pc.is_in(texts, own.labels[0].filter(own.most_frequent())))
        return reference

    def coefficient_names(self, levels: Sequence[pa.Array], places: Ints | None) -> pa.Array:
        parts = [
            factor.level_names(texts if places is None else texts.take(places))
            for factor, texts in zip(self.factors, levels, strict=True)
        ]
        return joined(parts[0], ":", parts[1]) if self._is_crossed else parts[0]

    def to_json(self) -> dict[str, Any]:
        return {"factors": [factor.to_json() for factor in self.factors]}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(tuple(map(factor_from_json, saved["factors"])))
