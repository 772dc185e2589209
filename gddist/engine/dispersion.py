"""What a worker computes over its blocks to tell how much the gradient varies with the luck of the rows."""

import numpy as np

from gddist.core.arrays import Floats
from gddist.design.block import Block, weights_or_ones
from gddist.model.linear import Linear, row_terms


class Dispersion:
    """Σ (weight · slope)² and Σ weight · curvature. A label's variance is known, so it stands for the squared slope."""

    def __init__(self, linear: Linear, width: float) -> None:
        self._linear, self._width, self._sums = linear, width, np.zeros(2)

    def add(self, block: Block, is_validation: bool) -> None:
        if is_validation:
            return
        family, weight = self._linear.family, weights_or_ones(block.weight, block.rows)
        _, slope, curvature = row_terms(family, block.target, self._linear.predictors(block), self._width)
        curvature = (curvature * (1 - curvature) if family.link.has_classes else curvature).sum(axis=0)
        self._sums += weight**2 @ (curvature if family.has_labels else slope[0] ** 2), weight @ curvature

    def total(self) -> Floats:
        return self._sums
