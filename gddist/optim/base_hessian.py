"""The cost's Hessian at an earlier point, in a form that can be solved with. L-BFGS corrects it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gddist.core.arrays import Floats, Ints, Mask
from gddist.optim.basis import by_class
from gddist.optim.factored import Factored, damped_cholesky
from gddist.optim.objective import Hessian
from gddist.optim.schur import SchurSolver
from gddist.optim.state import record

_LEAST_CURVATURE = 1e-18  # of the largest
_ROOT_DAMPING = 1e-10  # one-hot columns are singular together


class BaseHessian(Protocol):
    """A positive definite matrix. Each kind is a `record`, and `base_hessian` chooses among them.

    Proximal Newton also multiplies by it, which needs a `HeadAndDiagonal`, or the `root` of a `Structured`.
    """

    @property
    def diagonal(self) -> Floats: ...

    @property
    def complete(self) -> bool:
        """Whether it has every entry of the Hessian."""

    @property
    def gives_length(self) -> bool:
        """Whether it has enough of them to give a step's length as well as its direction."""

    @property
    def has_groups(self) -> bool: ...

    @property
    def may_hide_flat_direction(self) -> bool: ...

    def tempered(self, step: Floats, safe_move: float) -> Floats:
        """Shortens the long steps of single levels, so that a few rare ones don't set the length for all."""

    def solve(self, vector: Floats) -> Floats:
        """Its inverse times `vector`, with 0 at the frozen coordinates."""


@record(
    "head_and_diagonal",
    {"head": "head", "matrix": "matrix", "diagonal": "diagonal", "frozen": "frozen", "complete": "complete"},
)
@dataclass(frozen=True, eq=False)
class HeadAndDiagonal:
    """A dense matrix on the `head` coordinates, solved by Cholesky's method, and a diagonal on the rest."""

    head: Ints
    matrix: Floats
    diagonal: Floats
    frozen: Mask
    complete: bool

    has_groups = may_hide_flat_direction = False

    @property
    def gives_length(self) -> bool:
        return self.complete

    def tempered(self, step: Floats, safe_move: float) -> Floats:
        return step

    @cached_property
    def _factored(self) -> Factored:
        return Factored(self.matrix)

    def solve(self, vector: Floats) -> Floats:
        solved = np.where(self.frozen, 0.0, vector / self.diagonal)
        solved[self.head] = self._factored.solve(vector[self.head])
        return solved

    def times(self, vector: Floats) -> Floats:
        product = self.diagonal * vector
        product[self.head] = self.matrix @ vector[self.head]
        return product


@record("structured", {"hessian": "hessian", "ridge": "ridge", "frozen": "frozen"})
@dataclass(frozen=True, eq=False)
class Structured:
    """A head in a basis of its own, groups of categories that are solved by Schur complements, and a diagonal."""

    hessian: Hessian
    ridge: Floats
    frozen: Mask

    @cached_property
    def _kept(self) -> Ints:
        return np.flatnonzero(~self.frozen[self.hessian.head])

    @cached_property
    def _head(self) -> Ints:
        return self.hessian.head[self._kept]

    @cached_property
    def _transform(self) -> Floats | None:
        basis = self.hessian.basis
        return by_class(basis, len(self.hessian.head) // len(basis.features), self._kept) if basis else None

    @cached_property
    def _matrix(self) -> Floats:
        """The head's, with the ridge, in its own basis."""
        matrix: Floats = self.hessian.matrix[np.ix_(self._kept, self._kept)]
        transform = self._transform
        if transform is None:
            np.fill_diagonal(matrix, self.diagonal[self._head])
            return matrix
        matrix += (transform.T * self.ridge[self._head]) @ transform
        np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), np.finfo(np.float64).tiny))
        return matrix

    @cached_property
    def root(self) -> Floats:
        """R, such that Rᵀ · R is the head's matrix on the original columns. It keeps what that would round away."""
        assert self._transform is not None
        scale = np.sqrt(self._matrix.diagonal())
        lower = damped_cholesky(self._matrix / scale / scale[:, None], _ROOT_DAMPING) * scale[:, None]
        return np.asarray(np.linalg.solve(self._transform.T, lower).T)

    @cached_property
    def _solvers(self) -> tuple[Factored, list[SchurSolver]]:
        groups = [SchurSolver(group, self.diagonal, self.ridge, self.frozen) for group in self.hessian.groups]
        return Factored(self._matrix), groups

    @cached_property
    def diagonal(self) -> Floats:
        return self.hessian.diagonal + self.ridge

    @property
    def complete(self) -> bool:
        return self.hessian.complete

    @property
    def gives_length(self) -> bool:
        covered = len(self.hessian.head) + sum(len(group.levels) for group in self.hessian.groups)
        return covered == len(self.frozen)

    @property
    def has_groups(self) -> bool:
        return bool(self.hessian.groups)

    @property
    def may_hide_flat_direction(self) -> bool:
        return self.hessian.may_hide_flat_direction

    def tempered(self, step: Floats, safe_move: float) -> Floats:
        if np.abs(step).max() <= safe_move:
            return step
        step = step.copy()
        for group in self.hessian.groups:
            for levels in np.split(group.levels, np.cumsum(group.term_sizes)[:-1]):
                # What all of a category's levels share is made up by the intercept, and moves no predictor.
                shared = np.average(step[levels], weights=self.diagonal[levels]) if len(levels) else 0.0
                own = (step[levels] - shared) / safe_move
                long = np.abs(own) > 1
                step[levels[long]] = shared + safe_move * np.sign(own[long]) * (1 + np.log(np.abs(own[long])) / 2)
        return step

    def solve(self, vector: Floats) -> Floats:
        (head, groups), transform = self._solvers, self._transform
        solved = np.where(self.frozen, 0.0, vector / self.diagonal)
        in_head = vector[self._head]
        solved[self._head] = head.solve(in_head) if transform is None else transform @ head.solve(in_head @ transform)
        for group in groups:
            group.add_solution(vector, solved)
        return solved


def base_hessian(hessian: Hessian, penalty_curvature: Floats, frozen: Mask, shares: Floats) -> BaseHessian:
    """Adds the penalty's curvature to the loss's Hessian, and leaves out the frozen coordinates.

    `shares` are the objective's `ordinary_shares`.
    """
    least = (_LEAST_CURVATURE * hessian.diagonal.max() or 1.0) * shares**2
    hessian = hessian._replace(diagonal=np.maximum(hessian.diagonal, least))
    if hessian.groups or hessian.basis:
        return Structured(hessian, penalty_curvature, frozen)
    diagonal = hessian.diagonal + penalty_curvature
    kept = np.flatnonzero(~frozen[hessian.head])
    head, matrix = hessian.head[kept], hessian.matrix[np.ix_(kept, kept)]
    np.fill_diagonal(matrix, diagonal[head])
    return HeadAndDiagonal(head, matrix, diagonal, frozen, hessian.complete)
