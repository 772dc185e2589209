"""The mean loss over an executor's rows, as a function of θ."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from gddist.core.arrays import Floats, Ints
from gddist.design.block import INTERCEPT
from gddist.engine.coordinates import Coordinates
from gddist.engine.first_order import FirstOrder, unpacked
from gddist.engine.gram import gram_matrix
from gddist.engine.hessian_builder import HessianBuilder
from gddist.engine.training_data import TrainingData
from gddist.families.family import Family
from gddist.model.linear import Linear
from gddist.optim.lbfgs import usual_pairs
from gddist.optim.nystrom import PROBES
from gddist.optim.objective import Basis, Hessian, Measured, Point, SplitLoss, Weighting

_EPSILON = sys.float_info.epsilon
_MOST_FOR_NYSTROM = 200_000  # coefficients
_MOST_REFINED = 10**8  # values
_AMPLE_ROWS = 200  # of the sample, for each coefficient and in each level


class MeanLoss:
    def __init__(
        self, rows: TrainingData, coordinates: Coordinates, family: Family, sample: bool = False, rough: bool = False
    ) -> None:
        """`rough`: whether a sampled Hessian may take a quarter of its usual rows."""
        dataset = rows.dataset
        self._rows, self._coordinates, self._family, self._sample = rows, coordinates, family, sample
        self._count, self._weight = (
            (dataset.sample_rows, dataset.sample_weight) if sample else (dataset.rows, dataset.weight)
        )
        self._validation_weight = math.nan if sample else dataset.validation_weight or math.nan
        self._to_beta = (1 / coordinates.scales)[:, None]
        self._to_gradient = self._to_beta / self._weight
        self.passes = 0
        self.most_pairs = usual_pairs(coordinates.size)
        self.mean_squares = coordinates.theta_squares
        self._outliers = dataset.outliers
        self.uneven = dataset.outliers.uneven and not family.link.is_linear
        self.feature_shares = coordinates.ordinary_shares
        # Only a loss that flattens out lets the extreme rows drop out of the curvature and the rounding.
        self.ordinary_shares = np.ones(coordinates.size) if family.link.is_linear else coordinates.ordinary_shares
        self._ordinary_squares = self.mean_squares * self.ordinary_shares**2
        self.constant_curvature = family.has_constant_curvature
        self.least_width = family.least_width if family.is_kinked else None
        self.leeway = 1 / (family.typical_slope * np.sqrt(self._count * self.mean_squares))
        self.safe_move = family.link.safe_move
        self.balanced = coordinates.balanced
        self.classes, self._builder = coordinates.classes, HessianBuilder(rows, coordinates, sample, rough)
        self.has_whole_hessian = self._builder.is_complete
        slots = np.arange(coordinates.slots)
        self.is_number = coordinates.by_coordinate((slots > INTERCEPT) & (slots < len(coordinates.centres)))
        # Each class would need a low-rank part of its own, which costs more than it saves.
        smooth_and_single = coordinates.classes == 1 and not family.is_kinked
        self.needs_nystrom = smooth_and_single and not self._builder.has_head and coordinates.size <= _MOST_FOR_NYSTROM
        self.hessian_cost = self._builder.cost + (PROBES if self.needs_nystrom else 0)
        self.refinable = self._count * len(coordinates.centres) <= _MOST_REFINED

    def linear(self, theta: Floats) -> Linear:
        return Linear(self._family, self._coordinates.centres, self._coordinates.beta(theta))

    def measure(self, points: Sequence[Point]) -> list[Measured]:
        """Candidates that propose the same array, as they do at their start, share its measurement."""
        distinct = {(id(theta), width): (theta, width) for theta, width in points}
        measured = dict(zip(distinct, self._measure(list(distinct.values())), strict=True))
        return [measured[id(theta), width] for theta, width in points]

    def _measure(self, points: Sequence[Point]) -> list[Measured]:
        self.passes += 1
        coordinates, count = self._coordinates, len(points)
        classes, free, weight = coordinates.classes, coordinates.free, self._weight
        beta, widths = np.zeros((coordinates.slots, count * classes)), np.array([width for _, width in points])
        for k, (theta, _) in enumerate(points):
            beta[free, k * classes : (k + 1) * classes] = theta.reshape(-1, classes) * self._to_beta
        linear = Linear(self._family, coordinates.centres, beta)
        sums = self._rows.total(FirstOrder, linear, widths, self._outliers.wild_rows, sample=self._sample)
        gradients, training, validation, splits = unpacked(sums, count * classes, count)
        gradients = gradients.take(free, axis=0) * self._to_gradient
        (losses, smooth_losses, slopes), validation_losses = training.tolist(), validation[0].tolist()
        measured = []
        for k, (theta, width) in enumerate(points):
            loss = losses[k] / weight
            # Each predictor is rounded in proportion to its terms, and the loss follows by its slope.
            reach = math.sqrt((theta * self._ordinary_squares).dot(theta)) + self._outliers.offset_size
            by_predictors = _EPSILON * (2 * reach * slopes[k] / weight + _EPSILON * reach * reach)
            rounding, split = 64 * _EPSILON * loss + by_predictors, None
            if self._outliers.wild_rows:
                ordinary, smoothed, wild, size = (splits[:, k] / weight).tolist()
                split = SplitLoss(ordinary, smoothed, wild, 64 * _EPSILON * (ordinary + size) + by_predictors)
            gradient = gradients[:, k * classes : (k + 1) * classes].ravel()
            smooth = smooth_losses[k] / weight if width else loss
            validation_loss = validation_losses[k] / self._validation_weight
            measured.append(Measured(loss, smooth, gradient, validation_loss, rounding, split))
        return measured

    def gram(self, theta: Floats, features: Ints, exact: bool) -> tuple[Floats, bool]:
        self.passes += 1
        return gram_matrix(self._rows, self._coordinates, self.linear(theta), features, exact)

    def sample_hessian(self, point: Point) -> Hessian | None:
        dataset, coordinates = self._rows.dataset, self._coordinates
        rarest = coordinates.mean_squares[coordinates.free[coordinates.free >= len(coordinates.centres)]].min(initial=1)
        ample = dataset.sample_rows * min(1 / coordinates.size, rarest) >= _AMPLE_ROWS
        if self._sample or self._family.is_kinked or not ample:
            return None
        hessian = MeanLoss(self._rows, coordinates, self._family, sample=True).hessian(point, exact=True)
        return hessian._replace(exact=False, stride=dataset.weight / dataset.sample_weight)

    def hessian(
        self,
        point: Point,
        exact: bool = False,
        weighting: Weighting = "curvature",
        *,
        basis: Basis | None = None,
        linked: bool = True,
    ) -> Hessian:
        self.passes += 1
        return self._builder.build(self.linear(point[0]), point[1], exact, weighting, basis, linked)
