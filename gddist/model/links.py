"""Between the linear predictor and the mean that it predicts."""

import numpy as np

from gddist.arrays import Floats
from gddist.model.losses import Loss

_LARGEST_EXPONENT = 700.0


def mean_of(loss: Loss, eta: Floats) -> Floats:
    """`eta` and the result are (classes, rows)."""
    link = loss.family.link
    if link == "identity":
        return eta
    if link == "softmax":
        odds = np.exp(eta - eta.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))
    if link == "logit":
        return np.asarray(1 / (1 + np.exp(np.minimum(-eta, _LARGEST_EXPONENT))))
    return np.exp(np.minimum(eta, _LARGEST_EXPONENT))


def predictor_of(loss: Loss, mean: Floats) -> Floats:
    link = loss.family.link
    if link == "identity":
        return mean
    logs = np.log(mean)
    return logs - (np.log1p(-mean) if link == "logit" else logs.mean() if link == "softmax" else 0.0)
