"""The cost's Hessian at an earlier point, in a form that can be solved with. L-BFGS corrects it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gddist.core.arrays import Floats, Ints, Mask
from gddist.optim.factored import Factored
from gddist.optim.objective import Hessian
from gddist.optim.state import record

_LEAST_CURVATURE = 1e-18  # of the largest


class BaseHessian(Protocol):
    """A positive definite matrix. Each kind is a `record`, and `base_hessian` chooses among them."""

    @property
    def diagonal(self) -> Floats: ...

    @property
    def complete(self) -> bool:
        """Whether it has every entry of the Hessian, and so gives a step's length as well as its direction."""

    def solve(self, vector: Floats) -> Floats:
        """Its inverse times `vector`, with 0 at the frozen coordinates."""

    def times(self, vector: Floats) -> Floats: ...

    def dense_block(self) -> tuple[Ints, Floats]:
        """The coordinates that coordinate descent couples, and their matrix. It takes the rest as diagonal."""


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

    def dense_block(self) -> tuple[Ints, Floats]:
        return self.head, self.matrix


def base_hessian(hessian: Hessian, penalty_curvature: Floats, frozen: Mask) -> BaseHessian:
    """Adds the penalty's curvature to the loss's Hessian, and leaves out the frozen coordinates."""
    floor = _LEAST_CURVATURE * hessian.diagonal.max() or 1.0
    diagonal = np.maximum(hessian.diagonal, floor) + penalty_curvature
    kept = np.flatnonzero(~frozen[hessian.head])
    head, matrix = hessian.head[kept], hessian.matrix[np.ix_(kept, kept)]
    np.fill_diagonal(matrix, diagonal[head])
    return HeadAndDiagonal(head, matrix, diagonal, frozen, hessian.complete)
