"""What a worker computes over its blocks for a first-order pass. Every result is a sum, so results add up."""

from collections.abc import Iterator

import numpy as np

from gddist.core.arrays import Floats
from gddist.engine.block_cache import TaggedBlock, over_blocks
from gddist.execution.executor import added
from gddist.execution.workspace import Workspace
from gddist.families.kernels.rowwise import loss_address
from gddist.model.kernels.fused import TOTALS, add_pass
from gddist.model.kernels.products import product_addresses
from gddist.model.linear import SKIPPED, Linear, thread_scratch


def first_order(workspace: Workspace, linear: Linear, widths: Floats, sample: bool) -> Floats | None:
    """The sums, packed as one message; `unpacked` takes it apart."""
    family, centres, beta = linear
    address, outputs = loss_address(family), beta.shape[1]

    def add_up(blocks: Iterator[TaggedBlock]) -> Floats:
        sums = np.zeros(beta.size + 2 * TOTALS * len(widths))
        gradient, training, validation = unpacked(sums, outputs, len(widths))
        scratch = thread_scratch.of((outputs, outputs // len(widths), len(centres)))
        for block, is_validation in blocks:
            totals, wanted = (validation, SKIPPED) if is_validation else (training, gradient)
            products = product_addresses(block.kinds)
            add_pass(block, products, centres, beta, address, family.setting, widths, *scratch, totals, wanted, SKIPPED)
        return sums

    return added(over_blocks(workspace, add_up, sample))


def unpacked(sums: Floats, outputs: int, candidates: int) -> tuple[Floats, Floats, Floats]:
    """Views of the gradient (slots, outputs), then the training and validation rows' totals (TOTALS, candidates)."""
    totals = sums[-2 * TOTALS * candidates :].reshape(2 * TOTALS, candidates)
    return sums[: -totals.size].reshape(-1, outputs), totals[:TOTALS], totals[TOTALS:]
