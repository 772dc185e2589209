"""Least squares."""

from gddist.families.family import Family
from gddist.families.formula import Terms, formula


@formula
def squared(y: float, eta: float, setting: float, width: float) -> Terms:
    error = eta - y
    return 0.5 * error * error, error, 1.0


class Squared(Family):
    name = "squared"
    terms = squared
    dispersion = "estimated"
    has_constant_curvature = True

    def mean_is_optimal(self, has_offset: bool) -> bool:
        return True
