"""One tile's features times coefficients, and their transpose times slopes, in float64.

An *output* is one class of one candidate. `beta` and `gradient` are (slots, outputs); `eta` and `slope` are
(outputs, TILE_ROWS). Dense columns are centred as they are read, which keeps the digits of a column whose
mean dwarfs its spread. Outputs go two at a time over dense columns, skipping those whose coefficients are 0. Over
levels they go all at once, through `by_row` (TILE_ROWS, outputs), because a level's coefficients lie side by side.

The pass calls each kind of column's two products by address, so a job compiles only those that it has.
"""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gddist.core.arrays import TILE_ROWS, Floats, Ints, Reals
from gddist.core.jit import callback, inlined
from gddist.core.simd import add_dot, add_run, load, plus_scaled, prefetch, store
from gddist.design.block import Block, Kinds

_COLUMNS_AHEAD = 32
FORWARD, BACKWARD = range(2)


class Work(NamedTuple):
    block: Block
    centres: Floats
    beta: Floats
    eta: Floats
    slope: Floats
    by_row: Floats
    dense_sums: Floats  # the dense columns' part of the gradient: (outputs, dense slots, PARTIAL_SUMS)
    gradient: Floats


_SLOTS, _VALUES, _MATRIX, _CUBE = types.uint32[::1], types.f8[::1], types.f8[:, ::1], types.f8[:, :, ::1]
_DENSE, _SPARSE = (types.f4[:, :, ::1], _SLOTS, _CUBE, _SLOTS), (types.int64[::1], _SLOTS, _VALUES)
_BLOCK = types.NamedTuple([*_DENSE, types.uint32[:, ::1], *_SPARSE, *[_VALUES] * 3], Block)
_WORK = types.NamedTuple([_BLOCK, _VALUES, *[_MATRIX] * 4, _CUBE, _MATRIX], Work)
_SIGNATURE = types.void(types.CPointer(_WORK), types.int64)


@inlined
def _dense_forward(x: Reals, slots: Ints, centres: Floats, beta: Floats, eta: Floats) -> None:
    outputs = len(eta) if len(slots) else 0
    for pair in range(outputs // 2):
        m = 2 * pair
        a, b = load(eta, m, 0.0), load(eta, m + 1, 0.0)
        for j in range(len(slots)):
            if beta[slots[j], m] != 0 or beta[slots[j], m + 1] != 0:
                prefetch(x, j + _COLUMNS_AHEAD)
                column = load(x, j, centres[slots[j]])
                a, b = plus_scaled(a, column, beta[slots[j], m]), plus_scaled(b, column, beta[slots[j], m + 1])
        store(eta, m, a)
        store(eta, m + 1, b)
    if outputs % 2:
        m = outputs - 1
        a = load(eta, m, 0.0)
        for j in range(len(slots)):
            if beta[slots[j], m] != 0:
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


def singles_forward(pointer: Any, tile: int) -> None:
    w = pointer[0]
    _dense_forward(w.block.singles[tile], w.block.single_slots, w.centres, w.beta, w.eta)


def singles_backward(pointer: Any, tile: int) -> None:
    w = pointer[0]
    _dense_backward(w.block.singles[tile], w.block.single_slots, w.centres, w.slope, w.dense_sums)


def doubles_forward(pointer: Any, tile: int) -> None:
    w = pointer[0]
    _dense_forward(w.block.doubles[tile], w.block.double_slots, w.centres, w.beta, w.eta)


def doubles_backward(pointer: Any, tile: int) -> None:
    w = pointer[0]
    _dense_backward(w.block.doubles[tile], w.block.double_slots, w.centres, w.slope, w.dense_sums)


def levels_forward(pointer: Any, tile: int) -> None:
    w = pointer[0]
    codes, beta, eta, by_row = w.block.codes[tile * TILE_ROWS : (tile + 1) * TILE_ROWS], w.beta, w.eta, w.by_row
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


def levels_backward(pointer: Any, tile: int) -> None:
    w = pointer[0]
    codes, slope, gradient = w.block.codes[tile * TILE_ROWS : (tile + 1) * TILE_ROWS], w.slope, w.gradient
    if len(slope) == 1:
        for i in range(len(codes)):
            one = slope[0, i]
            for j in range(codes.shape[1]):
                gradient[codes[i, j], 0] += one
        return
    for m in range(len(slope)):
        for i in range(TILE_ROWS):
            w.by_row[i, m] = slope[m, i]
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            _add_row(gradient[codes[i, j]], w.by_row[i])


def sparse_forward(pointer: Any, tile: int) -> None:
    w = pointer[0]
    starts = w.block.sparse_starts[tile * TILE_ROWS : (tile + 1) * TILE_ROWS + 1]
    slots, values, beta, eta = w.block.sparse_slots, w.block.sparse_values, w.beta, w.eta
    for i in range(len(starts) - 1):
        for m in range(len(eta)):
            total = 0.0
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):  # unsigned indices need no check
                total += values[entry] * beta[slots[entry], m]
            eta[m, i] += total


def sparse_backward(pointer: Any, tile: int) -> None:
    w = pointer[0]
    starts = w.block.sparse_starts[tile * TILE_ROWS : (tile + 1) * TILE_ROWS + 1]
    slots, values, slope, gradient = w.block.sparse_slots, w.block.sparse_values, w.slope, w.gradient
    for i in range(len(starts) - 1):
        for m in range(len(slope)):
            one = slope[m, i]
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                gradient[slots[entry], m] += values[entry] * one


_BY_KIND = Kinds(
    (singles_forward, singles_backward),
    (doubles_forward, doubles_backward),
    (levels_forward, levels_backward),
    (sparse_forward, sparse_backward),
)


@functools.cache
def product_addresses(kinds: Kinds[bool]) -> Ints:
    """For each kind that is present, those of its forward and backward products."""
    pairs = [[callback(part, _SIGNATURE) for part in pair] for pair in itertools.compress(_BY_KIND, kinds)]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _place_work(typing: Any, work: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    # A call by address checks no types, so they are checked here.
    return (_SIGNATURE.args[0](work), generate) if work == _WORK else None


place_work = intrinsic(_place_work)
