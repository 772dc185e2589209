"""Solves with the Hessian of some categories' levels and the number columns, by Schur complements.

A category's own block is diagonal, so its levels can be eliminated exactly. For nested categories, what is left is
diagonal again, and so on up the tree. For crossed ones it is sparse, and goes to `sparse_system`.
"""

from typing import Any, NamedTuple

import numpy as np

from gddist.core.arrays import Floats, Ints, Mask
from gddist.optim.factored import Factored, whitening
from gddist.optim.objective import LevelGroup

_DAMPING = 1e-10  # of the diagonal. Whole categories are aliased with each other, and sums of many rows are rounded
_FILL, _LEAST_FILL = 8, 1_000_000  # products in one elimination: per entry of the matrix, and in any case


class _Elimination(NamedTuple):
    """Some levels that have no entries among themselves, and their entries with the rest."""

    levels: Ints | slice
    rest: Ints
    pivots: Floats
    with_rest: Any  # sparse, or None if there is no rest
    with_numbers: Floats


class SchurSolver:
    """Works on levels scaled to a unit diagonal, and on numbers rotated to be uncorrelated."""

    def __init__(self, group: LevelGroup, diagonal: Floats, penalty_curvature: Floats, frozen: Mask) -> None:
        """`diagonal` includes the penalty's curvature."""
        self._levels, self._numbers = group.levels, group.numbers
        self._scale = np.where(frozen[group.levels], 0.0, diagonal[group.levels] ** -0.5)
        among_numbers = group.among_numbers + np.diag(penalty_curvature[group.numbers])
        self._rotation = whitening(among_numbers, ~frozen[group.numbers])
        self._with_numbers = (group.with_numbers @ self._rotation) * self._scale[:, None]
        self._eliminations: list[_Elimination] = []
        corner = np.eye(self._rotation.shape[1]) * (1 + _DAMPING)
        if len(group.pair_sums):
            self._solve_rest = self._eliminate_linked(group, corner)
        else:
            pivots = np.full(len(group.levels), 1 + _DAMPING)
            self._eliminations.append(_Elimination(slice(None), np.empty(0, np.intp), pivots, None, self._with_numbers))
            self._solve_rest = _dense_solver(corner - self._with_numbers.T @ self._with_numbers / (1 + _DAMPING))

    def _eliminate_linked(self, group: LevelGroup, corner: Floats) -> Any:
        import scipy.sparse  # slow to import, and only linked categories need it

        from gddist.optim.sparse_system import bordered_solver

        size, (first, second) = len(group.levels), group.pairs
        values = group.pair_sums * self._scale[first] * self._scale[second]
        upper = scipy.sparse.csr_array((values, (first, second)), shape=(size, size))
        matrix, diagonal = (upper + upper.T).tocsr(), np.full(size, 1 + _DAMPING)  # the matrix has no diagonal
        with_numbers = self._with_numbers
        terms = np.repeat(np.arange(len(group.term_sizes)), group.term_sizes)
        for term in np.argsort(-group.term_sizes, kind="stable"):
            if not (chosen := _cheap_to_eliminate(matrix, terms == term)).any():
                continue
            levels, rest = np.flatnonzero(chosen), np.flatnonzero(~chosen)
            pivots = np.maximum(diagonal[levels], _DAMPING)
            step = _Elimination(levels, rest, pivots, matrix[levels][:, rest], with_numbers[levels])
            self._eliminations.append(step)
            weighted = (scipy.sparse.diags_array(1 / pivots) @ step.with_rest).T.tocsr()
            fill = weighted @ step.with_rest
            diagonal = diagonal[rest] - fill.diagonal()
            matrix = (matrix[rest][:, rest] - (fill - scipy.sparse.diags_array(fill.diagonal()))).tocsr()
            with_numbers, terms = with_numbers[rest] - weighted @ step.with_numbers, terms[rest]
            corner = corner - step.with_numbers.T @ (step.with_numbers / pivots[:, None])
        return bordered_solver(matrix, np.maximum(diagonal, _DAMPING), with_numbers, _floored(corner))

    def add_solution(self, vector: Floats, solved: Floats) -> None:
        """Adds the levels' step, given that the numbers take theirs, and the numbers' response to it."""
        explained = self._with_numbers @ (vector[self._numbers] @ self._rotation)
        step = self._solve(self._scale * vector[self._levels] - explained)
        solved[self._levels] = self._scale * step
        solved[self._numbers] -= self._rotation @ (step @ self._with_numbers)

    def _solve(self, levels: Floats) -> Floats:
        """The levels' part of the solution, for a right-hand side that is 0 at the numbers."""
        numbers, parts = np.zeros(self._rotation.shape[1]), []
        for step in self._eliminations:
            parts.append(part := levels[step.levels] / step.pivots)
            numbers -= part @ step.with_numbers
            levels = levels[step.rest] if step.with_rest is None else levels[step.rest] - step.with_rest.T @ part
        levels, numbers = np.split(self._solve_rest(np.concatenate([levels, numbers])), [len(levels)])
        for step, part in zip(reversed(self._eliminations), reversed(parts), strict=True):
            coupled = step.with_numbers @ numbers
            if step.with_rest is not None:
                coupled += step.with_rest @ levels
            whole = np.empty(len(part) + len(levels))
            whole[step.levels], whole[step.rest] = part - coupled / step.pivots, levels
            levels = whole
        return levels


def _cheap_to_eliminate(matrix: Any, in_term: Mask) -> Mask:
    """The term's levels that have no entry with another of its levels, and add the least fill."""
    alone = in_term & (abs(matrix) @ in_term.astype(np.float64) == 0)
    fill = np.diff(matrix.indptr).astype(np.float64) ** 2
    ranked = np.sort(fill[alone])
    affordable = ranked[np.cumsum(ranked) <= _FILL * matrix.nnz + _LEAST_FILL]
    if len(affordable) == len(ranked):
        return np.asarray(alone)
    return np.asarray(alone & (fill < ranked[len(affordable)]))


def _floored(corner: Floats) -> Floats:
    """Rounding can leave a direction that the levels explain wholly with no curvature, or less."""
    values, vectors = np.linalg.eigh(corner)
    return np.asarray((vectors * np.maximum(values, _DAMPING)) @ vectors.T)


def _dense_solver(corner: Floats) -> Any:
    return Factored(_floored(corner)).solve
