"""A link maps the mean that a model predicts to its linear predictor η, and back."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gddist.core.arrays import Floats

_LARGEST_EXPONENT = 700.0


class Link(ABC):
    """Arrays are (classes, rows). There is one class, but for the softmax."""

    is_linear: ClassVar[bool] = False  # otherwise the exp of a coefficient is a ratio
    has_classes: ClassVar[bool] = False  # a predictor for each label
    takes_exposure: ClassVar[bool] = False
    safe_move: ClassVar[float] = 1.0  # of the predictor: over this much, a row's curvature changes little

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def predictor(self, mean: Floats) -> Floats: ...

    def unbounded_direction(self, outcomes: Floats) -> Floats:
        """±1 if rows that all have this outcome are fitted ever better as η goes to ±infinity, else 0."""
        return np.zeros(len(outcomes))


class Identity(Link):
    is_linear = True
    safe_move = math.inf

    def mean(self, eta: Floats) -> Floats:
        return eta

    def predictor(self, mean: Floats) -> Floats:
        return mean


class Log(Link):
    takes_exposure = True

    def mean(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, _LARGEST_EXPONENT))

    def predictor(self, mean: Floats) -> Floats:
        return np.log(mean)

    def unbounded_direction(self, outcomes: Floats) -> Floats:
        return np.where(outcomes == 0, -1.0, 0.0)


class Logit(Link):
    def mean(self, eta: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(np.minimum(-eta, _LARGEST_EXPONENT))))

    def predictor(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

    def unbounded_direction(self, outcomes: Floats) -> Floats:
        return np.select([outcomes == 0, outcomes == 1], [-1.0, 1.0])


class Softmax(Link):
    has_classes = True

    def mean(self, eta: Floats) -> Floats:
        odds = np.exp(eta - eta.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))

    def predictor(self, mean: Floats) -> Floats:
        logs = np.log(mean)
        return np.asarray(logs - logs.mean())

    def unbounded_direction(self, outcomes: Floats) -> Floats:
        """Of that outcome's own predictor."""
        return np.where(np.isnan(outcomes), 0.0, 1.0)
