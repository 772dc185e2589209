"""Proximal Newton: the step that minimises the quadratic model plus the l1 penalty. It lands on exact zeros."""

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.core.shared_settings import one_blas_thread
from gddist.optim.base_hessian import HeadAndDiagonal, Structured
from gddist.optim.factored import Factored
from gddist.optim.kernels.coordinate import sweep_coordinates
from gddist.optim.lbfgs import LbfgsMatrix
from gddist.optim.penalty import Penalty

_ROUNDS = 60
_SWEEP_WORK = 3e7
_SWEPT, _SOLVED = 1e-7, 1e-3  # the share of the total gain at which another sweep, or round, is not worth it
_SWEPT_PARTIAL = 1e-4  # the same, for a Hessian that is only a rough guide
_DAMPING = 1e-10  # one-hot columns are singular together


def active_set(theta: Floats, gradient: Floats, l1: Floats) -> Mask:
    """The coordinates that the penalty does not hold at 0."""
    return np.asarray((theta != 0) | (np.abs(gradient) >= l1))


def proximal_newton_step(
    curvature: LbfgsMatrix, theta: Floats, gradient: Floats, penalty: Penalty
) -> tuple[Floats, float]:
    """Returns the step, and the decrease that the model expects of it."""
    if isinstance(curvature.base, Structured):
        # A column that is held at 0 may be freed by the least move of its near twin, so all take part.
        root = curvature.base.root
        return minimise_model(dense_model(root.T @ root), theta, gradient, penalty.l1, root=root)
    curvature, kept = curvature.restricted(active_set(theta, gradient, penalty.l1))
    step = np.zeros(len(theta))
    step[kept], expected = minimise_model(curvature, theta[kept], gradient[kept], penalty.l1[kept])
    return step, expected


def dense_model(matrix: Floats) -> LbfgsMatrix:
    size = len(matrix)
    return LbfgsMatrix(HeadAndDiagonal(np.arange(size), matrix, matrix.diagonal(), np.zeros(size, bool), True), [])


def minimise_model(
    curvature: LbfgsMatrix, theta: Floats, gradient: Floats, l1: Floats, rough: bool = False, root: Floats | None = None
) -> tuple[Floats, float]:
    """The step and its expected decrease. If `rough`, coordinate descent is believed when it stops gaining.

    `root` is a square root of an ill-conditioned `curvature`, and is used wherever accuracy matters.
    """
    base = curvature.base
    assert isinstance(base, HeadAndDiagonal)
    scale, factors, signs = curvature.unrolled()
    head, block = base.head, base.matrix
    matrix, diagonal = block if scale == 1 else scale * block, scale * base.diagonal
    by_coordinate = np.ascontiguousarray(factors.T)
    places = np.full(len(theta), -1)
    places[head] = np.arange(len(head))
    most_sweeps = 30 if base.complete else 1000
    sweeps = int(np.clip(_SWEEP_WORK / (matrix.size + factors.size + len(theta)), 5, most_sweeps))

    def model(point: Floats) -> tuple[float, Floats, Floats]:
        """The model's change in cost, and its gradient in the two parts that the kernel keeps."""
        step = point - theta
        pushed, projected = scale * base.times(step), factors @ step
        quadratic = step @ pushed + (signs * projected) @ projected
        if root is not None:
            pushed, quadratic = (half := root @ step) @ root, half @ half
        change = gradient @ step + quadratic / 2 + l1 @ (np.abs(point) - np.abs(theta))
        return float(change), gradient + pushed, signs * projected

    def on_support(point: Floats) -> Floats:
        """Solves for the nonzero coordinates directly, since coordinate descent crawls on correlated columns."""
        free = np.flatnonzero((point != 0) | (l1 == 0))
        before, slope, projections = model(point)
        rows = by_coordinate[free]
        pull, trial = slope[free] + rows @ projections + (l1 * np.sign(point))[free], point.copy()
        if root is None:
            hessian = matrix.take(places[free], axis=0).take(places[free], axis=1)
            if len(signs):
                hessian += (rows * signs) @ rows.T
            np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), 1e-14 * diagonal[free]))
            trial[free] = _descend_to_zeros(Factored(hessian, _DAMPING), point[free], pull, l1[free] > 0)
        else:
            trial[free] = _descend_by_root(root[:, free], point[free], pull, l1[free] > 0)
        return trial if model(trial)[0] <= before else point

    point = theta.copy()
    for _ in range(_ROUNDS):
        before, slope, projections = model(point)
        arrays = (head, places, matrix, diagonal, by_coordinate, signs, l1, slope, projections, point)
        last_gain = sweep_coordinates(*arrays, sweeps, _SWEPT if base.complete else _SWEPT_PARTIAL)
        if not base.complete or (rough and last_gain <= -_SWEPT * model(point)[0]):
            break
        point = on_support(point)
        if before - (after := model(point)[0]) <= -_SOLVED * after:
            break
    return point - theta, max(-model(point)[0], 0.0)


def _descend_to_zeros(hessian: Factored, point: Floats, gradient: Floats, kinked: Mask) -> Floats:
    """Heads for the quadratic's minimum. Each `kinked` coordinate that reaches 0 stays there, and the rest go on."""
    move, pins = -hessian.solve(gradient), np.empty((len(point), len(point)))
    for count in range(len(point)):
        if not len(crossing := np.flatnonzero(kinked & (point * (point + move) < 0))):
            break
        shares = -point[crossing] / move[crossing]
        first, share = crossing[shares.argmin()], shares.min()
        point, move = point + share * move, (1 - share) * move
        # Pinning a coordinate takes one rank from the inverse, so there is no need to factor again.
        column = hessian.solve(np.eye(1, len(point), first)[0]) - pins[:count, first] @ pins[:count]
        point[first] = 0.0
        if not column[first] > 0:
            return np.asarray(point)
        pins[count] = column / np.sqrt(column[first])
        move = np.where(kinked & (point == 0), 0.0, move - column * (move[first] / column[first]))
    return np.asarray(point + move)


def _descend_by_root(root: Floats, point: Floats, gradient: Floats, kinked: Mask) -> Floats:
    """`_descend_to_zeros` by QR, for a Hessian whose inverse is too ill-conditioned to update."""
    import scipy.linalg  # slow to import, and few models need it

    upper, free, point = np.asarray(np.linalg.qr(root, mode="r")), np.arange(len(point)), point.copy()
    with one_blas_thread():  # SciPy brings a BLAS of its own
        while len(free) and upper.diagonal().all():
            move = -scipy.linalg.cho_solve((upper, False), gradient, check_finite=False)
            if not len(crossing := np.flatnonzero(kinked[free] & (point[free] * (point[free] + move) < 0))):
                point[free] += move
                break
            shares = -point[free[crossing]] / move[crossing]
            first, share = crossing[shares.argmin()], shares.min()
            point[free] += share * move
            point[free[first]] = 0.0
            upper = scipy.linalg.qr_delete(np.eye(len(free)), upper, first, which="col", check_finite=False)[1][:-1]
            free, gradient = np.delete(free, first), (1 - share) * np.delete(gradient, first)
    return point
