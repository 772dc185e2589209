"""The table of losses. Their formulas are in kernels/formulas.py, under the same names."""

from dataclasses import dataclass
from typing import Literal

Link = Literal["identity", "log", "logit", "softmax"]


@dataclass(frozen=True)
class Family:
    link: Link
    setting: str | None = None  # its own key in the job's model section
    targets: Literal["any", "non-negative", "positive", "labels"] = "any"
    kinked: bool = False  # minimised through a smoothing width that shrinks
    variance_power: float | None = None  # the variance is the mean to this power
    dispersion: Literal["one", "estimated"] | None = None  # None: no likelihood, so no classical standard errors
    curved: bool = True  # has the curvature that standard errors need


FAMILIES = {
    "squared": Family("identity", variance_power=0, dispersion="estimated"),
    "logistic": Family("logit", targets="labels", dispersion="one"),
    "multinomial": Family("softmax", targets="labels", dispersion="one"),
    "poisson": Family("log", targets="non-negative", variance_power=1, dispersion="one"),
    "gamma": Family("log", targets="positive", variance_power=2, dispersion="estimated"),
    "tweedie": Family("log", "power", targets="non-negative", dispersion="estimated"),
    "huber": Family("identity", "delta", kinked=True),
    "absolute": Family("identity", kinked=True, curved=False),
    "quantile": Family("identity", "quantile", kinked=True, curved=False),
}


@dataclass(frozen=True)
class Loss:
    name: str
    setting: float = 0.0

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    @property
    def variance_power(self) -> float | None:
        return self.setting if self.family.setting == "power" else self.family.variance_power

    @property
    def constant_curvature(self) -> bool:
        return self.variance_power == 0

    @property
    def typical_slope(self) -> float:
        """A kinked loss, divided by this, is about the size of a residual."""
        slopes = {"delta": self.setting, "quantile": 2 * self.setting * (1 - self.setting)}
        return slopes.get(self.family.setting or "", 1.0)

    def typical_curvature(self, mean_target: float, constant_cost: float) -> float:
        """At the constant model, roughly."""
        if self.family.kinked:
            return self.typical_slope / (self.first_width(constant_cost) or 1.0)
        power = self.variance_power
        return 0.25 if power is None else 1.0 if power == 0 else float(mean_target ** (2 - power))

    def sampling_error(self, coefficients: int, rows: float, cost: float) -> float:
        """About how far a fit to so many rows lies above the true model. A free dispersion is about twice the cost."""
        return coefficients / (2 * rows) * (1 if self.family.dispersion == "one" else 2 * cost)

    def first_width(self, constant_cost: float) -> float:
        return max(constant_cost / self.typical_slope, self.least_width) * self.family.kinked

    @property
    def least_width(self) -> float:
        """The smoothing width at which the smoothed loss is the loss itself."""
        return self.setting if self.family.setting == "delta" else 0.0
