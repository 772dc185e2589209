"""The curvature model: a quadratic model of the cost, the step that minimises it, and when to take a new Hessian."""

from typing import ClassVar

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.base_hessian import Structured, base_hessian
from gddist.optim.basis import better_basis
from gddist.optim.cost import Cost, Evaluation
from gddist.optim.cutting_planes import CuttingPlanes
from gddist.optim.hessians import Hessians
from gddist.optim.lbfgs import LbfgsMatrix, pairs_for_low_rank
from gddist.optim.objective import Hessian
from gddist.optim.proximal import proximal_newton_step
from gddist.optim.state import Stateful

SAFETY = 10  # the factor on a decrease expected by a Hessian that is sampled, or from an earlier point
_GOOD_CONTRACTION = 0.1  # of the expected decrease, per step; anything slower calls for a new Hessian
_PLAUSIBLE = 0.02  # of the cost: what the sample's own error can leave to gain
_NEAR = 1e-4  # of the cost: an expected decrease that shows the optimum to be near
_PATIENT_AGE, _EAGER_REFRESHES = 15, 5  # steps, and Hessians, with groups of categories
_IMPATIENT_AGE, _STILL_FAR = 6, 3e-6  # steps, and the expected decrease after them as a share of the cost
_ALMOST = 100  # allowances: a few more steps then cost less than a Hessian with groups
_CANCELLED = 100  # the numbers' own curvature along a step, over its expected decrease
_HIDDEN_FACTOR = 1e10
_KINKED_AGE = 5  # steps; rows keep passing in and out of the kink


class Curvature(Stateful):
    stored: ClassVar = {
        "matrix": "_matrix",
        "exact": "_exact",
        "stride": "_stride",
        "own_hessian": "_own_hessian",
        "age": "_age",
        "refreshes": "_refreshes",
        "unresolved": "unresolved",
    }
    stored_parts: ClassVar = {"cutting_planes": "cutting_planes"}

    def __init__(self, cost: Cost, hessians: Hessians | None) -> None:
        """Without `hessians` it is plain L-BFGS, scaled by the features' mean squares."""
        self._cost, self._hessians = cost, hessians
        self._matrix: LbfgsMatrix | None = None
        self.cutting_planes = CuttingPlanes(cost)
        self._exact, self._stride = False, 1.0  # as in Hessian
        self._own_hessian = False  # taken at a point of this descent, not shared by another
        self.unresolved = False  # as in Hessian
        self._age = 0  # steps since the Hessian was taken
        self._refreshes = 0  # Hessians taken at this smoothing width

    @property
    def complete(self) -> bool:
        return self._matrix is not None and self._matrix.base.complete

    @property
    def error_factor(self) -> float | None:
        """How many times the expected decrease the true one may be. None if the model can't bound that."""
        if not (self.complete and self._own_hessian):
            return None
        return 1 if self._exact and not self._age else self._safety

    @property
    def hidden_factor(self) -> float:
        """How many times flatter than the model a direction that it doesn't know of may be."""
        if not (self._matrix and (base := self._matrix.base).may_hide_flat_direction):
            return 1.0
        assert isinstance(base, Structured)
        # Such a direction moves levels outside the head, so it has at least their ridge's share of the curvature.
        ridge_share = np.delete(base.ridge / base.diagonal, base.hessian.head).min(initial=1)
        return SAFETY / max(float(ridge_share), SAFETY / _HIDDEN_FACTOR)

    @property
    def _safety(self) -> float:
        return max(SAFETY, self._stride)

    def newton_step(self, now: Evaluation) -> tuple[Floats, float]:
        """The step that minimises the model, and the decrease in cost that the model expects of it."""
        assert self._matrix
        penalty = self._cost.penalty
        if not penalty.is_smooth:
            return proximal_newton_step(self._matrix, now.theta, now.gradient, penalty)
        step = -self._matrix.solve(now.gradient)
        if not self.complete and penalty.curvature.any():
            # Only the penalty curves the cost along a shift of all of a column's levels, so no diagonal can tell.
            step = self._cost.objective.balanced(now.theta + step) - now.theta
        expected = max(-float(now.gradient @ step) / 2, 0.0)
        step, expected = self.cutting_planes.constrain(now, step, expected, self._matrix.solve)
        if self._cost.objective.is_number @ (self._matrix.base.diagonal * step**2) > _CANCELLED * expected:
            return step, expected  # the levels' long steps make up for a number's, so none may be shortened
        tempered = self._matrix.base.tempered(step, self._cost.objective.safe_move)
        return tempered if now.gradient @ tempered < 0 else step, expected

    @property
    def is_fresh(self) -> bool:
        return self._matrix is not None and not self._age

    def learn(self, step: Floats, gradient_change: Floats) -> None:
        assert self._matrix
        self._matrix.learn(step, gradient_change, self._cost.objective.most_pairs)
        self._age += 1

    def is_stale(self, now: Evaluation, expected: float, expected_before: float, backtracked: bool) -> bool:
        """Whether a new Hessian is worth its cost, judging by how the last step shrank the expected decrease."""
        objective, allowance = self._cost.objective, self._cost.allowance(now)
        if self.unresolved and self._age:  # the extreme rows may have saturated since
            return True
        if not self._hessians or not self._age or self._safety * expected <= allowance:
            return False
        if self._matrix and self._matrix.base.has_groups and not now.width:
            if (
                expected * self.hidden_factor <= _ALMOST * allowance
                and self._age < 2 * _PATIENT_AGE
                and not backtracked
            ):
                return False
            if not self._exact and self._misses_a_link(now, expected):
                return True
            far = expected_before > _NEAR * now.cost or self._age >= _PATIENT_AGE
            slow = backtracked or (far and expected > _GOOD_CONTRACTION * expected_before)
            return slow and not objective.constant_curvature and self._age >= 2 ** (self._refreshes - _EAGER_REFRESHES)
        if objective.constant_curvature and (self._exact or not self.complete):
            return False
        if not self.complete and now.width:
            return self._age >= _KINKED_AGE
        if not self.complete:  # it converges slowly even when fresh, so wait longer each time
            return self._age >= max(objective.hessian_cost, 2**self._refreshes)
        contraction = expected / max(expected_before, expected)
        slow = contraction > _GOOD_CONTRACTION
        if self._stride > 1:
            return backtracked or slow
        steps_worth = objective.hessian_cost / 2
        nearly_there = self._safety * expected * contraction ** max(steps_worth - 1, 0) <= allowance
        return (backtracked or (slow and not nearly_there)) and self._age >= steps_worth

    def _misses_a_link(self, now: Evaluation, expected: float) -> bool:
        """Whether the steps show that a link between categories, which was left out, matters after all."""
        return self._age >= (_IMPATIENT_AGE if expected > _STILL_FAR * now.cost else _PATIENT_AGE)

    def refresh(self, now: Evaluation, expected: float, search_failed: bool) -> None:
        """Takes a new Hessian. The first is the sample's, which needs no pass, if it expects a plausible decrease."""
        if self._hessians and not self._refreshes and (sampled := self._sample_hessian(now)):
            self._adopt(sampled, own=True)
            _, expected = self.newton_step(now)
            if expected <= _PLAUSIBLE * now.cost:
                self._refreshes = 1
                return
        earlier = self._matrix
        matrix = self._adopt(*self._new_hessian(now, expected, search_failed))
        if earlier and not self.complete and self._age and self._refreshes > 2:
            matrix.pairs = earlier.pairs[-self._age // 2 :]
        self._age = 0
        self._refreshes += 1

    def discard(self) -> None:
        """Drops the model, so that the next one inherits none of its pairs."""
        self._matrix = None

    def begin_width(self) -> None:
        self._refreshes = 0

    def _sample_hessian(self, now: Evaluation) -> Hessian | None:
        """None if it is too ill-conditioned to use as it is."""
        cost, objective = self._cost, self._cost.objective
        if (sampled := objective.sample_hessian(now.point)) is None:
            return None
        weak = better_basis(sampled, objective.is_number, objective.classes, cost.penalty.curvature, cost.frozen)
        return None if weak else sampled

    def _new_hessian(self, now: Evaluation, expected: float, search_failed: bool) -> tuple[Hessian, bool]:
        objective = self._cost.objective
        if not self._hessians:
            return Hessian(np.empty(0, np.intp), np.empty((0, 0)), objective.mean_squares, exact=False), False
        near = expected < _NEAR * now.cost
        # If a sampled Hessian still fails near the optimum, the sample misses something.
        exact = search_failed or (near and self._refreshes >= 3) or (objective.constant_curvature and self._age > 0)
        exact = exact or (self._misses_a_link(now, expected) and not self.complete)
        return self._hessians.at(now.point, exact, own=near, cost=self._cost)

    def _adopt(self, hessian: Hessian, own: bool) -> LbfgsMatrix:
        frozen = self._cost.frozen
        base = base_hessian(hessian, self._cost.penalty.curvature, frozen, self._cost.objective.ordinary_shares)
        low_rank_pairs = []
        if hessian.low_rank is not None:
            low_rank_pairs = pairs_for_low_rank(base.diagonal, np.where(frozen, 0.0, hessian.low_rank))
        self._matrix = LbfgsMatrix(base, low_rank_pairs)
        self._exact, self._stride, self._own_hessian = hessian.exact, hessian.stride, own
        self.unresolved = hessian.unresolved
        return self._matrix
