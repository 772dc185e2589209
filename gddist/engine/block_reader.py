"""Decodes a shard's batches, and divides each into the parts that become blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gddist.core.arrays import Ints, Mask
from gddist.design.block import VALIDATION
from gddist.design.design import Design
from gddist.design.raw_block import DecodedBatch
from gddist.engine.lane_assignment import LaneAssignment
from gddist.execution.workspace import Workspace
from gddist.options.sections import Validation
from gddist.sources.scan import batches_of
from gddist.sources.source import Reader, Shard


class Part(NamedTuple):
    """Some of a batch's rows, which become one block."""

    rows: Mask
    subset: int
    lanes: Ints | None  # of each tile, for sgd


@dataclass(frozen=True)
class BlockReader:
    batch_reader: Reader
    design: Design
    validation: Validation | None
    seed: int
    all_validation: bool = False
    assignment: LaneAssignment | None = None  # for sgd

    def parts(self, workspace: Workspace, shard: Shard) -> Iterator[tuple[DecodedBatch, list[Part]]]:
        for batch in batches_of(workspace, self.batch_reader, shard):
            rows, parts = DecodedBatch(batch, self.design), []
            for mask, subset in rows.split(self.validation, self.seed):
                own, lanes = mask, None
                if self.assignment:
                    own, lanes = self.assignment.cut(shard, int(batch.row_ids[0]), mask)
                if own.any():
                    parts.append(Part(own, VALIDATION if self.all_validation else subset, lanes))
            yield rows, parts

    def reports(self, shard: Shard) -> bool:
        """Whether this worker is the one that counts the shard's rows. For sgd, several may read the same shard."""
        return not self.assignment or self.assignment.reports(shard)
