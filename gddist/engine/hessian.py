"""What a worker computes over its blocks for a Hessian: Σ rowᵀ · weight · row, on all rows or a weighted sample."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gddist.core.arrays import Floats, Ints
from gddist.design.block import NO_VALUES, Block, weights_or_ones
from gddist.engine.kernels.second_order import add_sparse_products, add_squares, gather_dense
from gddist.engine.level_sums import LevelSums, LevelTask
from gddist.model.linear import Linear, row_terms
from gddist.optim.objective import Weighting

_CHUNK_VALUES, _LEAST_CHUNK_ROWS = 1 << 16, 512
_Chunk = tuple[Floats, Floats, Floats]  # some rows' dense features, and their weights as in `_row_weights`


class Combinations(NamedTuple):
    """Linear combinations of the features, which the dense matrix has in place of some dense columns."""

    slots: Ints
    beta: Floats  # (slots, replaced columns)


@dataclass
class HessianSums:
    products: Floats  # as `HessianPass.unpacked` reads them
    levels: LevelSums | None

    def __iadd__(self, other: "HessianSums") -> "HessianSums":
        self.products += other.products
        if self.levels and other.levels:
            self.levels += other.levels
        return self


@dataclass(frozen=True)
class HessianPass:
    linear: Linear
    width: float
    places: Ints  # each slot's row in the dense matrix, or -1
    size: int  # of that matrix, in slots
    diagonal: bool  # whether to sum the diagonal of every slot, on all rows
    # By slot: what its squared feature adds to a row's chance of being sampled. None: all rows.
    inclusion: Floats | None
    weighting: Weighting = "curvature"
    combinations: Combinations | None = None
    levels: LevelTask | None = None  # the categories outside the dense matrix, which are summed on all rows
    # By slot, for "even rows": 1 / the square of a size that only extreme values exceed. Their rows are scaled down.
    shrinkage: Floats | None = None

    @property
    def dense_size(self) -> int:
        """How many dense slots the matrix has. They come first in it, from the intercept on."""
        return int(np.count_nonzero(self.places[: len(self.linear.centres)] >= 0))

    @property
    def chunk_rows(self) -> int:
        """Enough that their product outweighs adding it to the matrix."""
        width = max(self.dense_size, 1) * self.linear.beta.shape[1]
        return max(_CHUNK_VALUES // width, _LEAST_CHUNK_ROWS, min(2 * width, 32 * _CHUNK_VALUES // width))

    @property
    def sign(self) -> float:
        return 1.0 if self.weighting == "squared slope" else -1.0

    def unpacked(self, sums: Floats) -> tuple[Floats, Floats]:
        """Views of the matrix (classes, classes, size, size) and the diagonal (classes, slots)."""
        classes = self.linear.beta.shape[1]
        split = (classes * self.size) ** 2
        return sums[:split].reshape(classes, classes, self.size, self.size), sums[split:].reshape(classes, -1)

    def assembled(self, sums: Floats) -> tuple[Floats, Floats]:
        """The symmetric matrix and the diagonal, with classes varying fastest."""
        halves, diagonal = self.unpacked(sums)
        matrix = halves.transpose(2, 0, 3, 1).reshape(2 * [len(halves) * self.size])
        return matrix + matrix.T, diagonal.T.ravel()


class SecondOrder:
    def __init__(self, task: HessianPass) -> None:
        slots, classes = task.linear.beta.shape
        products = np.zeros((classes * task.size) ** 2 + classes * slots * task.diagonal)
        self._task, self._sums = task, HessianSums(products, LevelSums(task.levels, classes) if task.levels else None)
        self._halves, self._diagonal = task.unpacked(products)
        self._pending: list[_Chunk] = []

    def add(self, block: Block, is_validation: bool) -> None:
        if is_validation:
            return
        for chunk in _chunks(self._task, block, self._halves, self._diagonal, self._sums.levels):
            self._pending.append(chunk)
            if 2 * sum(len(dense) for dense, _, _ in self._pending) >= self._task.chunk_rows:
                self._add_pending()

    def _add_pending(self) -> None:
        if self._pending:
            _add_dense(self._task, self._pending, self._halves)
        self._pending = []

    def total(self) -> HessianSums:
        self._add_pending()
        return self._sums


def _row_weights(task: HessianPass, block: Block) -> tuple[Floats, Floats | None]:
    """The weight between classes a and b is own[a] if a = b, and otherwise ± outer[a] · outer[b]."""
    family, classes = task.linear.family, task.linear.beta.shape[1]
    weight = weights_or_ones(block.weight, block.rows)
    if task.shrinkage is not None:
        squares = np.ones(block.rows)
        add_squares(block, task.linear.centres, task.shrinkage, squares, True)
        return (weight / squares)[None], None
    if family.has_constant_curvature and task.weighting != "squared slope":
        return weight[None], None
    eta = task.linear.predictors(block)
    target = family.link.mean(eta)[0] if task.weighting == "expected curvature" and classes == 1 else block.target
    _, slope, curvature = row_terms(family, target, eta, task.width)
    if task.weighting == "squared slope":
        return weight * slope**2, np.sqrt(weight) * slope if classes > 1 else None
    if classes == 1:
        return weight * curvature, None
    return weight * curvature * (1 - curvature), np.sqrt(weight) * curvature


def _chunks(
    task: HessianPass, block: Block, halves: Floats, diagonal: Floats, levels: LevelSums | None
) -> Iterator[_Chunk]:
    centres = task.linear.centres
    own, outer = _row_weights(task, block)
    for c in range(len(own) if task.diagonal else 0):
        add_squares(block, centres, diagonal[c], own[c], False)
    if levels:
        levels.add(block, centres, own)
    if not task.size:
        return
    combined = None
    if task.combinations:
        combined = task.linear._replace(beta=task.combinations.beta).predictors(block._replace(offset=NO_VALUES))
    rows: Ints = np.arange(block.rows)
    if task.inclusion is not None:
        rows, chances = _drawn(block, centres, task.inclusion, own.sum(axis=0))
        own, outer = own[:, rows] / chances, None if outer is None else outer[:, rows] / np.sqrt(chances)
    for chunk in (slice(first, first + task.chunk_rows) for first in range(0, len(rows), task.chunk_rows)):
        dense = np.empty((len(rows[chunk]), task.dense_size))
        gather_dense(block, centres, rows[chunk], task.places, dense)
        if task.combinations and combined is not None:
            dense[:, task.combinations.slots] = combined[:, rows[chunk]].T
        weights = own[:, chunk], None if outer is None else outer[:, chunk]
        yield _with_levels_added(task, block, rows[chunk], dense, weights, halves)


def _drawn(block: Block, centres: Floats, inclusion: Floats, curvature: Floats) -> tuple[Ints, Floats]:
    """Rows, and each one's chance. It grows with the row's length and curvature, so rare levels and outliers get in."""
    chances = np.zeros(block.rows)
    add_squares(block, centres, inclusion, chances, True)
    weight = block.weight / block.weight.mean() if len(block.weight) else 1.0
    chances *= 0.25 * weight + curvature * (0.75 / (curvature.mean() or 1.0))
    rows = np.flatnonzero(np.random.default_rng(block.rows).random(block.rows) < chances)
    return rows, np.minimum(chances[rows], 1.0)


def _with_levels_added(
    task: HessianPass, block: Block, rows: Ints, dense: Floats, weights: tuple[Floats, Floats | None], halves: Floats
) -> _Chunk:
    """Adds the products that have a level in them, and leaves the dense ones."""
    own, outer = weights
    if task.size > dense.shape[1]:
        for a, b in itertools.product(range(len(own)), repeat=2):
            weight = own[a] if a == b or outer is None else task.sign * outer[a] * outer[b]
            add_sparse_products(block, rows, dense, np.ascontiguousarray(weight), task.places, halves[a, b])
    return dense, own.T, own.T[:, :0] if outer is None else outer.T


def _add_dense(task: HessianPass, chunks: list[_Chunk], halves: Floats) -> None:
    dense, own, outer = chunks[0] if len(chunks) == 1 else map(np.concatenate, zip(*chunks, strict=True))
    classes, count = own.shape[1], dense.shape[1]
    if classes > 1:
        by_class = (outer[:, :, None] * dense[:, None, :]).reshape(len(dense), -1)
        products = (by_class.T @ by_class).reshape(classes, count, classes, count).transpose(0, 2, 1, 3)
        products[np.diag_indices(classes)] = 0
        halves[:, :, :count, :count] += task.sign / 2 * products
    for c in range(classes):
        scaled = np.multiply(dense, np.sqrt(own[:, c, None] / 2), out=dense if classes == 1 else None)
        halves[c, c, :count, :count] += scaled.T @ scaled
