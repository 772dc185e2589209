"""A family is a loss with its link: all that the rest of gddist needs to know about a kind of target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.families.links import Identity, Link


@dataclass(frozen=True)
class Family:
    """A subclass needs only `name` and `terms`. The defaults are right, if slower, for any smooth convex loss."""

    setting: float = 0.0  # such as Tweedie's power

    name: ClassVar[str]
    terms: ClassVar[Callable[..., Any]]  # the formula: (target, predictor, setting, smoothing width) -> Terms
    link: ClassVar[Link] = Identity()
    setting_key: ClassVar[str | None] = None  # in the job's model section
    targets: ClassVar[Literal["any", "non-negative", "positive"]] = "any"
    most_labels: ClassVar[int] = 0  # 0: the target is a number
    dispersion: ClassVar[Literal["one", "estimated"] | None] = None  # None: no likelihood, so no classical errors
    has_constant_curvature: ClassVar[bool] = False
    is_kinked: ClassVar[bool] = False  # minimised through a smoothing width that shrinks
    is_curved: ClassVar[bool] = True  # has the curvature that standard errors need

    @property
    def has_labels(self) -> bool:
        return self.most_labels > 0

    @property
    def is_binary(self) -> bool:
        return self.most_labels == 2

    def invalid_targets(self, target: Floats) -> Mask:
        if self.targets == "any":
            return np.zeros(len(target), bool)
        return target <= 0 if self.targets == "positive" else target < 0

    def variance(self, mean: Floats) -> Floats:
        """Of a target with that mean, up to the dispersion."""
        return np.ones_like(mean)

    def mean_ratio(self, target: Floats, offset: Floats, weight: Floats) -> tuple[Any, Any]:
        """Two sums over rows, whose quotient is the constant model's mean, or a first guess at it."""
        if len(offset) and self.link.is_linear:
            target = target - offset
        return weight @ target, weight.sum()

    def mean_is_optimal(self, has_offset: bool) -> bool:
        """Whether `mean_ratio` gives the constant model exactly. Otherwise it is searched for."""
        return False

    def typical_curvature(self, mean_target: float, constant_cost: float) -> float:
        """At the constant model, roughly."""
        return self.typical_slope / (self.first_width(constant_cost) or 1.0)

    def sampling_error(self, coefficients: float, rows: float, cost: float) -> float:
        """About how far a fit to so many rows lies above the true model. A free dispersion is about twice the cost."""
        return coefficients / (2 * rows) * (1 if self.dispersion == "one" else 2 * cost)

    @property
    def typical_slope(self) -> float:
        """A kinked loss, divided by this, is about the size of a residual."""
        return 1.0

    @property
    def least_width(self) -> float:
        """The smoothing width at which the smoothed loss is the loss itself."""
        return 0.0

    def first_width(self, constant_cost: float) -> float:
        """The smoothing width to start from."""
        return max(constant_cost / self.typical_slope, self.least_width) if self.is_kinked else 0.0
