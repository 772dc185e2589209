"""Cutting planes for rows with extreme features, which a Hessian can't see while their loss is flat.

On the scale of the other rows, such a row's loss is a hinge: nothing on one side of a plane through θ = 0, and very
steep on the other. A step that crosses the plane reveals it, and later steps minimise the quadratic model plus it.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.cost import Cost, Evaluation
from gddist.optim.method import norm
from gddist.optim.state import Stateful

_EXTREME = 10  # times the change in gradient that the ordinary rows could make
_FAR, _NEAR = 64.0, 0.01  # from a plane, in θ: where its row is surely flat, and where a Hessian sees it
_APPROACH = 0.25  # the share of that distance that a step leaves
_RESOLUTION = 1e-13  # of θ
_MOST_PLANES, _SWEEPS = 40, 200


class CuttingPlanes(Stateful):
    stored: ClassVar = {"normals": "_normals"}

    def __init__(self, cost: Cost) -> None:
        self._cost = cost
        self._normals: list[Floats] = []  # each is as long as its hinge is steep

    def learn(self, now: Evaluation, rejected: Evaluation) -> bool:
        """Adds the plane that the step to `rejected` crossed, and returns whether there was one."""
        objective, change = self._cost.objective, now.gradient - rejected.gradient
        shares = objective.ordinary_shares
        extreme = (shares < 1) & (np.abs(change) > _EXTREME * shares) & np.isfinite(change)
        if not (extreme.any() and self._cost.penalty.is_smooth) or len(self._normals) >= _MOST_PLANES:
            return False
        # Between classes a row's slopes cancel exactly. Rounding takes out what the ordinary rows add.
        table = np.where(extreme, change, 0.0).reshape(-1, objective.classes)
        units = np.abs(table).min(axis=1, where=table != 0, initial=np.abs(table).max(), keepdims=True)
        normal = np.where(self._cost.frozen, 0.0, (np.round(table / units, 3) * units).ravel())
        distance = normal @ now.theta
        if not (distance > _NEAR * norm(normal) and normal @ rejected.theta < _APPROACH**2 * distance):
            return False
        self._normals.append(normal)
        return True

    def constrain(
        self, now: Evaluation, step: Floats, expected: float, solve: Callable[[Floats], Floats]
    ) -> tuple[Floats, float]:
        """Turns a Newton step and its expected decrease into those of the model with the hinges."""
        self._normals = [normal for normal in self._normals if normal @ now.theta > _NEAR * norm(normal)]
        if not self._normals:
            return step, expected
        steepness = np.linalg.norm(self._normals, axis=1)
        normals = np.array(self._normals) / steepness[:, None]
        distances, moves = normals @ now.theta, np.array([solve(normal) for normal in normals])
        resolution = _RESOLUTION * np.abs(normals) @ (np.abs(now.theta) + np.abs(step))
        margins = np.maximum(np.minimum(_APPROACH * distances, _FAR), resolution)
        coupling, shortfalls = moves @ normals.T, margins - distances - normals @ step
        multipliers = np.zeros(len(normals))
        for _ in range(_SWEEPS):  # coordinate ascent on the dual
            for n, most in enumerate(steepness):
                free = multipliers[n] + (shortfalls[n] - coupling[n] @ multipliers) / coupling[n, n]
                multipliers[n] = min(max(free, 0.0), most)
        step = step + multipliers @ moves
        # The dual's value without the margins, which bounds the decrease.
        return step, max(float((multipliers @ normals - now.gradient) @ step / 2 + multipliers @ distances), 0.0)
