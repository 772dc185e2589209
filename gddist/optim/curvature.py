"""A quadratic model of the cost: a Hessian taken earlier, corrected by the steps made since."""

from functools import cached_property

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.optim.factored import Factored
from gddist.optim.objective import Hessian
from gddist.optim.penalty import Penalty
from gddist.optim.state import Stateful, record

_LEAST_CURVATURE = 1e-18
_MOST_PAIRS, _PAIR_VALUES = 30, 20_000_000

Pair = tuple[Floats, Floats, float]  # a step, its change in gradient, and their product


@record("curvature")
class Curvature(Stateful):
    saved = ("complete", "exact", "stride", "_frozen", "diagonal", "head", "matrix", "_spikes", "pairs")

    def __init__(self, hessian: Hessian, penalty: Penalty, frozen: Mask) -> None:
        """No step moves a `frozen` coordinate."""
        self.complete, self.exact, self.stride = hessian.complete, hessian.exact, hessian.stride
        self._frozen = frozen
        floor = _LEAST_CURVATURE * hessian.diagonal.max() or 1.0
        self.diagonal = np.maximum(hessian.diagonal, floor) + penalty.l2
        kept = np.flatnonzero(~frozen[hessian.head])
        self.head, self.matrix = hessian.head[kept], hessian.matrix[np.ix_(kept, kept)]
        np.fill_diagonal(self.matrix, self.diagonal[self.head])
        self.pairs: list[Pair] = []
        self._spikes = [] if hessian.spikes is None else self._as_pairs(np.where(frozen, 0.0, hessian.spikes))

    def _as_pairs(self, spikes: Floats) -> list[Pair]:
        """Steps along the directions that the spikes only stretch, from which BFGS learns them exactly."""
        root = np.sqrt(self.diagonal)
        _, sizes, directions = np.linalg.svd(spikes / root, full_matrices=False)
        stretches = (1 + sizes**2).tolist()
        return [(way / root, by * way * root, by) for by, way in zip(stretches, directions, strict=True)]

    @cached_property
    def _factored(self) -> Factored:
        return Factored(self.matrix)

    def learn(self, step: Floats, change: Floats) -> None:
        if (product := float(step @ change)) > 0:
            most = int(np.clip(_PAIR_VALUES / len(step), 5, _MOST_PAIRS))
            self.pairs = [*self.pairs[1 - most :], (step, change, product)]

    def _base_solve(self, vector: Floats) -> Floats:
        solved = np.where(self._frozen, 0.0, vector / self.diagonal)
        solved[self.head] = self._factored.solve(vector[self.head])
        return solved

    def base_times(self, vector: Floats) -> Floats:
        product = self.diagonal * vector
        product[self.head] = self.matrix @ vector[self.head]
        return product

    def _stretch(self) -> float:
        """A partial Hessian gives the shape; the last step gives the size."""
        if self.complete or not self.pairs:
            return 1.0
        _, change, product = self.pairs[-1]
        return product / float(change @ self._two_loops(change, self._spikes, 1.0))

    def solve(self, gradient: Floats) -> Floats:
        return self._two_loops(gradient, self._spikes + self.pairs, self._stretch())

    def _two_loops(self, gradient: Floats, pairs: list[Pair], stretch: float) -> Floats:
        vector, weights = gradient.copy(), []
        for step, change, product in reversed(pairs):
            weights.append(step @ vector / product)
            vector -= weights[-1] * change
        vector = stretch * self._base_solve(vector)
        for (step, change, product), weight in zip(pairs, reversed(weights), strict=True):
            vector += (weight - change @ vector / product) * step
        return vector

    def unrolled(self) -> tuple[float, Floats, Floats]:
        """The same model as size · base + factorsᵀ · diag(signs) · factors."""
        size, pairs = 1 / self._stretch(), self._spikes + self.pairs
        factors, signs = np.zeros((2 * len(pairs), len(self.diagonal))), np.tile([1.0, -1.0], len(pairs))
        for n, (step, change, product) in enumerate(pairs):
            pushed = size * self.base_times(step) + (signs[: 2 * n] * (factors[: 2 * n] @ step)) @ factors[: 2 * n]
            if (along := step @ pushed) > 0:
                factors[2 * n], factors[2 * n + 1] = change / np.sqrt(product), pushed / np.sqrt(along)
        return size, factors, signs
