"""The cost that a quasi-Newton method minimises: the mean loss plus a penalty."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.optim.objective import Measured, Objective, Point
from gddist.optim.penalty import Penalty
from gddist.optim.state import record
from gddist.optim.tolerance import Tolerance


@record(
    "evaluation",
    {
        "theta": "theta",
        "width": "width",
        "cost": "cost",
        "smooth_cost": "smooth_cost",
        "gradient": "gradient",
        "loss": "loss",
        "validation_loss": "validation_loss",
        "rounding": "rounding",
        "wild_change": "wild_change",
        "whole_cost": "whole_cost",
    },
)
class Evaluation(NamedTuple):
    """The cost and its gradient at one point. The costs and the loss leave out any wild rows."""

    theta: Floats
    width: float
    cost: float
    smooth_cost: float  # with the loss smoothed over `width`
    gradient: Floats  # of the smoothed loss and the penalty's smooth part
    loss: float
    validation_loss: float
    rounding: float  # how far rounding may have moved the loss
    wild_change: float = 0.0  # as in SplitLoss
    whole_cost: float | None = None  # with the wild rows, if there are any

    @property
    def height(self) -> float:
        """The smoothed cost of all the rows, less a constant."""
        return self.smooth_cost + self.wild_change

    @property
    def point(self) -> Point:
        return self.theta, self.width

    @property
    def smoothing_error(self) -> float:
        return abs(self.smooth_cost - self.cost)


@dataclass(frozen=True)
class Cost:
    objective: Objective
    penalty: Penalty
    frozen: Mask  # coordinates that no step moves
    tolerance: Tolerance

    def evaluate(self, point: Point, measured: Measured) -> Evaluation:
        """Adds the penalty to what a pass measured."""
        theta, width = point
        penalty, split = self.penalty.value(theta), measured.split
        ordinary = split or measured
        return Evaluation(
            theta=theta,
            width=width,
            cost=ordinary.loss + penalty,
            smooth_cost=ordinary.smooth_loss + penalty,
            gradient=self.penalty.smooth_gradient(theta, measured.gradient),
            loss=ordinary.loss,
            validation_loss=measured.validation_loss,
            rounding=ordinary.rounding,
            wild_change=split.wild_change if split else 0.0,
            whole_cost=measured.loss + penalty if split else None,
        )

    def subgradient(self, now: Evaluation) -> Floats:
        """The shortest subgradient along the coordinates that may move."""
        return np.where(self.frozen, 0.0, self.penalty.shortest_subgradient(now.theta, now.gradient))

    def allowance(self, now: Evaluation) -> float:
        """How far above the best cost still counts as converged."""
        return self.tolerance.allowance(now.cost, now.rounding)
