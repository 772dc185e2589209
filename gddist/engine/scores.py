"""What a worker computes over its blocks for a model's metrics."""

from collections.abc import Iterator
from dataclasses import dataclass

from gddist.core.arrays import Floats
from gddist.engine.block_cache import TaggedBlock, over_blocks
from gddist.execution.executor import added
from gddist.execution.workspace import Workspace
from gddist.model.linear import Linear
from gddist.model.metrics import Scores, scores_for


@dataclass(frozen=True)
class SplitScores:
    training: Scores
    validation: Scores

    def __iadd__(self, other: "SplitScores") -> "SplitScores":
        return SplitScores(self.training.absorb(other.training), self.validation.absorb(other.validation))


def split_scores(workspace: Workspace, linear: Linear, constant: Floats) -> SplitScores | None:
    def score(blocks: Iterator[TaggedBlock]) -> SplitScores:
        scores = SplitScores(scores_for(linear.family, constant), scores_for(linear.family, constant))
        for block, is_validation in blocks:
            (scores.validation if is_validation else scores.training).add(block, linear)
        return scores

    return added(over_blocks(workspace, score))
