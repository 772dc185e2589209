"""Coordinate descent on a quadratic model with an l1 penalty."""

from gddist.core.arrays import Floats, Ints
from gddist.core.jit import kernel


@kernel
def sweep_coordinates(
    head: Ints, places: Ints, matrix: Floats, diagonal: Floats, factors: Floats, signs: Floats, l1: Floats,
    slope: Floats, projections: Floats, theta: Floats, sweeps: int, enough: float,
) -> float:  # fmt: skip
    """Moves `theta` downhill. Returns the last sweep's gain, stopping once that is `enough` times the total.

    The model's Hessian is `matrix` on the `head` coordinates (`places` gives each one's row, or -1) and `diagonal`
    elsewhere, plus factors · diag(signs) · factorsᵀ. Its gradient at theta is slope + factors · projections.
    """
    total = gain = 0.0
    for _ in range(sweeps):
        gain = 0.0
        for j in range(len(theta)):
            gradient, curvature = slope[j], diagonal[j]
            for k in range(len(signs)):
                gradient += factors[j, k] * projections[k]
                curvature += signs[k] * factors[j, k] ** 2
            if theta[j] == 0 and abs(gradient) <= l1[j]:
                continue
            curvature = max(curvature, 1e-14 * diagonal[j])
            pull = curvature * theta[j] - gradient
            moved = (pull - min(max(pull, -l1[j]), l1[j])) / curvature
            step, theta[j] = moved - theta[j], moved
            gain += 0.5 * curvature * step * step
            for k in range(len(signs)):
                projections[k] += signs[k] * factors[j, k] * step
            if places[j] < 0:
                slope[j] += diagonal[j] * step
            elif len(head) == len(theta):  # the same as below, but it vectorises
                for n in range(len(head)):
                    slope[n] += matrix[j, n] * step
            else:
                for n in range(len(head)):
                    slope[head[n]] += matrix[places[j], n] * step
        total += gain
        if gain <= enough * total:
            break
    return gain
