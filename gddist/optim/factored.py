"""Solves with a symmetric matrix by Cholesky's method."""

import numpy as np

from gddist.core.arrays import Floats, Mask

_DAMPING = 1e-14  # relative to the diagonal: about the rounding error of its sums
_BLOCK = 64
_DEPENDENT = 1e-13  # an eigenvalue of a matrix with a unit diagonal


def cholesky(matrix: Floats) -> Floats | None:
    """The lower factor, if the matrix is positive definite."""
    try:
        return np.asarray(np.linalg.cholesky(matrix.T))
    except np.linalg.LinAlgError:
        return None


def damped_cholesky(unit: Floats, damping: float = _DAMPING) -> Floats:
    """The lower factor of a matrix with a unit diagonal, to which just enough is added. It overwrites that diagonal."""
    while damping < 100 * len(unit):
        np.fill_diagonal(unit, 1 + damping)
        if (lower := cholesky(unit)) is not None:
            return lower
        damping *= 100
    return np.eye(len(unit))


class Factored:
    """The Cholesky factor of a matrix, damped just enough to be positive definite."""

    def __init__(self, matrix: Floats, damping: float = _DAMPING) -> None:
        self._scale, size = 1 / np.sqrt(matrix.diagonal()), len(matrix)
        self._lower = damped_cholesky(matrix * self._scale * self._scale[:, None], damping)
        # NumPy has no triangular solver, and importing SciPy's takes longer than a small job's training.
        runs = (slice(first, first + _BLOCK) for first in range(0, size, _BLOCK))
        self._blocks = [(run, np.linalg.inv(self._lower[run, run])) for run in runs]

    def solve(self, vector: Floats) -> Floats:
        lower, solved = self._lower, self._scale * vector
        for run, inverse in self._blocks:
            solved[run] = inverse @ (solved[run] - lower[run, : run.start] @ solved[: run.start])
        for run, inverse in reversed(self._blocks):
            solved[run] = solved[run] @ inverse
            solved[: run.start] -= solved[run] @ lower[run, : run.start]
        return np.asarray(self._scale * solved)

    def inverse_diagonal(self) -> Floats:
        lower, inverse = self._lower, np.zeros(self._lower.shape)  # of the factor
        for run, block in self._blocks:
            before = slice(run.start)
            inverse[run, before], inverse[run, run] = -block @ (lower[run, before] @ inverse[before, before]), block
        return np.asarray(np.einsum("ij,ij->j", inverse, inverse) * self._scale**2)


def whitening(matrix: Floats, free: Mask) -> Floats:
    """Columns W with Wᵀ · matrix · W = I, which span all but the dependent directions."""
    diagonal = matrix.diagonal()
    scale = np.where(free & (diagonal > 0), np.maximum(diagonal, 1e-300) ** -0.5, 0.0)
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    kept = values > _DEPENDENT
    return np.asarray(scale[:, None] * vectors[:, kept] / np.sqrt(values[kept]))
