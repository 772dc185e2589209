"""The step that minimises the quadratic model plus the l1 penalty. It lands on exact zeros."""

import numpy as np

from gddist.arrays import Floats
from gddist.optim.curvature import Curvature, Factored
from gddist.optim.kernels.coordinate import sweep_coordinates

_ROUNDS = 60
_SWEEP_WORK = 3e7
_ENOUGH = 1e-7


def proximal_step(curvature: Curvature, theta: Floats, gradient: Floats, l1: Floats) -> tuple[Floats, float]:
    """The step, and the decrease that the model expects of it."""
    size, factors, signs = curvature.unrolled()
    matrix, diagonal, by_coordinate = (
        size * curvature.matrix,
        size * curvature.diagonal,
        np.ascontiguousarray(factors.T),
    )
    places = np.full(len(theta), -1)
    places[curvature.head] = np.arange(len(curvature.head))
    sweeps = int(
        np.clip(_SWEEP_WORK / (matrix.size + factors.size + len(theta)), 10, 30 if curvature.complete else 1000)
    )

    def model(point: Floats) -> tuple[float, Floats, Floats]:
        """Its change in cost, and its gradient in the two parts that the kernel keeps."""
        step = point - theta
        pushed, projected = size * curvature.base_times(step), factors @ step
        quadratic = step @ pushed + (signs * projected) @ projected
        change = gradient @ step + quadratic / 2 + l1 @ (np.abs(point) - np.abs(theta))
        return float(change), gradient + pushed, signs * projected

    def on_support(point: Floats) -> tuple[Floats, bool]:
        """Coordinate descent finds the zeros but crawls on correlated columns, so solve for the rest directly."""
        free = np.flatnonzero((point != 0) | (l1 == 0))
        before, slope, projections = model(point)
        rows = by_coordinate[free]
        hessian = matrix[np.ix_(places[free], places[free])] + (rows * signs) @ rows.T
        np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), 1e-14 * diagonal[free]))
        move = np.zeros(len(point))
        move[free] = -Factored(hessian).solve(slope[free] + rows @ projections + (l1 * np.sign(point))[free])
        crossing = np.flatnonzero((l1 > 0) & (point * (point + move) < 0))
        shares = -point[crossing] / move[crossing]
        for share in (1.0, *np.quantile(shares, [0.5, 0.1, 0], method="lower")) if len(shares) else (1.0,):
            trial = point + share * move
            trial[crossing[shares <= share]] = 0.0
            if model(trial)[0] <= before:
                return trial, not len(shares)
        return point, True

    point, solved = theta.copy(), False
    for _ in range(_ROUNDS):
        before, slope, projections = model(point)
        zeros = point == 0
        arrays = (curvature.head, places, matrix, diagonal, by_coordinate, signs, l1, slope, projections, point)
        sweep_coordinates(*arrays, sweeps, _ENOUGH)
        after = model(point)[0]
        if not curvature.complete or (solved and ((zeros == (point == 0)).all() or before - after <= -_ENOUGH * after)):
            break
        point, solved = on_support(point)
    return point - theta, max(-model(point)[0], 0.0)
