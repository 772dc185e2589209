"""Each loss, once: (target, predictor, the loss's setting, smoothing width) -> (value, slope, curvature)."""

import math

from gddist.arrays import Floats
from gddist.jit import scalar
from gddist.model.kernels.elementary import exp, exp_and_expm1, log, log1p_of_fraction

Terms = tuple[float, float, float]
Shape = tuple[int, int, int]  # rows, classes, and the distance between one class's rows and the next's

_LINEAR_PART_CURVATURE = 1e-3


@scalar
def squared(y: float, eta: float, setting: float, width: float) -> Terms:
    error = eta - y
    return 0.5 * error * error, error, 1.0


@scalar
def logistic(y: float, eta: float, setting: float, width: float) -> Terms:
    odds = exp(-abs(eta))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    surprise = (1 - y) if eta > 0 else -y
    return surprise * eta + log1p_of_fraction(odds), surprise + (-rarer if eta > 0 else rarer), rarer * likelier


# The log-link deviances are written in log(mean / y), which keeps their digits when y is large.


@scalar
def poisson(y: float, eta: float, setting: float, width: float) -> Terms:
    log_ratio = eta - log(y if y > 0 else 1.0)
    ratio, excess = exp_and_expm1(log_ratio)
    if y > 0:
        return y * (excess - log_ratio), y * excess, y * ratio
    return ratio, ratio, ratio


@scalar
def gamma(y: float, eta: float, setting: float, width: float) -> Terms:
    log_ratio = log(y) - eta
    ratio, excess = exp_and_expm1(log_ratio)
    return excess - log_ratio, -excess, ratio


@scalar
def tweedie(y: float, eta: float, power: float, width: float) -> Terms:
    log_y = log(y if y > 0 else 1.0)
    up, down = 2 - power, 1 - power
    size = exp(up * log_y)
    rising, rising_excess = exp_and_expm1(up * (eta - log_y))
    falling, falling_excess = exp_and_expm1(down * (eta - log_y))
    if y > 0:
        value = rising_excess * (1 / up) - falling_excess * (1 / down)
        return size * value, size * (rising_excess - falling_excess), size * (up * rising - down * falling)
    return rising * (1 / up), rising, up * rising


@scalar
def huber(y: float, eta: float, delta: float, width: float) -> Terms:
    """A width above delta widens the quadratic part and keeps the outer slopes."""
    error, knee = eta - y, max(delta, width)
    if abs(error) <= knee:
        return 0.5 * error * error * (delta / knee), error * (delta / knee), delta / knee
    # The true curvature is 0 here. A trace of it keeps Newton's step finite when few rows lie inside the knee.
    trace = _LINEAR_PART_CURVATURE * delta / abs(error) if width > 0 else 0.0
    return delta * (abs(error) - 0.5 * knee), math.copysign(delta, error), trace


@scalar
def absolute(y: float, eta: float, setting: float, width: float) -> Terms:
    """Smoothed to a hyperbola. How far that lies above |error| bounds the duality gap at its minimum."""
    error = eta - y
    value = math.sqrt(error * error + width * width)
    inverse = 1 / value if value > 0 else 0.0
    return value, error * inverse, (width * inverse) ** 2 * inverse


@scalar
def quantile(y: float, eta: float, level: float, width: float) -> Terms:
    value, slope, curvature = absolute(y, eta, level, width)
    return 0.5 * value + (0.5 - level) * (eta - y), 0.5 * slope + (0.5 - level), 0.5 * curvature


@scalar
def multinomial(y: Floats, eta: Floats, value: Floats, slope: Floats, probability: Floats, shape: Shape) -> None:
    """The vector form, over many rows. In place of a curvature it gives the probabilities, which determine it."""
    rows, classes, stride = shape
    last = (classes - 1) * stride  # this class's slopes are written last, so until then they hold each row's total
    for i in range(rows):
        value[i], slope[last + i] = eta[i], 0.0
    for c in range(1, classes):
        for i in range(rows):
            value[i] = max(value[i], eta[c * stride + i])
    for c in range(classes):
        for i in range(rows):
            probability[c * stride + i] = odds = exp(eta[c * stride + i] - value[i])
            slope[last + i] += odds
    for i in range(rows):
        value[i] -= eta[int(y[i]) * stride + i]
    for i in range(rows):
        value[i] += log(slope[last + i])
        slope[last + i] = 1 / slope[last + i]
    for c in range(classes):
        for i in range(rows):
            probability[c * stride + i] *= slope[last + i]
        for i in range(rows):
            slope[c * stride + i] = probability[c * stride + i] - (1.0 if y[i] == c else 0.0)
