"""The mean loss over an executor's rows, as a function of θ."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Ints
from gddist.engine.coordinates import Coordinates
from gddist.engine.first_order import first_order, unpacked
from gddist.engine.hessian import HessianPass, Weighting, second_order
from gddist.engine.loading import Dataset
from gddist.execution.executor import Executor
from gddist.families.family import Family
from gddist.model.linear import Linear
from gddist.optim.nystrom import PROBES
from gddist.optim.objective import Hessian, Measured, Point

_EPSILON = sys.float_info.epsilon
_PARTIAL_HEAD = 600  # coefficients in the dense part of a Hessian that can't hold them all
_MOST_SPIKED = 200_000  # coefficients
_MOST_REFINED = 10**8  # values
_SKETCH_ROWS, _SKETCH_PRODUCTS, _ROWS_PER_COEFFICIENT = 100_000, 4e9, 20
_AMPLE_ROWS = 200  # of the sample, for each coefficient and in each level


@dataclass
class TrainingData:
    """A job's loaded rows, and how many times all of them have been read."""

    executor: Executor
    dataset: Dataset
    passes: int = 0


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
        self.mean_squares = coordinates.theta_squares
        self.constant_curvature = family.has_constant_curvature
        self.least_width = family.least_width if family.is_kinked else None
        self.leeway = 1 / (family.typical_slope * np.sqrt(self._count * self.mean_squares))
        self.balanced = coordinates.balanced
        self._head = self._head_slots()
        self._sketch_rows, self.hessian_cost = self._size_up(rough)
        # Each class would need spikes of its own, which cost more than they save.
        smooth_and_single = coordinates.classes == 1 and not family.is_kinked
        self.needs_nystrom = smooth_and_single and not len(self._head) and coordinates.size <= _MOST_SPIKED
        self.hessian_cost += PROBES * self.needs_nystrom
        self.refinable = self._count * len(coordinates.centres) <= _MOST_REFINED

    def _count_pass(self) -> None:
        self.passes += 1
        self._rows.passes += not self._sample

    def linear(self, theta: Floats) -> Linear:
        return Linear(self._family, self._coordinates.centres, self._coordinates.beta(theta))

    def measure(self, points: Sequence[Point]) -> list[Measured]:
        self._count_pass()
        coordinates, count = self._coordinates, len(points)
        classes, free, weight = coordinates.classes, coordinates.free, self._weight
        beta, widths = np.zeros((coordinates.slots, count * classes)), np.array([width for _, width in points])
        for k, (theta, _) in enumerate(points):
            beta[free, k * classes : (k + 1) * classes] = theta.reshape(-1, classes) * self._to_beta
        sums = self._rows.executor.total(
            first_order, Linear(self._family, coordinates.centres, beta), widths, self._sample
        )
        assert sums is not None
        gradients, training, validation = unpacked(sums, count * classes, count)
        gradients = gradients.take(free, axis=0) * self._to_gradient
        (losses, smooth_losses, slopes), validation_losses = training.tolist(), validation[0].tolist()
        measured = []
        for k, (theta, width) in enumerate(points):
            loss = losses[k] / weight
            # Each predictor is rounded in proportion to its terms, and the loss follows by its slope.
            reach = math.sqrt((theta * self.mean_squares).dot(theta)) + self._rows.dataset.largest_offset
            rounding = _EPSILON * (64 * loss + 2 * reach * slopes[k] / weight + _EPSILON * reach * reach)
            gradient = gradients[:, k * classes : (k + 1) * classes].ravel()
            smooth = smooth_losses[k] / weight if width else loss
            measured.append(Measured(loss, smooth, gradient, validation_losses[k] / self._validation_weight, rounding))
        return measured

    def _head_slots(self) -> Ints:
        """The slots of the Hessian's dense part: all if they fit, else the dense ones and the smallest terms."""
        coordinates = self._coordinates
        dense, free = len(coordinates.centres), coordinates.free
        others = free[free >= dense]
        if coordinates.size <= limits.DENSE_HESSIAN and dense <= 2 * limits.DENSE_HESSIAN:
            return np.concatenate([np.arange(dense), others])
        if dense * coordinates.classes > limits.DENSE_HESSIAN:
            return others[:0]
        head, spans = [np.arange(dense)], self._rows.dataset.encoding.spans.values()
        for span in sorted((span for span in spans if span.start >= dense), key=lambda span: span.stop - span.start):
            if (sum(map(len, head)) + span.stop - span.start) * coordinates.classes <= _PARTIAL_HEAD:
                head.append(others[(span.start <= others) & (others < span.stop)])
        return np.concatenate(head)

    def _size_up(self, rough: bool) -> tuple[int, float]:
        """How many rows a sampled Hessian takes, and its cost in passes. Counts stand in for times, so runs repeat."""
        classes, entries = self._coordinates.classes, self._rows.dataset.encoding.design.sparse_entries
        dense, size = len(self._coordinates.centres), len(self._head) * classes
        affordable = min(_SKETCH_ROWS, int(_SKETCH_PRODUCTS / (dense * classes) ** 2))
        rows = max(affordable, _ROWS_PER_COEFFICIENT * size) // (4 if rough else 1)
        rows = self._count if self._count <= 2 * rows else rows
        # In nanoseconds, roughly.
        one_pass = 2e6 + self._count * classes * (2 + 0.15 * dense + entries)
        one_row = 2 * dense + classes**2 * (0.03 * dense**2 + entries * (dense / 2 + entries)) if size else 0
        drawing = 50 if self._sample else 10  # the sample's blocks are small, so their overhead counts
        return rows, 1 + (self._count * drawing + rows * one_row + 0.01 * size**3) / one_pass

    def sample_hessian(self, point: Point) -> Hessian | None:
        dataset, coordinates = self._rows.dataset, self._coordinates
        rarest = coordinates.mean_squares[coordinates.free[coordinates.free >= len(coordinates.centres)]].min(initial=1)
        ample = dataset.sample_rows * min(1 / coordinates.size, rarest) >= _AMPLE_ROWS
        if self._sample or self._family.is_kinked or not ample:
            return None
        hessian = MeanLoss(self._rows, coordinates, self._family, sample=True).hessian(point, exact=True)
        return hessian._replace(exact=False, stride=dataset.weight / dataset.sample_weight)

    def hessian(self, point: Point, exact: bool = False, weighting: Weighting = "curvature") -> Hessian:
        self._count_pass()
        coordinates, head = self._coordinates, self._head
        classes, free = coordinates.classes, coordinates.free
        places = np.full(coordinates.slots, -1, np.int32)
        places[head] = np.arange(len(head))
        complete, inclusion = bool((places[free] >= 0).all()), None
        if not (exact := (exact and complete) or self._sketch_rows == self._count):
            squares = coordinates.mean_squares
            inclusion = np.divide(1, squares, out=np.zeros(len(squares)), where=(places >= 0) & (squares > 0))
            inclusion *= self._sketch_rows / self._count / max(int(np.count_nonzero(inclusion)), 1)
        task = HessianPass(
            self.linear(point[0]), point[1], places, len(head), not complete, inclusion, self._sample, weighting
        )
        sums = self._rows.executor.total(second_order, task)
        assert sums is not None
        matrix, by_slot = task.assembled(sums / self._weight)

        def by_class(positions: Ints) -> Ints:
            return (positions[:, None] * classes + np.arange(classes)).ravel()

        in_head = np.flatnonzero(places[free] >= 0)
        kept, to_theta = by_class(places[free[in_head]]), np.repeat(1 / coordinates.scales, classes)
        matrix = matrix[np.ix_(kept, kept)] * to_theta[by_class(in_head)] * to_theta[by_class(in_head), None]
        diagonal: Floats = np.empty(coordinates.size) if complete else by_slot[by_class(free)] * to_theta**2
        diagonal[by_class(in_head)] = matrix.diagonal()
        return Hessian(by_class(in_head), matrix, diagonal, exact)
