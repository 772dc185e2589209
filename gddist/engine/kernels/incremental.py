"""SGD over a buffer of rows. A row touches only its own levels; their idle steps are made up then."""

import math
from typing import NamedTuple

from gddist.core.arrays import Floats, Ints
from gddist.core.jit import inlined, kernel, scalar
from gddist.core.simd import prefetch
from gddist.engine.kernels.gather import OFFSET, SQUARED_LENGTH, TARGET, WEIGHT, Buffer
from gddist.families.kernels.rowwise import apply_loss

STEPS, _BATCHED, _TOUCHED, COUNTERS = range(4)
_ROWS_AHEAD = 4
_NEARLY_LINEAR = 1e-5


class Learner(NamedTuple):
    """One model on one lane. The first four arrays are (classes, slots)."""

    theta: Floats
    velocity: Floats
    gradient: Floats  # of the batch so far
    total: Floats  # of theta, over the steps
    l1: Floats
    l2: Floats
    stamps: Ints  # by slot: the steps it has had, or -1 while it is in the batch
    touched: Ints
    counters: Ints
    scratch: Floats  # (4, classes, 1)
    dense_slots: int
    has_l1: bool
    rate: float
    momentum: float
    batch_size: int
    unit_weight: float
    most_move: float  # of a row's predictor, in one step; 0 leaves every step as the textbook has it


@inlined
def _step(m: Learner, c: int, j: int, gradient: float) -> None:
    velocity = gradient + m.l2[j] * m.theta[c, j]
    if m.momentum:
        m.velocity[c, j] = velocity = m.momentum * m.velocity[c, j] + velocity
    moved = m.theta[c, j] - m.rate * velocity
    if m.has_l1:
        shrink = m.l1[j] * (m.rate / (1 - m.momentum))
        moved -= min(max(moved, -shrink), shrink)
    m.theta[c, j] = moved
    m.total[c, j] += moved


@inlined
def _step_by_batch(m: Learner, c: int, j: int) -> None:
    _step(m, c, j, m.gradient[c, j] / m.counters[_BATCHED])
    m.gradient[c, j] = 0.0


@scalar
def _decayed(size: float, decay: float, shrink: float, steps: int) -> tuple[float, float]:
    """The end, and the sum, of `steps` of size ← max(size · (1 − decay) − shrink, 0)."""
    count = float(steps)
    if shrink > 0:
        life = math.log1p(decay * size / shrink) / -math.log1p(-decay) if decay > 0 else size / shrink
        count = min(count, life // 1)
    if decay * count < _NEARLY_LINEAR:
        powers, ramp = count * (1 - decay * (count - 1) / 2), count * (count + 1) / 2 * (1 - decay * (count - 1) / 3)
    else:
        powers = -math.expm1(count * math.log1p(-decay)) / decay
        ramp = (count - (1 - decay) * powers) / decay
    return 0.0 if count < steps else size - powers * (decay * size + shrink), size * (
        1 - decay
    ) * powers - shrink * ramp


@inlined
def _catch_up(m: Learner, j: int) -> None:
    idle, decay = m.counters[STEPS] - m.stamps[j], m.rate * m.l2[j]
    for c in range(len(m.theta) if idle else 0):
        theta = m.theta[c, j]
        if m.l1[j] == 0 and decay == 0:
            kept = m.momentum**idle if m.momentum else 0.0
            ratio = m.momentum / (1 - m.momentum)
            coast = m.rate * m.velocity[c, j] * ratio
            m.theta[c, j], m.velocity[c, j] = theta - coast * (1 - kept), m.velocity[c, j] * kept
            m.total[c, j] += idle * (theta - coast) + coast * ratio * (1 - kept)
        elif m.momentum == 0 and decay < 1:
            size, total = _decayed(abs(theta), decay, m.rate * m.l1[j], idle)
            m.theta[c, j] = math.copysign(size, theta)
            m.total[c, j] += math.copysign(total, theta)
        else:  # no formula covers these
            for _ in range(idle):
                _step(m, c, j, 0.0)


@inlined
def _apply_batch(m: Learner, dense_slots: int) -> None:
    for c in range(len(m.theta)):
        for j in range(dense_slots):
            _step_by_batch(m, c, j)
    m.counters[STEPS] += 1
    for n in range(m.counters[_TOUCHED]):
        for c in range(len(m.theta)):
            _step_by_batch(m, c, m.touched[n])
        m.stamps[m.touched[n]] = m.counters[STEPS]
    m.counters[_BATCHED] = m.counters[_TOUCHED] = 0


@kernel
def learn(m: Learner, order: Ints, buffer: Buffer, loss: int, setting: float, last: bool) -> float:
    """Returns the rows' weighted loss, each taken before it is learned from. `last` ends the round."""
    dense, facts, starts, slots, values, _ = buffer
    classes, dense_slots, running = len(m.theta), m.dense_slots, 0.0
    eta, slope, curvature, value = m.scratch[0], m.scratch[1], m.scratch[2], m.scratch[3, 0]
    stride, per_move = m.rate / (m.batch_size * (1 - m.momentum)), 1 / m.most_move
    for n in range(len(order) + last):
        if n < len(order):
            row, ahead = order[n], order[min(n + _ROWS_AHEAD, len(order) - 1)]
            prefetch(dense[ahead], 0)
            x, fact, entries = dense[row], facts[row], range(starts[row], starts[row + 1])
            for entry in entries:
                if m.stamps[slots[entry]] >= 0:
                    _catch_up(m, slots[entry])
                    m.stamps[slots[entry]], m.touched[m.counters[_TOUCHED]] = -1, slots[entry]
                    m.counters[_TOUCHED] += 1
            for c in range(classes):
                predictor = fact[OFFSET]
                for j in range(dense_slots):
                    predictor += x[j] * m.theta[c, j]
                for entry in entries:
                    predictor += values[entry] * m.theta[c, slots[entry]]
                eta[c, 0] = predictor
            apply_loss(loss, setting, 0.0, fact[TARGET : TARGET + 1], eta, value, slope, curvature)
            running += fact[WEIGHT] * value[0]
            weight = fact[WEIGHT] * m.unit_weight
            for c in range(classes):
                pull = weight * slope[c, 0]
                # A long row, or a heavy one, must not throw its predictor past its own minimum, or far at all.
                excess = stride * fact[SQUARED_LENGTH] * max(weight * curvature[c, 0], abs(pull) * per_move)
                if m.most_move > 0 and excess > 1:
                    pull /= excess
                if m.batch_size == 1:  # the next row is waiting for this step, so spare it the detour
                    for j in range(dense_slots):
                        _step(m, c, j, pull * x[j])
                else:
                    for j in range(dense_slots):
                        m.gradient[c, j] += pull * x[j]
                for entry in entries:
                    m.gradient[c, slots[entry]] += pull * values[entry]
            m.counters[_BATCHED] += 1
        if m.counters[_BATCHED] == m.batch_size or (n == len(order) and m.counters[_BATCHED]):
            _apply_batch(m, dense_slots if m.batch_size > 1 else 0)
    for j in range(dense_slots, len(m.stamps) if last else 0):
        _catch_up(m, j)
    return running
