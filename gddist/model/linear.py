"""The linear predictor of a block's rows, and each row's loss."""

import threading
from typing import NamedTuple

import numpy as np

from gddist.core.arrays import Floats
from gddist.design.block import Block
from gddist.families.family import Family
from gddist.families.kernels.rowwise import loss_address, loss_terms
from gddist.model.kernels.fused import add_pass, new_scratch
from gddist.model.kernels.products import product_addresses

SKIPPED: Floats = np.empty((0, 0))


class _Scratch(threading.local):
    shape = (0, 0, 0)

    def of(self, shape: tuple[int, int, int]) -> tuple[Floats, Floats, Floats]:
        if shape != self.shape:
            self.shape, self.arrays = shape, new_scratch(*shape)
        return self.arrays


thread_scratch = _Scratch()


class Linear(NamedTuple):
    """Coefficients by slot, for dense columns less their `centres`."""

    family: Family
    centres: Floats  # by dense slot
    beta: Floats  # (slots, candidates × classes)

    def predictors(self, block: Block) -> Floats:
        """The linear predictors as (classes, rows), for a single candidate."""
        classes = self.beta.shape[1]
        eta, scratch = np.empty((classes, block.rows)), thread_scratch.of((classes, classes, len(self.centres)))
        products = product_addresses(block.kinds)
        add_pass(block, products, self.centres, self.beta, 0, 0.0, np.zeros(1), *scratch, SKIPPED, SKIPPED, eta)
        return eta


def row_terms(family: Family, target: Floats, eta: Floats, width: float = 0.0) -> tuple[Floats, Floats, Floats]:
    """Each row's loss, and its slope and curvature by class. For multinomial, probabilities stand for curvature."""
    value, slope, curvature = np.empty(len(target)), np.empty(eta.shape), np.empty(eta.shape)
    loss_terms(loss_address(family), family.setting, width, target, eta, value, slope, curvature)
    return value, slope, curvature
