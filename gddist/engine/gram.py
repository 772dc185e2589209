"""The loss's Hessian on some of the features, for a model whose other coefficients stay at 0."""

import numpy as np

from gddist.core.arrays import Floats, Ints
from gddist.design.block import INTERCEPT
from gddist.engine.coordinates import Coordinates
from gddist.engine.hessian import HessianPass, SecondOrder
from gddist.engine.training_data import TrainingData
from gddist.model.linear import Linear

_SKETCH_ROWS, _SKETCH_PRODUCTS, _ROWS_PER_COEFFICIENT = 100_000, 2e8, 6


def gram_matrix(
    data: TrainingData, coordinates: Coordinates, linear: Linear, features: Ints, exact: bool
) -> tuple[Floats, bool]:
    """Takes one pass. Returns the matrix, with classes varying fastest, and whether it is from all rows."""
    dataset, classes, slots = data.dataset, coordinates.classes, coordinates.free[features]
    head = np.union1d([INTERCEPT], slots)
    places = np.full(coordinates.slots, -1, np.int32)
    places[head] = np.arange(len(head))
    size = len(head) * classes
    rows = max(min(_SKETCH_ROWS, _SKETCH_PRODUCTS / size**2), _ROWS_PER_COEFFICIENT * size)
    inclusion = None
    if not exact and dataset.rows > 2 * rows:
        inclusion = np.zeros(coordinates.slots)
        inclusion[slots] = rows / dataset.rows / len(slots) / coordinates.mean_squares[slots]
    task = HessianPass(linear, 0.0, places, len(head), diagonal=False, inclusion=inclusion)
    sums = data.total(SecondOrder, task)
    left_out = size - len(slots) * classes  # the intercept's rows, if it is not a feature
    matrix = task.assembled(sums.products)[0][left_out:, left_out:]
    to_theta = np.repeat(1 / coordinates.scales[features], classes)
    return matrix * (to_theta / dataset.weight) * to_theta[:, None], inclusion is None
