"""Counts and amounts, whose variance is a power of their mean, with a log link.

The deviances are written in log(mean / y), which keeps their digits when y is large.
"""

from typing import Any

import numpy as np

from gddist.core.arrays import Floats
from gddist.families.family import Family
from gddist.families.formula import Terms, formula
from gddist.families.kernels.elementary import exp, exp_and_expm1, log
from gddist.families.links import Log


class _PowerVariance(Family):
    link = Log()

    @property
    def power(self) -> float:
        return self.setting

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def mean_ratio(self, target: Floats, offset: Floats, weight: Floats) -> tuple[Any, Any]:
        if not len(offset):
            return weight @ target, weight.sum()
        return weight @ (target * np.exp((1 - self.power) * offset)), weight @ np.exp((2 - self.power) * offset)

    def mean_is_optimal(self, has_offset: bool) -> bool:
        return True

    def typical_curvature(self, mean_target: float, constant_cost: float) -> float:
        return float(mean_target ** (2 - self.power))


@formula
def poisson(y: float, eta: float, setting: float, width: float) -> Terms:
    log_ratio = eta - log(y if y > 0 else 1.0)
    ratio, excess = exp_and_expm1(log_ratio)
    if y > 0:
        return y * (excess - log_ratio), y * excess, y * ratio
    return ratio, ratio, ratio


class Poisson(_PowerVariance):
    name = "poisson"
    terms = poisson
    targets = "non-negative"
    dispersion = "one"
    power = 1.0


@formula
def gamma(y: float, eta: float, setting: float, width: float) -> Terms:
    log_ratio = log(y) - eta
    ratio, excess = exp_and_expm1(log_ratio)
    return excess - log_ratio, -excess, ratio


class Gamma(_PowerVariance):
    name = "gamma"
    terms = gamma
    targets = "positive"
    dispersion = "estimated"
    power = 2.0


@formula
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


class Tweedie(_PowerVariance):
    name = "tweedie"
    terms = tweedie
    setting_key = "power"
    targets = "non-negative"
    dispersion = "estimated"
