"""Classification: the log loss, for two labels and for many."""

from gddist.core import limits
from gddist.core.arrays import Floats
from gddist.families.family import Family
from gddist.families.formula import Terms, formula
from gddist.families.kernels.elementary import exp, log, log1p_of_fraction
from gddist.families.links import Logit, Softmax

Shape = tuple[int, int, int]  # rows, classes, and the distance between one class's rows and the next's


class _LogLoss(Family):
    dispersion = "one"

    def mean_is_optimal(self, has_offset: bool) -> bool:
        return not has_offset

    def typical_curvature(self, mean_target: float, constant_cost: float) -> float:
        return 0.25


@formula
def logistic(y: float, eta: float, setting: float, width: float) -> Terms:
    odds = exp(-abs(eta))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    surprise = (1 - y) if eta > 0 else -y
    return surprise * eta + log1p_of_fraction(odds), surprise + (-rarer if eta > 0 else rarer), rarer * likelier


class Logistic(_LogLoss):
    name = "logistic"
    terms = logistic
    link = Logit()
    most_labels = 2

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)


@formula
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


class Multinomial(_LogLoss):
    name = "multinomial"
    terms = multinomial
    link = Softmax()
    most_labels = limits.CLASSES
