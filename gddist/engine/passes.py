"""One pass over a worker's blocks, which feeds any number of sums."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gddist.design.block import Block
from gddist.engine.block_cache import StoredBlock, over_subsets
from gddist.execution.executor import added
from gddist.execution.workspace import Workspace

Sum_co = TypeVar("Sum_co", covariant=True)


class Accumulator(Protocol[Sum_co]):
    """Sums something over the blocks of one thread."""

    def add(self, block: Block, is_validation: bool) -> None: ...

    def total(self) -> Sum_co:
        """A value that can be added in place to another thread's."""


class SumRequest(NamedTuple):
    start: Callable[[], Accumulator[Any]]  # it is sent to the workers
    held_out: int  # the subset that it takes as the validation rows


@dataclass
class Totals:
    by_request: list[Any]

    def __iadd__(self, other: "Totals") -> "Totals":
        self.by_request = [added(pair) for pair in zip(self.by_request, other.by_request, strict=True)]
        return self


def one_pass(workspace: Workspace, requests: Sequence[SumRequest], sample: bool) -> Totals | None:
    @np.errstate(all="ignore")  # whoever asked checks the sums
    def add_up(blocks: Iterator[StoredBlock]) -> Totals:
        accumulators = [(request.start(), request.held_out) for request in requests]
        for block, subset in blocks:
            for accumulator, held_out in accumulators:
                accumulator.add(block, subset == held_out)
        return Totals([accumulator.total() for accumulator, _ in accumulators])

    return added(over_subsets(workspace, add_up, sample))
