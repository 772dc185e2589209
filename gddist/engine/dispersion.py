"""What a worker computes over its blocks to tell how much the gradient varies with the luck of the rows."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from gddist.design.block import Block, weights_or_ones
from gddist.families.family import Family
from gddist.model.linear import Linear, row_terms


@dataclass
class ResidualSums:
    squared_slopes: float = 0.0  # Σ (weight · slope)²
    curvature: float = 0.0  # Σ weight · curvature
    expected_squares: float = 0.0  # Σ weight² · curvature: the first sum's mean, if the dispersion is 1
    least_target: float = math.inf  # above 0

    def __iadd__(self, other: Self) -> Self:
        self.squared_slopes += other.squared_slopes
        self.curvature += other.curvature
        self.expected_squares += other.expected_squares
        self.least_target = min(self.least_target, other.least_target)
        return self

    def gradient_variance(self, family: Family, mean_loss: float) -> float:
        """Of the sum over the rows, along the intercept."""
        if family.has_labels:
            return self.expected_squares
        if family.dispersion != "one":
            return self.squared_slopes
        # A few huge counts fill the squared slopes. The deviance resists them, but on sparse counts it is too low,
        # and there the dispersion is at least the size of one count.
        return min(self.squared_slopes, self.expected_squares * max(2 * mean_loss, self.least_target))


class Dispersion:
    def __init__(self, linear: Linear, width: float) -> None:
        self._linear, self._width, self._sums = linear, width, ResidualSums()

    def add(self, block: Block, is_validation: bool) -> None:
        if is_validation:
            return
        family, weight = self._linear.family, weights_or_ones(block.weight, block.rows)
        _, slope, curvature = row_terms(family, block.target, self._linear.predictors(block), self._width)
        curvature = (curvature * (1 - curvature) if family.link.has_classes else curvature).sum(axis=0)
        least_target = block.target.min(initial=np.inf, where=block.target > 0)
        self._sums += ResidualSums(weight**2 @ slope[0] ** 2, weight @ curvature, weight**2 @ curvature, least_target)

    def total(self) -> ResidualSums:
        return self._sums
