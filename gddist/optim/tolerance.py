"""When a cost is near enough to the best one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tolerance:
    """Turns a distance above the best cost into the relative gap."""

    relative: float
    constant_cost: float

    def divisor(self, cost: float) -> float:
        return max(cost, 1e-12 * self.constant_cost, 1e-300)

    def allowance(self, cost: float, rounding: float) -> float:
        """How far above the best cost still counts as converged."""
        return max(self.relative * self.divisor(cost), rounding)

    def gap(self, distance: float, cost: float) -> float:
        return min(max(0.0, distance / self.divisor(cost)), 1.0)
