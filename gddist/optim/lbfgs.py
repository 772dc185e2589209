"""Limited-memory BFGS: a base Hessian, corrected by the steps made since and the gradient's change over each."""

from dataclasses import dataclass, field, replace

import numpy as np

from gddist.core.arrays import Floats, Ints, Mask
from gddist.optim.base_hessian import BaseHessian, HeadAndDiagonal
from gddist.optim.state import record

_LEAST_PAIRS, _MOST_PAIRS = 5, 30
_PAIR_VALUES = 20_000_000  # in the steps of all pairs, which bounds their time

Pair = tuple[Floats, Floats, float]  # a step, its change in gradient, and their product


def usual_pairs(size: int) -> int:
    """How many pairs are worth keeping for so many coordinates, if memory allows."""
    return int(np.clip(_PAIR_VALUES / size, _LEAST_PAIRS, _MOST_PAIRS))


@record("lbfgs_matrix", {"base": "base", "low_rank_pairs": "low_rank_pairs", "pairs": "pairs"})
@dataclass(eq=False)
class LbfgsMatrix:
    base: BaseHessian
    low_rank_pairs: list[Pair]  # stand for the Hessian's Nyström part, and are never forgotten
    pairs: list[Pair] = field(default_factory=list)

    def learn(self, step: Floats, change: Floats, most: int = _MOST_PAIRS) -> None:
        """Adds a pair if it shows positive curvature, and forgets the oldest if there are over `most`."""
        if (product := float(step @ change)) > 0:
            most = min(most, usual_pairs(len(step)))
            self.pairs = [*self.pairs[1 - most :], (step, change, product)]

    def solve(self, vector: Floats) -> Floats:
        return self._two_loop_recursion(vector, self.low_rank_pairs + self.pairs, self._inverse_scale())

    def restricted(self, wanted: Mask) -> tuple["LbfgsMatrix", Ints]:
        """The matrix on fewer coordinates, and those: the `wanted` ones, the head, and all that a step has moved."""
        base = self.base
        assert isinstance(base, HeadAndDiagonal)
        wanted = wanted.copy()
        wanted[base.head] = True
        for step, _, _ in self.low_rank_pairs + self.pairs:
            wanted |= step != 0
        if len(kept := np.flatnonzero(wanted)) == len(wanted):
            return self, kept
        base = replace(
            base, head=np.searchsorted(kept, base.head), diagonal=base.diagonal[kept], frozen=base.frozen[kept]
        )
        low_rank_pairs, pairs = (
            [(step[kept], change[kept], product) for step, change, product in own]
            for own in (self.low_rank_pairs, self.pairs)
        )
        return LbfgsMatrix(base, low_rank_pairs, pairs), kept

    def unrolled(self) -> tuple[float, Floats, Floats]:
        """The matrix as scale · base + factorsᵀ · diag(signs) · factors. Returns scale, factors and signs."""
        assert isinstance(self.base, HeadAndDiagonal)
        scale, pairs = 1 / self._inverse_scale(), self.low_rank_pairs + self.pairs
        factors, signs = np.zeros((2 * len(pairs), len(self.base.diagonal))), np.tile([1.0, -1.0], len(pairs))
        for n, (step, change, product) in enumerate(pairs):
            earlier = factors[: 2 * n]
            predicted = scale * self.base.times(step) + (signs[: 2 * n] * (earlier @ step)) @ earlier
            if (along := step @ predicted) > 0:
                factors[2 * n], factors[2 * n + 1] = change / np.sqrt(product), predicted / np.sqrt(along)
        return scale, factors, signs

    def _inverse_scale(self) -> float:
        """What to multiply the base's inverse by. A partial Hessian gives the shape; the last step gives the size."""
        if self.base.gives_length or not self.pairs:
            return 1.0
        _, change, product = self.pairs[-1]
        return product / float(change @ self._two_loop_recursion(change, self.low_rank_pairs, 1.0))

    def _two_loop_recursion(self, vector: Floats, pairs: list[Pair], inverse_scale: float) -> Floats:
        vector, weights = vector.copy(), []
        for step, change, product in reversed(pairs):
            weights.append(step @ vector / product)
            vector -= weights[-1] * change
        vector = inverse_scale * self.base.solve(vector)
        for (step, change, product), weight in zip(pairs, reversed(weights), strict=True):
            vector += (weight - change @ vector / product) * step
        return vector


def pairs_for_low_rank(diagonal: Floats, rows: Floats) -> list[Pair]:
    """The pairs that turn diag(diagonal) into diag(diagonal) + rowsᵀ · rows: steps along its eigenvectors."""
    root = np.sqrt(diagonal)
    _, singular_values, vectors = np.linalg.svd(rows / root, full_matrices=False)
    eigenvalues = (1 + singular_values**2).tolist()
    return [(vector / root, value * vector * root, value) for value, vector in zip(eigenvalues, vectors, strict=True)]
