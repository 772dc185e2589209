"""SGD over a buffer of rows, with a step for each coefficient: the inverse of its precision."""

from typing import NamedTuple

from gddist.core.arrays import Floats, Ints
from gddist.core.jit import inlined, kernel
from gddist.core.simd import prefetch
from gddist.engine.kernels.gather import OFFSET, TARGET, WEIGHT, Buffer
from gddist.families.kernels.rowwise import apply_loss

# A coefficient's fields. Those from INFORMATION on are sums over the rows that have it.
THETA, PRECISION, RIDGE, LASSO, ANCHOR, DRIFT, INFORMATION, CURVATURE, SQUARED_CURVATURE, VISITS, FIELDS = range(11)
_ROWS_AHEAD = 4


class AdaptiveLearner(NamedTuple):
    """One model on one lane. It holds the dense slots, then the other slots in the order that they occurred."""

    table: Floats  # (FIELDS, classes, places)
    totals: Floats  # over the rows: the loss before learning, the squared slope, and the curvature
    steps: Floats  # by dense slot
    scratch: Floats  # (5, classes, 2): for the model, then for the anchor
    growth: float  # 1 if information adds to the precision at once, else 0
    is_anchored: bool
    has_l1: bool
    fixed_curvature: float  # of a row; 0 for the loss's own
    unit_weight: float
    most_move: float  # of a row's predictor, in one step


@kernel
def renumber(slots: Ints, places: Ints, occurred: Ints, count: int) -> int:
    """Replaces each slot by its place, and lists the new ones in `occurred`. Returns how many places are now taken."""
    for n in range(len(slots)):
        slot = slots[n]
        if not places[slot]:
            places[slot], occurred[count] = count, slot
            count += 1
        slots[n] = places[slot]
    return count


@inlined
def _product(coefficients: Floats, x: Floats, dense_slots: int, places: Ints, values: Floats) -> float:
    total = 0.0
    for j in range(dense_slots):
        total += x[j] * coefficients[j]
    for n in range(len(places)):
        total += values[n] * coefficients[places[n]]
    return total


@inlined
def _thresholded(theta: float, by: float) -> float:
    return theta - min(max(theta, -by), by)


@inlined
def _step(m: AdaptiveLearner, c: int, x: Floats, places: Ints, values: Floats, slope: float, curvature: float) -> None:
    """Moves one class's coefficients as a Kalman filter would, if they were independent."""
    table, steps, dense_slots = m.table, m.steps, len(m.steps)
    theta, precision, information = table[THETA, c], table[PRECISION, c], table[INFORMATION, c]
    ridge, lasso, drift = table[RIDGE, c], table[LASSO, c], table[DRIFT, c]
    curvatures, squares, visits = table[CURVATURE, c], table[SQUARED_CURVATURE, c], table[VISITS, c]
    variance = 0.0  # of the row's predictor
    for j in range(dense_slots):
        steps[j] = 1 / (precision[j] + m.growth * information[j])
    for j in range(dense_slots):
        variance += steps[j] * x[j] * x[j]
    for n in range(len(places)):
        variance += values[n] ** 2 / (precision[places[n]] + m.growth * information[places[n]])
    surprise = 1 + curvature * variance
    # A long row, or a heavy one, must not throw its predictor past its own minimum, or far at all.
    damping = 1 / max(surprise, abs(slope) * variance / m.most_move)
    m.totals[1] += slope * slope / surprise
    m.totals[2] += curvature
    for j in range(dense_slots):
        theta[j] -= damping * steps[j] * (slope * x[j] + drift[j] + ridge[j] * theta[j])
    for j in range(dense_slots if m.has_l1 else 0):
        theta[j] = _thresholded(theta[j], damping * steps[j] * lasso[j])
    for j in range(dense_slots):
        own = curvature * x[j] * x[j]
        information[j] += own * (1 / surprise)
        curvatures[j] += own
        squares[j] += own * own
    for n in range(len(places)):
        place, own = places[n], curvature * values[n] ** 2
        step = 1 / (precision[place] + m.growth * information[place])
        pull = slope * values[n] + ridge[place] * theta[place] + (drift[place] if m.is_anchored else 0.0)
        theta[place] -= damping * step * pull
        if m.has_l1:
            theta[place] = _thresholded(theta[place], damping * step * lasso[place])
        information[place] += own / max(surprise - own * step, 1.0)  # doubt about the others blurs the row
        curvatures[place] += own
        squares[place] += own * own
        visits[place] += 1


@kernel
def learn_adaptively(m: AdaptiveLearner, order: Ints, buffer: Buffer, loss: int, setting: float) -> None:
    """The buffer's slots have been renumbered. With an anchor, a row's slope there is taken off its slope here."""
    dense, facts, starts, all_places, all_values, _ = buffer
    classes, dense_slots, points = m.table.shape[1], len(m.steps), 1 + m.is_anchored
    eta, slope, curvature, value, targets = m.scratch[0], m.scratch[1], m.scratch[2], m.scratch[3, 0], m.scratch[4, 0]
    for n in range(len(order)):
        row, ahead = order[n], order[min(n + _ROWS_AHEAD, len(order) - 1)]
        prefetch(dense[ahead], 0)
        x, fact = dense[row], facts[row]
        places, values = all_places[starts[row] : starts[row + 1]], all_values[starts[row] : starts[row + 1]]
        for point in range(points):
            targets[point] = fact[TARGET]
            for c in range(classes):
                coefficients = m.table[ANCHOR if point else THETA, c]
                eta[c, point] = fact[OFFSET] + _product(coefficients, x, dense_slots, places, values)
        apply_loss(loss, setting, 0.0, targets[:points], eta, value, slope, curvature)
        m.totals[0] += fact[WEIGHT] * value[0]
        weight = fact[WEIGHT] * m.unit_weight
        for c in range(classes):
            bend = m.fixed_curvature
            for point in range(0 if m.fixed_curvature else points):
                own = curvature[c, point]  # with several classes, it is the probability
                bend = max(bend, own * (1 - own) if classes > 1 else own)
            pull = slope[c, 0] - slope[c, 1] if m.is_anchored else slope[c, 0]
            _step(m, c, x, places, values, weight * pull, weight * bend)
