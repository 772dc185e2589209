"""One tile's features times coefficients, and their transpose times slopes, in float64.

An *output* is one class of one candidate. `beta` and `gradient` are (slots, outputs); `eta` and `slope` are
(outputs, TILE_ROWS). Dense columns are centred as they are read, which keeps the digits of a column whose
mean dwarfs its spread. Outputs go two at a time over dense columns. Over levels they go all at once, through
`by_row` (TILE_ROWS, outputs), because a level's coefficients lie side by side.
"""

from gddist.arrays import Floats, Ints, Reals
from gddist.data.block import INTERCEPT, TILE_ROWS, Block
from gddist.data.kernels.strips import add_dot, add_run, load, plus_scaled, prefetch, store
from gddist.jit import inlined

_COLUMNS_AHEAD = 32


@inlined
def _dense_forward(x: Reals, slots: Ints, centres: Floats, beta: Floats, eta: Floats) -> None:
    outputs = len(eta) if len(slots) else 0
    for pair in range(outputs // 2):
        m = 2 * pair
        a, b = load(eta, m, 0.0), load(eta, m + 1, 0.0)
        for j in range(len(slots)):
            prefetch(x, j + _COLUMNS_AHEAD)
            column = load(x, j, centres[slots[j]])
            a, b = plus_scaled(a, column, beta[slots[j], m]), plus_scaled(b, column, beta[slots[j], m + 1])
        store(eta, m, a)
        store(eta, m + 1, b)
    if outputs % 2:
        m = outputs - 1
        a = load(eta, m, 0.0)
        for j in range(len(slots)):
            prefetch(x, j + _COLUMNS_AHEAD)
            a = plus_scaled(a, load(x, j, centres[slots[j]]), beta[slots[j], m])
        store(eta, m, a)


@inlined
def _dense_backward(x: Reals, slots: Ints, centres: Floats, slope: Floats, sums: Floats) -> None:
    outputs = len(slope) if len(slots) else 0
    for pair in range(outputs // 2):
        m = 2 * pair
        a, b = load(slope, m, 0.0), load(slope, m + 1, 0.0)
        for j in range(len(slots)):
            prefetch(x, j + len(slots) + _COLUMNS_AHEAD)
            column = load(x, j, centres[slots[j]])
            add_dot(sums[m], slots[j], column, a)
            add_dot(sums[m + 1], slots[j], column, b)
    if outputs % 2:
        a = load(slope, outputs - 1, 0.0)
        for j in range(len(slots)):
            prefetch(x, j + len(slots) + _COLUMNS_AHEAD)
            add_dot(sums[outputs - 1], slots[j], load(x, j, centres[slots[j]]), a)


@inlined
def _add_row(into: Floats, source: Floats) -> None:
    count = len(into)
    for quartet in range(count >> 2):
        add_run(into, source, 4 * quartet, 4)
    if count & 2:
        add_run(into, source, count & ~3, 2)
    if count & 1:
        add_run(into, source, count - 1, 1)


@inlined
def _levels_forward(codes: Ints, beta: Floats, eta: Floats, by_row: Floats) -> None:
    if len(eta) == 1:
        for i in range(len(codes)):
            total = eta[0, i]
            for j in range(codes.shape[1]):
                total = total + beta[codes[i, j], 0]
            eta[0, i] = total
        return
    by_row[:] = 0.0
    for j in range(codes.shape[1]):
        for i in range(len(codes)):
            _add_row(by_row[i], beta[codes[i, j]])
    for m in range(len(eta)):
        for i in range(TILE_ROWS):
            eta[m, i] += by_row[i, m]


@inlined
def _levels_backward(codes: Ints, slope: Floats, gradient: Floats, by_row: Floats) -> None:
    if len(slope) == 1:
        for i in range(len(codes)):
            one = slope[0, i]
            for j in range(codes.shape[1]):
                gradient[codes[i, j], 0] += one
        return
    for m in range(len(slope)):
        for i in range(TILE_ROWS):
            by_row[i, m] = slope[m, i]
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            _add_row(gradient[codes[i, j]], by_row[i])


@inlined
def forward(block: Block, tile: int, centres: Floats, beta: Floats, eta: Floats, by_row: Floats) -> None:
    """The tile's linear predictors, offset included."""
    first = tile * TILE_ROWS
    offset, codes = block.offset[first : first + TILE_ROWS], block.codes[first : first + TILE_ROWS]
    for m in range(len(eta)):
        intercept = beta[INTERCEPT, m]
        for i in range(TILE_ROWS):
            eta[m, i] = intercept
        for i in range(len(offset)):
            eta[m, i] += offset[i]
    _dense_forward(block.singles[tile], block.single_slots, centres, beta, eta)
    _dense_forward(block.doubles[tile], block.double_slots, centres, beta, eta)
    if codes.shape[1]:
        _levels_forward(codes, beta, eta, by_row)
    starts = block.sparse_starts[first : first + TILE_ROWS + 1]
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            for m in range(len(eta)):
                eta[m, i] += block.sparse_values[entry] * beta[block.sparse_slots[entry], m]


@inlined
def backward(
    block: Block, tile: int, centres: Floats, slope: Floats, dense_sums: Floats, gradient: Floats, by_row: Floats
) -> None:
    """Adds features times slopes: the dense ones to `dense_sums` (outputs, dense slots, PARTIAL_SUMS)."""
    first = tile * TILE_ROWS
    for m in range(len(slope)):
        total = 0.0
        for i in range(TILE_ROWS):
            total += slope[m, i]
        gradient[INTERCEPT, m] += total
    _dense_backward(block.singles[tile], block.single_slots, centres, slope, dense_sums)
    _dense_backward(block.doubles[tile], block.double_slots, centres, slope, dense_sums)
    if block.codes.shape[1]:
        _levels_backward(block.codes[first : first + TILE_ROWS], slope, gradient, by_row)
    starts = block.sparse_starts[first : first + TILE_ROWS + 1]
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            for m in range(len(slope)):
                gradient[block.sparse_slots[entry], m] += block.sparse_values[entry] * slope[m, i]
