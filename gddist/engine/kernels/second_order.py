"""Loops for the Hessian. Its dense part is left to BLAS."""

from gddist.core.arrays import TILE_ROWS, Floats, Ints, Reals
from gddist.core.jit import inlined, kernel
from gddist.design.block import INTERCEPT, Block


@inlined
def _dense_squares(x: Reals, slots: Ints, centres: Floats, by_slot: Floats, by_row: Floats, to_rows: bool) -> None:
    for tile in range(len(x)):
        rows = by_row[tile * TILE_ROWS : (tile + 1) * TILE_ROWS]
        for j in range(len(slots)):
            centre, factor, total = centres[slots[j]], by_slot[slots[j]], 0.0
            if to_rows:
                for i in range(len(rows) if factor else 0):
                    rows[i] += factor * (x[tile, j, i] - centre) ** 2
            else:
                for i in range(len(rows)):
                    total += rows[i] * (x[tile, j, i] - centre) ** 2
                by_slot[slots[j]] += total


@inlined
def _add(by_slot: Floats, slot: int, by_row: Floats, row: int, square: float, to_rows: bool) -> None:
    if to_rows:
        by_row[row] += square * by_slot[slot]
    else:
        by_slot[slot] += square * by_row[row]


@kernel
def add_squares(block: Block, centres: Floats, by_slot: Floats, by_row: Floats, to_rows: bool) -> None:
    """With X the squared features: by_row += X · by_slot if `to_rows`, else by_slot += Xᵀ · by_row."""
    _dense_squares(block.singles, block.single_slots, centres, by_slot, by_row, to_rows)
    _dense_squares(block.doubles, block.double_slots, centres, by_slot, by_row, to_rows)
    for row in range(len(by_row)):
        _add(by_slot, INTERCEPT, by_row, row, 1.0, to_rows)
        for j in range(block.codes.shape[1]):
            _add(by_slot, block.codes[row, j], by_row, row, 1.0, to_rows)
    for row in range(len(block.sparse_starts) - 1):
        for entry in range(block.sparse_starts[row], block.sparse_starts[row + 1]):
            _add(by_slot, block.sparse_slots[entry], by_row, row, block.sparse_values[entry] ** 2, to_rows)


@kernel
def gather_dense(block: Block, centres: Floats, rows: Ints, places: Ints, dense: Floats) -> None:
    """Fills `dense` with the rows' centred features. `places` gives a slot's column there, or -1."""
    for n in range(len(rows)):
        tile, i = rows[n] // TILE_ROWS, rows[n] % TILE_ROWS
        dense[n, INTERCEPT] = 1.0
        for j, slot in enumerate(block.single_slots):
            if places[slot] >= 0:
                dense[n, places[slot]] = block.singles[tile, j, i] - centres[slot]
        for j, slot in enumerate(block.double_slots):
            if places[slot] >= 0:
                dense[n, places[slot]] = block.doubles[tile, j, i] - centres[slot]


@inlined
def _entry(block: Block, row: int, n: int) -> tuple[int, float]:
    """The slot and value of a row's nth feature that isn't dense."""
    if n < block.codes.shape[1]:
        return block.codes[row, n], 1.0
    entry = block.sparse_starts[row] + n - block.codes.shape[1]
    return block.sparse_slots[entry], block.sparse_values[entry]


@kernel
def add_sparse_products(
    block: Block, rows: Ints, dense: Floats, weights: Floats, places: Ints, products: Floats
) -> None:
    """Adds half of each product that has a level or sparse value in it; the matrix plus its transpose is the whole.

    `places` gives a slot's row in `products`, or -1. Dense slots come first, in the order of `dense`.
    """
    for n, row in enumerate(rows):
        count = block.codes.shape[1]
        if len(block.sparse_starts):
            count += block.sparse_starts[row + 1] - block.sparse_starts[row]
        for first in range(count):
            slot, value = _entry(block, row, first)
            if places[slot] < 0:
                continue
            sums, weighted = products[places[slot]], weights[n] * value
            for j in range(dense.shape[1]):
                sums[j] += weighted * dense[n, j]
            sums[places[slot]] += 0.5 * weighted * value
            for second in range(first):
                other, other_value = _entry(block, row, second)
                if places[other] >= 0:
                    sums[places[other]] += weighted * other_value
