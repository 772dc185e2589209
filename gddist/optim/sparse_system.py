"""Solves with a sparse positive definite matrix that has a few dense rows, in bounded time and memory.

Levels that are linked only to their neighbours, such as stores along a road, make an ill-conditioned matrix, but one
that can be ordered into a narrow band and factored. Levels that are well mixed would fill a factor in, but conjugate
gradients need few steps on them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg

from gddist.core.arrays import Floats, Ints
from gddist.core.shared_settings import one_blas_thread
from gddist.optim.factored import Factored

Solve = Callable[[Floats], Floats]

_ALWAYS_DENSE, _MOST_DENSE = 600, 2_500  # rows
_HUB_DEGREE, _MOST_HUBS = 5, 300  # times the median
_BAND_WORK, _BAND_VALUES = 1e10, 3e7
_CG_TOLERANCE, _CG_WORK, _LEAST_CG_STEPS = 1e-5, 3e8, 30


def bordered_solver(off_diagonal: Any, diagonal: Floats, border: Floats, corner: Floats) -> Solve:
    """For the matrix [[off_diagonal + diag(diagonal), border], [borderᵀ, corner]]."""
    sparse = (off_diagonal + scipy.sparse.diags_array(diagonal)).tocsr()
    whole = scipy.sparse.block_array([[sparse, border], [border.T, corner]], format="csr") if len(corner) else sparse
    if whole.shape[0] > _ALWAYS_DENSE:
        band, width = _band_order(sparse)
        if len(band) * width**2 <= _BAND_WORK and len(band) * width <= _BAND_VALUES:
            with one_blas_thread():  # SciPy brings a BLAS of its own
                return _banded_solver(whole, band, width)
    if whole.shape[0] <= _MOST_DENSE:
        return Factored(whole.toarray()).solve
    return _iterative_solver(whole, len(corner))


def _band_order(sparse: Any) -> tuple[Ints, int]:
    """The rows in reverse Cuthill-McKee order, but for hubs, and how wide a band that leaves."""
    degrees = np.diff(sparse.indptr)
    most = max(_HUB_DEGREE * np.median(degrees), np.sort(degrees)[-min(_MOST_HUBS, len(degrees))])
    kept = np.flatnonzero(degrees <= most)
    inner = sparse[kept][:, kept]
    order = scipy.sparse.csgraph.reverse_cuthill_mckee(inner, symmetric_mode=True)
    place, entries = np.argsort(order), inner.tocoo()
    return kept[order], int(np.abs(place[entries.row] - place[entries.col]).max())


def _banded_solver(whole: Any, band: Ints, width: int) -> Solve:
    dense = np.setdiff1d(np.arange(whole.shape[0]), band)
    entries, bands = scipy.sparse.tril(whole[band][:, band]).tocoo(), np.zeros((width + 1, len(band)), order="F")
    bands[entries.row - entries.col, entries.col] = entries.data
    lower, damping = None, 1e-12
    while lower is None:
        try:
            lower = scipy.linalg.cholesky_banded(bands, lower=True, check_finite=False)
        except np.linalg.LinAlgError:  # rounding, in a direction with no curvature
            bands[0] += (damping := 100 * damping)

    def solve_band(values: Floats) -> Floats:
        return np.asarray(scipy.linalg.cho_solve_banded((lower, True), values, check_finite=False))

    border = whole[band][:, dense].toarray()
    explained = solve_band(border)
    complement = whole[dense][:, dense].toarray() - border.T @ explained
    np.fill_diagonal(complement, np.maximum(complement.diagonal(), damping))
    factored = Factored(complement)

    def solve(vector: Floats) -> Floats:
        solved = np.empty(len(vector))
        solved[dense] = factored.solve(vector[dense] - vector[band] @ explained)
        solved[band] = solve_band(vector[band]) - explained @ solved[dense]
        return solved

    return solve


def _iterative_solver(whole: Any, dense: int) -> Solve:
    size, diagonal = whole.shape[0], whole.diagonal()
    corner = Factored(whole[size - dense :][:, size - dense :].toarray())

    def precondition(vector: Floats) -> Floats:
        solved = vector / diagonal
        solved[size - dense :] = corner.solve(vector[size - dense :])
        return np.asarray(solved)

    preconditioner = scipy.sparse.linalg.LinearOperator(whole.shape, precondition, dtype=np.float64)
    steps = max(int(_CG_WORK / whole.nnz), _LEAST_CG_STEPS)
    return lambda vector: scipy.sparse.linalg.cg(whole, vector, rtol=_CG_TOLERANCE, maxiter=steps, M=preconditioner)[0]
