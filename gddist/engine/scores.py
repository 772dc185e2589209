"""What a worker computes over its blocks for a model's metrics."""

from dataclasses import dataclass
from typing import Self

from gddist.core.arrays import Floats
from gddist.design.block import Block
from gddist.model.linear import Linear
from gddist.model.metrics import Scores, scores_for


@dataclass(frozen=True)
class SplitScores:
    training: Scores
    validation: Scores

    def __iadd__(self, other: Self) -> Self:
        self.training.absorb(other.training)
        self.validation.absorb(other.validation)
        return self


class Scoring:
    def __init__(self, linear: Linear, constant: Floats, with_training: bool = True) -> None:
        self._linear, self._with_training = linear, with_training
        self._scores = SplitScores(scores_for(linear.family, constant), scores_for(linear.family, constant))

    def add(self, block: Block, is_validation: bool) -> None:
        if is_validation:
            self._scores.validation.add(block, self._linear)
        elif self._with_training:
            self._scores.training.add(block, self._linear)

    def total(self) -> SplitScores:
        return self._scores
