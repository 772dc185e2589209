"""What a worker computes over its blocks for a first-order pass. Every result is a sum, so results add up."""

from collections.abc import Iterator

import numpy as np

from gddist.core.arrays import Floats
from gddist.engine.block_cache import TaggedBlock, over_blocks
from gddist.engine.outliers import WildRows
from gddist.engine.wild_rows import WILD_TOTALS, split_loss
from gddist.execution.executor import added
from gddist.execution.workspace import Workspace
from gddist.families.kernels.rowwise import loss_address
from gddist.model.kernels.fused import TOTALS, add_pass
from gddist.model.kernels.products import product_addresses
from gddist.model.linear import SKIPPED, Linear, thread_scratch

_ALL_TOTALS = 2 * TOTALS + WILD_TOTALS


def first_order(
    workspace: Workspace, linear: Linear, widths: Floats, sample: bool, wild_rows: WildRows | None
) -> Floats | None:
    """The sums, packed as one message; `unpacked` takes it apart."""
    family, centres, beta = linear
    address, outputs = loss_address(family), beta.shape[1]

    def add_up(blocks: Iterator[TaggedBlock]) -> Floats:
        sums = np.zeros(beta.size + _ALL_TOTALS * len(widths))
        gradient, training, validation, split = unpacked(sums, outputs, len(widths))
        scratch = thread_scratch.of((outputs, outputs // len(widths), len(centres)))
        for block, is_validation in blocks:
            totals, wanted = (validation, SKIPPED) if is_validation else (training, gradient)
            products = product_addresses(block.kinds)
            add_pass(block, products, centres, beta, address, family.setting, widths, *scratch, totals, wanted, SKIPPED)
            if wild_rows and not is_validation:
                split += split_loss(block, linear, widths, wild_rows)
        return sums

    return added(over_blocks(workspace, add_up, sample))


def unpacked(sums: Floats, outputs: int, candidates: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Views of the gradient (slots, outputs), the training and validation rows' totals, and `split_loss`'s."""
    totals = sums[-_ALL_TOTALS * candidates :].reshape(_ALL_TOTALS, candidates)
    return sums[: -totals.size].reshape(-1, outputs), totals[:TOTALS], totals[TOTALS : 2 * TOTALS], totals[2 * TOTALS :]
