"""What a worker computes over its blocks for a first-order pass. Every result is a sum, so results add up."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gddist.arrays import Floats
from gddist.data.block import Block
from gddist.data.holding import HeldBlock, over_blocks
from gddist.model.kernels.fused import TOTALS, add_pass, new_scratch
from gddist.model.kernels.products import product_addresses
from gddist.model.kernels.rowwise import loss_address, loss_terms
from gddist.model.losses import Loss
from gddist.team import Workspace, added

_SKIPPED: Floats = np.empty((0, 0))


class _Scratch(threading.local):
    shape = (0, 0, 0)

    def of(self, shape: tuple[int, int, int]) -> tuple[Floats, Floats, Floats]:
        if shape != self.shape:
            self.shape, self.arrays = shape, new_scratch(*shape)
        return self.arrays


_scratch = _Scratch()


class Linear(NamedTuple):
    """Coefficients by slot, for dense columns less their `centres`."""

    loss: Loss
    centres: Floats  # by dense slot
    beta: Floats  # (slots, candidates × classes)

    def predictors(self, block: Block) -> Floats:
        """(classes, rows), for a single candidate."""
        classes = self.beta.shape[1]
        eta, scratch = np.empty((classes, block.rows)), _scratch.of((classes, classes, len(self.centres)))
        products = product_addresses(block.kinds)
        add_pass(block, products, self.centres, self.beta, 0, 0.0, np.zeros(1), *scratch, _SKIPPED, _SKIPPED, eta)
        return eta


def row_terms(loss: Loss, target: Floats, eta: Floats, width: float = 0.0) -> tuple[Floats, Floats, Floats]:
    """Each row's loss, and its slope and curvature by class. For multinomial, probabilities stand for curvature."""
    value, slope, curvature = np.empty(len(target)), np.empty(eta.shape), np.empty(eta.shape)
    loss_terms(loss_address(loss), loss.setting, width, target, eta, value, slope, curvature)
    return value, slope, curvature


def first_order(workspace: Workspace, linear: Linear, widths: Floats, sample: bool) -> Floats | None:
    """The sums, packed as one message; `unpacked` takes it apart."""
    loss, centres, beta = linear
    address, outputs = loss_address(loss), beta.shape[1]

    def add_up(blocks: Iterator[HeldBlock]) -> Floats:
        sums = np.zeros(beta.size + 2 * TOTALS * len(widths))
        gradient, training, validation = unpacked(sums, outputs, len(widths))
        scratch = _scratch.of((outputs, outputs // len(widths), len(centres)))
        for block, held_out in blocks:
            totals, wanted = (validation, _SKIPPED) if held_out else (training, gradient)
            products = product_addresses(block.kinds)
            add_pass(block, products, centres, beta, address, loss.setting, widths, *scratch, totals, wanted, _SKIPPED)
        return sums

    return added(over_blocks(workspace, add_up, sample))


def unpacked(sums: Floats, outputs: int, candidates: int) -> tuple[Floats, Floats, Floats]:
    """Views of the gradient (slots, outputs), then the training and validation rows' totals (TOTALS, candidates)."""
    totals = sums[-2 * TOTALS * candidates :].reshape(2 * TOTALS, candidates)
    return sums[: -totals.size].reshape(-1, outputs), totals[:TOTALS], totals[TOTALS:]
