"""What a worker computes over its blocks for a first-order pass. Every result is a sum, so results add up."""

import numpy as np

from gddist.core.arrays import Floats
from gddist.design.block import Block
from gddist.engine.outliers import WildRows
from gddist.engine.wild_rows import WILD_TOTALS, split_loss
from gddist.families.kernels.rowwise import loss_address
from gddist.model.kernels.fused import TOTALS, add_pass
from gddist.model.kernels.products import product_addresses
from gddist.model.linear import SKIPPED, Linear, thread_scratch

_ALL_TOTALS = 2 * TOTALS + WILD_TOTALS


class FirstOrder:
    """The losses and the gradients, packed as one message; `unpacked` takes it apart."""

    def __init__(self, linear: Linear, widths: Floats, wild_rows: WildRows | None) -> None:
        self._linear, self._widths, self._wild_rows = linear, widths, wild_rows
        outputs, self._loss = linear.beta.shape[1], loss_address(linear.family)
        self._sums = np.zeros(linear.beta.size + _ALL_TOTALS * len(widths))
        self._gradient, self._training, self._validation, self._split = unpacked(self._sums, outputs, len(widths))
        self._scratch = thread_scratch.of((outputs, outputs // len(widths), len(linear.centres)))

    def add(self, block: Block, is_validation: bool) -> None:
        (family, centres, beta), products = self._linear, product_addresses(block.kinds)
        results = (self._validation, SKIPPED) if is_validation else (self._training, self._gradient)
        loss = self._loss, family.setting, self._widths
        add_pass(block, products, centres, beta, *loss, *self._scratch, *results, SKIPPED)
        if self._wild_rows and not is_validation:
            self._split += split_loss(block, self._linear, self._widths, self._wild_rows)

    def total(self) -> Floats:
        return self._sums


def unpacked(sums: Floats, outputs: int, candidates: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Views of the gradient (slots, outputs), the training and validation rows' totals, and `split_loss`'s."""
    totals = sums[-_ALL_TOTALS * candidates :].reshape(_ALL_TOTALS, candidates)
    return sums[: -totals.size].reshape(-1, outputs), totals[:TOTALS], totals[TOTALS : 2 * TOTALS], totals[2 * TOTALS :]
