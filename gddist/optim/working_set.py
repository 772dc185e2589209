"""Proximal Newton on a working set: the few features that l1 leaves nonzero, and those that are close to joining them.

Its curvature model is one Gram matrix, which neighbours on a path share and correct by BFGS updates. The gradient is
still taken on all features, so every step checks the optimality conditions of those outside the set.
"""

from typing import ClassVar, Protocol

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Ints, Mask
from gddist.optim.basis import better_basis
from gddist.optim.cost import Cost, Evaluation
from gddist.optim.curvature import SAFETY, Curvature
from gddist.optim.hessians import Hessians
from gddist.optim.objective import Hessian, Measured, Objective
from gddist.optim.penalty import Penalty
from gddist.optim.proximal import active_set, dense_model, minimise_model
from gddist.optim.quasi_newton import QuasiNewton
from gddist.optim.state import Stateful
from gddist.optim.tolerance import Tolerance

_PATH_GROWTH, _OWN_GROWTH = 1.5, 1.1
_LEAST_COORDINATES = 64
_SLOW = 0.25  # of the expected decrease, per step
_BELIEVED = 100  # times more or less curvature than the matrix has; beyond that, a step shows rounding
_COORDINATES_PER_UPDATE = 40  # a new matrix takes about as long as one step for each so many
_LEAST_CURVATURE = 1e-18  # of the largest


class GramObjective(Objective, Protocol):
    def gram(self, theta: Floats, features: Ints, exact: bool) -> tuple[Floats, bool]:
        """Takes a pass. The Hessian on the features' coordinates, and whether it is from all rows."""


class Gram(Stateful):
    """The loss's Hessian on a working set, at an earlier point."""

    stored: ClassVar = {"coordinates": "coordinates", "matrix": "matrix", "exact": "exact", "age": "age"}

    def __init__(self, objective: GramObjective, growth: float = _PATH_GROWTH) -> None:
        """The working set is `growth` times the active set, and grows by as much whenever that leaves it."""
        self._objective, self._growth = objective, growth
        self.coordinates: Ints = np.empty(0, np.intp)
        self.matrix: Floats = np.empty((0, 0))
        self.exact = False  # from all rows
        self.age = 0  # steps since it was taken

    @property
    def is_true(self) -> bool:
        """Whether it is the Hessian at every point."""
        return self.exact and self._objective.constant_curvature

    def clear(self) -> None:
        self.coordinates, self.matrix = np.empty(0, np.intp), np.empty((0, 0))

    def covers(self, wanted: Mask) -> bool:
        return bool(wanted[self.coordinates].sum() == wanted.sum())

    def take(self, now: Evaluation, l1: Floats, exact: bool) -> bool:
        """Takes it anew, with room for the active set to grow. Returns False if that set is too large."""
        classes, active = self._objective.classes, active_set(now.theta, now.gradient, l1)
        pressure = np.divide(np.abs(now.gradient), l1, out=np.full(len(l1), np.inf), where=~active)
        pressure = pressure.reshape(-1, classes).max(axis=1)
        wanted = max(int(self._growth * np.isinf(pressure).sum()), _LEAST_COORDINATES // classes, 1)
        room = limits.DENSE_HESSIAN // classes
        if min(wanted, len(pressure)) > room:
            return False
        count = max(wanted, int(len(self.coordinates) / classes * (1 if self.covers(active) else self._growth)))
        if len(pressure) <= min(room, count * self._growth**0.5):  # the rest would soon follow
            count = len(pressure)
        features = np.sort(np.argsort(-pressure, kind="stable")[: min(count, room)])
        self.matrix, self.exact = self._objective.gram(now.theta, features, exact)
        diagonal = self.matrix.diagonal()
        self.coordinates, self.age = (features[:, None] * classes + np.arange(classes)).ravel(), 0
        least = (_LEAST_CURVATURE * diagonal.max() or 1.0) * self._objective.ordinary_shares[self.coordinates] ** 2
        np.fill_diagonal(self.matrix, np.maximum(diagonal, least))
        return True

    def learn(self, step: Floats, gradient_change: Floats) -> None:
        """The BFGS update."""
        if self.is_true or not self.covers(step != 0):
            return
        self.age += 1
        step, change = step[self.coordinates], gradient_change[self.coordinates]
        predicted = self.matrix @ step
        found, expected = float(step @ change), float(step @ predicted)
        if 0 < expected / _BELIEVED < found < expected * _BELIEVED:
            factors = np.array([change / np.sqrt(found), predicted / np.sqrt(expected)])
            self.matrix += (factors.T * [1, -1]) @ factors


class WorkingSetCurvature(Curvature):
    """It goes on as the usual curvature model if the active set is too large, or too ill-conditioned, for a Gram."""

    stored: ClassVar = {**Curvature.stored, "outgrown": "_outgrown"}

    def __init__(self, cost: Cost, hessians: Hessians, gram: Gram, shared: bool) -> None:
        super().__init__(cost, hessians)
        self._gram, self._shared, self._outgrown = gram, shared, False

    @property
    def complete(self) -> bool:
        return super().complete if self._outgrown else True

    @property
    def error_factor(self) -> float | None:
        if self._outgrown:
            return super().error_factor
        return 1 if self._gram.is_true and not self._shared else SAFETY

    def newton_step(self, now: Evaluation) -> tuple[Floats, float]:
        gram, penalty = self._gram, self._cost.penalty
        if not (self._outgrown or gram.covers(active_set(now.theta, now.gradient, penalty.l1))):
            self._take(now, exact=gram.exact and self._refreshes > 0)
        if self._outgrown:
            return super().newton_step(now)
        kept, step = gram.coordinates, np.zeros(len(now.theta))
        if not len(kept):
            return step, 0.0
        ridge = penalty.curvature[kept]
        matrix = gram.matrix + np.diag(ridge) if ridge.any() else gram.matrix
        step[kept], expected = minimise_model(
            dense_model(matrix), now.theta[kept], now.gradient[kept], penalty.l1[kept], rough=self._shared
        )
        return step, expected

    def learn(self, step: Floats, gradient_change: Floats) -> None:
        if self._outgrown:
            return super().learn(step, gradient_change)
        self._age += 1
        return self._gram.learn(step, gradient_change - self._cost.penalty.curvature * step)

    def is_stale(self, now: Evaluation, expected: float, expected_before: float, backtracked: bool) -> bool:
        if self._outgrown:
            return super().is_stale(now, expected, expected_before, backtracked)
        if not self._age or SAFETY * expected <= self._cost.allowance(now):
            return False
        paid_for = self._gram.age > len(self._gram.coordinates) / _COORDINATES_PER_UPDATE
        return paid_for and (backtracked or expected > _SLOW * expected_before)

    def refresh(self, now: Evaluation, expected: float, search_failed: bool) -> None:
        if self._outgrown:
            super().refresh(now, expected, search_failed)
        elif self._age or search_failed:  # at the start, the neighbours' matrix serves
            self._refreshes += 1
            # If a sampled matrix keeps failing, the sample misses something.
            self._take(now, exact=search_failed or self._refreshes > 2)

    def _take(self, now: Evaluation, exact: bool) -> None:
        if not self._gram.take(now, self._cost.penalty.l1, exact) or self._needs_basis(now):
            self._gram.clear()  # so that no neighbour relies on it
            self._outgrown, self._refreshes = True, 0
            super().refresh(now, np.inf, search_failed=False)

    def _needs_basis(self, now: Evaluation) -> bool:
        cost, gram, objective = self._cost, self._gram, self._cost.objective
        assert self._hessians
        if not self._hessians.l1_needs_basis or len(now.theta) > limits.DENSE_HESSIAN:
            return False
        on_set = Hessian(gram.coordinates, gram.matrix, gram.matrix.diagonal(), gram.exact)
        if not better_basis(on_set, objective.is_number, objective.classes, cost.penalty.curvature, cost.frozen):
            return False
        return self._hessians.at(now.point, cost=cost)[0].basis is not None


class WorkingSetNewton(QuasiNewton):
    """For a smooth loss and an l1 penalty. Its start is not an iteration."""

    def __init__(
        self, objective: GramObjective, penalty: Penalty, tolerance: Tolerance, start: Floats, hessians: Hessians,
        shared: Gram | None,
    ) -> None:  # fmt: skip
        """Without a `shared` matrix it takes its own, and only then is its gap sound enough for a verdict."""
        super().__init__(objective, penalty, tolerance, np.zeros(len(start), bool), start, 0.0, hessians)
        self._gram, self._restarted = shared or Gram(objective, _OWN_GROWTH), True
        self._curvature = WorkingSetCurvature(self._cost, hessians, self._gram, shared is not None)
        if not shared:
            self.stored_parts = {**self.stored_parts, "gram": "_gram"}  # type: ignore[misc]

    @property
    def latest(self) -> tuple[Floats, Measured] | None:
        """The current point and its measurement, which holds under any penalty."""
        if not (now := self._now):
            return None
        gradient = now.gradient - self._cost.penalty.curvature * now.theta
        return now.theta, Measured(now.loss, now.loss, gradient, now.validation_loss, now.rounding)
