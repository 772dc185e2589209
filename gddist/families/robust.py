"""Losses that grow linearly with a large residual. Their kinks are smoothed over a width that shrinks."""

import math

from gddist.families.family import Family
from gddist.families.formula import Terms, formula

_LINEAR_PART_CURVATURE = 1e-3


@formula
def huber(y: float, eta: float, delta: float, width: float) -> Terms:
    """A width above delta widens the quadratic part and keeps the outer slopes."""
    error, knee = eta - y, max(delta, width)
    if abs(error) <= knee:
        return 0.5 * error * error * (delta / knee), error * (delta / knee), delta / knee
    # The true curvature is 0 here. A trace of it keeps Newton's step finite when few rows lie inside the knee.
    trace = _LINEAR_PART_CURVATURE * delta / abs(error) if width > 0 else 0.0
    return delta * (abs(error) - 0.5 * knee), math.copysign(delta, error), trace


class Huber(Family):
    name = "huber"
    terms = huber
    setting_key = "delta"
    is_kinked = True

    @property
    def typical_slope(self) -> float:
        return self.setting

    @property
    def least_width(self) -> float:
        return self.setting


@formula
def absolute(y: float, eta: float, setting: float, width: float) -> Terms:
    """Smoothed to a hyperbola. How far that lies above |error| bounds the duality gap at its minimum."""
    error = eta - y
    value = math.sqrt(error * error + width * width)
    inverse = 1 / value if value > 0 else 0.0
    return value, error * inverse, (width * inverse) ** 2 * inverse


class Absolute(Family):
    name = "absolute"
    terms = absolute
    is_kinked = True
    is_curved = False


@formula
def quantile(y: float, eta: float, level: float, width: float) -> Terms:
    value, slope, curvature = absolute(y, eta, level, width)
    return 0.5 * value + (0.5 - level) * (eta - y), 0.5 * slope + (0.5 - level), 0.5 * curvature


class Quantile(Family):
    name = "quantile"
    terms = quantile
    setting_key = "quantile"
    is_kinked = True
    is_curved = False

    @property
    def typical_slope(self) -> float:
        return 2 * self.setting * (1 - self.setting)
