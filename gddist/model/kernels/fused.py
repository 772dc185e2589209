"""The pass: predictor, loss and gradient, a tile at a time, while the tile is in cache."""

import numpy as np

from gddist.core.arrays import TILE_ROWS, Floats, Ints, aligned
from gddist.core.jit import call, inlined, kernel
from gddist.core.simd import PARTIAL_SUMS
from gddist.design.block import INTERCEPT, Block
from gddist.families.kernels.rowwise import apply_loss
from gddist.model.kernels.products import BACKWARD, FORWARD, Work, place_work

LOSS, SMOOTH_LOSS, SLOPE_SIZE, TOTALS = range(4)


def new_scratch(outputs: int, classes: int, dense_slots: int) -> tuple[Floats, Floats, Floats]:
    rows = aligned((2 * outputs + classes + 1, TILE_ROWS), np.float64)
    return rows, aligned((outputs, dense_slots, PARTIAL_SUMS), np.float64), aligned((TILE_ROWS, outputs), np.float64)


@inlined
def _start(eta: Floats, beta: Floats, offset: Floats) -> None:
    for m in range(len(eta)):
        intercept = beta[INTERCEPT, m]
        for i in range(TILE_ROWS):
            eta[m, i] = intercept
        for i in range(len(offset)):
            eta[m, i] += offset[i]


@inlined
def _weighted_sum(value: Floats, weight: Floats, rows: int) -> float:
    total = 0.0
    for i in range(rows):
        total += value[i] * weight[i] if len(weight) else value[i]
    return total


@inlined
def _weigh(slope: Floats, weight: Floats, rows: int) -> float:
    """Weights the slopes, clears those of a last tile's padding, and returns their total size."""
    size = 0.0
    for c in range(len(slope)):
        for i in range(len(weight)):
            slope[c, i] *= weight[i]
        slope[c, rows:] = 0.0
        for i in range(TILE_ROWS):
            size += abs(slope[c, i])
    return size


@kernel
def add_pass(
    block: Block, products: Ints, centres: Floats, beta: Floats, loss: int, setting: float, widths: Floats,
    scratch: Floats, dense_sums: Floats, by_row: Floats, totals: Floats, gradient: Floats, predictors: Floats,
) -> None:  # fmt: skip
    """Adds the block's weighted sums to `totals` (TOTALS, candidates) and `gradient` (slots, outputs).

    `products` are the block's `product_addresses`. `predictors` is (outputs, rows).
    Whichever of these three results is empty is not computed.
    """
    outputs = beta.shape[1]
    classes = outputs // len(widths)
    etas, slopes = scratch[:outputs], scratch[outputs : 2 * outputs]
    curvature, value = scratch[2 * outputs : -1], scratch[-1]
    work = place_work(Work(block, centres, beta, etas, slopes, by_row, dense_sums, gradient))
    dense_sums[:] = 0.0
    for tile in range(len(block.singles)):
        first = tile * TILE_ROWS
        y, weight = block.target[first : first + TILE_ROWS], block.weight[first : first + TILE_ROWS]
        _start(etas, beta, block.offset[first : first + TILE_ROWS])
        for product in range(len(products)):
            call(products[product, FORWARD], (work, tile))
        for m in range(len(predictors)):
            kept = predictors[m, first:]
            for i in range(len(y)):
                kept[i] = etas[m, i]
        for k in range(totals.shape[1]):
            eta, slope = etas[k * classes : (k + 1) * classes], slopes[k * classes : (k + 1) * classes]
            for kind in range(SMOOTH_LOSS + 1 if widths[k] > 0 else LOSS + 1):
                apply_loss(loss, setting, widths[k] if kind == SMOOTH_LOSS else 0.0, y, eta, value, slope, curvature)
                totals[kind, k] += _weighted_sum(value, weight, len(y))
            totals[SLOPE_SIZE, k] += _weigh(slope, weight, len(y))
        if len(gradient):
            for m in range(outputs):
                gradient[INTERCEPT, m] += _weighted_sum(slopes[m], weight[:0], TILE_ROWS)
            for product in range(len(products)):
                call(products[product, BACKWARD], (work, tile))
    for slot in range(min(dense_sums.shape[1], len(gradient))):
        for m in range(outputs):
            for part in range(PARTIAL_SUMS):
                gradient[slot, m] += dense_sums[m, slot, part]
