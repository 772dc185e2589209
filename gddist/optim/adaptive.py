"""Adaptive SGD, as the driver sees it. A coefficient's step is the inverse of its precision.

In the first pass the precision is the ridge plus the curvature seen so far, as in a Kalman filter, so a rare level
takes its whole step at once. Later passes are anchored on the exact gradient from the check before them (SVRG), so
their noise fades. Either way, common features get a gain on their steps, which falls to 1 over the pass.

Curvatures, precisions and penalties are sums over the rows here, not means. The steps are in extended coordinates,
which have the reference levels, and iterates in the model's.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gddist.core.arrays import Floats, Ints
from gddist.optim.method import Control, Iterate, norm
from gddist.optim.objective import Hessian, Measured, Point
from gddist.optim.penalty import ElasticNet
from gddist.optim.reference_levels import ReferenceLevels
from gddist.optim.shrinkage import Quadratic
from gddist.optim.state import Stateful

_WELL_KNOWN = 30  # units of curvature, and rows: from here on a coefficient's first steps get a gain
_MOST_ROUND_MOVE = 4  # Newton steps that a lane may take in a round, unchecked by the other lanes' rows
_LEAST_PRECISION = 0.1  # units of curvature
_RATE_FALL, _RATE_RISE, _LEAST_RATE = 3, 1.5, 1e-4
_NOISE_MEMORY = 0.7  # from round to round, since the early residuals are too large


class AdaptiveRound(NamedTuple):
    """A request that the workers take one round of steps. The arrays are by coordinate, and None stands for zeros."""

    number: int
    theta: Floats
    precision: Floats
    ridge: Floats | None  # this, the lasso and the drift are one row's share, among the rows that have the feature
    lasso: Floats | None
    anchor: Floats | None
    drift: Floats | None  # the loss's gradient at the anchor
    precision_grows: bool
    fixed_curvature: float  # of a row; 0 for the loss's own


class LaneUpdate(NamedTuple):
    """What one lane learned in a round."""

    lane: int
    totals: Floats  # over its rows: the weight, the loss before learning, the squared slope, and the curvature
    coordinates: Ints
    sums: Floats  # of each: its change, the evidence for that, its information, curvature, and squared curvature


@dataclass(frozen=True)
class Scales:
    """What the steps need to know of the rows."""

    rows: int
    rows_with: Floats  # each coordinate's feature
    entries: float  # in a row
    alike_entries: Floats  # by coordinate: those of its own kind, dense or sparse
    lanes: int
    rounds_per_pass: int
    unit_curvature: float  # that pins a coefficient down roughly
    safe_move: float
    fixed_curvature: Callable[[float], float]  # of a row, given the mean loss; 0 for the loss's own
    balanced: Callable[[Floats], Floats]  # as in Objective
    references: ReferenceLevels


class AdaptiveDescent(Stateful):
    control: Control = "step back"
    stored: ClassVar = {
        "rate": "rate",
        "stalled": "stalled",
        "theta": "_theta",
        "rounds": "_rounds",
        "is_checked": "_is_checked",
        "is_warm": "_is_warm",
        "unchecked": "_unchecked",
        "anchor": "_anchor",
        "anchor_gradient": "_anchor_gradient",
        "loss": "_loss",
        "sums": "_sums",
        "last_sums": "_last_sums",
        "noise_sums": "_noise_sums",
    }

    def __init__(
        self, penalty: ElasticNet, scales: Scales, start: Floats, guess: Floats | None,
        estimate: Callable[[Quadratic], ElasticNet] | None = None,
    ) -> None:  # fmt: skip
        """The first round starts from the `guess`, if any. `estimate` revises the penalty during the first pass."""
        self._scales, self._references, self._guess, self._estimate = scales, scales.references, guess, estimate
        self._use(penalty)
        start = self._references.padded(start)
        self._per_row = scales.rows / np.maximum(scales.rows_with, 1)  # from a mean to one row's share
        self.rate = 1.0  # a factor on every step after the first pass
        self._theta, self._rounds, self._is_checked, self._is_warm = start, 0, False, guess is None
        self._unchecked: Iterate | None = None
        self._anchor: Iterate | None = None  # the best model that has been checked
        self._anchor_gradient = np.zeros(len(start))
        self._loss = math.nan
        self._sums = np.zeros((3, len(start)))  # in this pass: the information, curvature and squared curvature
        self._last_sums = np.zeros((3, 0))
        self._noise_sums = np.zeros(2)
        self._asked: AdaptiveRound | None = None
        self.stalled = False

    def _use(self, penalty: ElasticNet) -> None:
        self._model_penalty = penalty
        self._penalty = ElasticNet(self._references.padded(penalty.l1), self._references.padded(penalty.l2))

    def restore(self, state: dict[str, Any]) -> None:
        if "restart_at" in state:  # from an earlier release
            self._theta, self._is_warm = self._references.padded(state["restart_at"]), True
        else:
            super().restore(state)

    @property
    def _in_first_pass(self) -> bool:
        return self._rounds < self._scales.rounds_per_pass

    def propose(self) -> Sequence[Point | AdaptiveRound]:
        scales, penalty = self._scales, self._penalty
        turn = self._rounds % scales.rounds_per_pass
        if not turn and not self._is_checked:
            return [(self._references.folded(self._theta), 0.0)]
        assert self._anchor
        remaining = 1 - (turn + 0.5) / scales.rounds_per_pass
        is_anchored = self._is_warm or not self._in_first_pass
        precision, gain = self._first_precision(remaining) if self._in_first_pass else self._precision(remaining)
        # With no anchor the ridge is the prior, and steps need to renew only what the gain forgets of it.
        ridge = penalty.l2 * self._per_row * (1 if is_anchored else 1 - 1 / gain)
        self._asked = AdaptiveRound(
            number=self._rounds,
            theta=self._theta,
            precision=np.maximum(precision / (gain * self.rate), ridge),
            ridge=ridge if penalty.has_l2 else None,
            lasso=penalty.l1 * self._per_row if penalty.has_l1 else None,
            anchor=self._references.padded(self._anchor.theta) if is_anchored else None,
            drift=self._anchor_gradient * self._per_row if is_anchored else None,
            precision_grows=self._in_first_pass,
            fixed_curvature=scales.fixed_curvature(self._loss),
        )
        return [self._asked]

    def _prior(self) -> Floats:
        return np.maximum(self._penalty.l2 * self._scales.rows, _LEAST_PRECISION * self._scales.unit_curvature)

    def _most_gain(self) -> float:
        scales = self._scales
        return _MOST_ROUND_MOVE * scales.rounds_per_pass * scales.lanes if scales.lanes > 1 else math.inf

    def _first_precision(self, remaining: float) -> tuple[Floats, Floats]:
        """With its gain. Steps that shrink as 1/t would hardly move along correlated features."""
        information, curvature, squares = self._sums
        precision, gain = self._prior() + information, np.ones(len(information))
        common = np.flatnonzero(information > self._scales.unit_curvature)
        known = np.fmin(information[common] / self._scales.unit_curvature, curvature[common] ** 2 / squares[common])
        boost = np.minimum(np.sqrt(1 + known / _WELL_KNOWN) - 1, self._most_gain())
        gain[common] += remaining * boost * information[common] / precision[common]
        return precision, gain

    def _precision(self, remaining: float) -> tuple[Floats, Floats]:
        """With its gain. A gain of 1 makes a Newton step of the pass, and the most lets each row take a fair share."""
        scales, (_, curvature, squares), l2 = self._scales, self._last_sums, self._penalty.l2
        precision = curvature + self._prior()
        heavy_row = squares / curvature + l2 * self._per_row
        most = precision / (2 * scales.entries * heavy_row)
        gain = np.fmax(np.minimum(most, self._most_gain()) * remaining**2, 1)
        slope = np.abs(self._anchor_gradient + l2 * self._theta) * scales.rows
        return np.maximum(precision, slope / scales.safe_move), gain

    def observe(self, measured: Sequence[Any]) -> Iterate | None:
        if isinstance(measured[0], Measured):
            return self._check(measured[0])
        before, was_first, per_pass = self._theta, self._in_first_pass, self._scales.rounds_per_pass
        loss = self._merge(sorted(measured[0], key=lambda update: update.lane))
        self._rounds, self._is_checked = self._rounds + 1, False
        if self._estimate and was_first and (self._rounds.bit_count() == 1 or self._rounds == per_pass):
            self._revise_penalty(self._estimate)
        if not self._rounds % per_pass:
            self._last_sums, self._sums = self._sums, np.zeros_like(self._sums)
            if not self._penalty.has_l1:
                self._theta = self._references.padded(self._scales.balanced(self._references.folded(self._theta)))
        theta, cost = self._references.folded(self._theta), loss + self._penalty.value(self._theta)
        iterate = Iterate(theta, cost, math.nan, math.nan, norm(self._theta - before), self.rate, 0.0, exact=False)
        if self._rounds % per_pass:
            return iterate
        self._unchecked = iterate
        return None

    def _merge(self, updates: Sequence[LaneUpdate]) -> float:
        """Adds the lanes' changes where each has little evidence, and averages them where each has much.

        Returns the running loss.
        """
        assert self._asked
        assert self._anchor
        precision, size = self._asked.precision, len(self._theta)
        coordinates = np.concatenate([update.coordinates for update in updates], dtype=np.intp)
        change, evidence, *sums = np.concatenate([update.sums for update in updates], axis=1)
        # A row's features may all stand for one effect, which each lane has then learned several times as fast.
        evidence *= np.maximum(self._scales.alike_entries[coordinates] / 2, 1)
        moves = np.bincount(coordinates, (precision[coordinates] + evidence) * change, size)
        theta = self._theta + moves / (precision + np.bincount(coordinates, evidence, size))
        if self._penalty.has_l1:  # lanes that each stop at 0 must not add up to cross it
            theta[(theta * self._theta < 0) & (self._penalty.l1 > 0)] = 0
        weight, loss, *noise_sums = np.sum([update.totals for update in updates], axis=0).tolist()
        if not np.isfinite(theta).all():
            return float(loss / weight)
        self._theta, self._loss = theta, min(self._anchor.cost, loss / weight)
        for total, values in zip(self._sums, sums, strict=True):
            total += np.bincount(coordinates, values, size)
        if np.isfinite(noise_sums).all():
            self._noise_sums = _NOISE_MEMORY * self._noise_sums + noise_sums
        return float(loss / weight)

    def _revise_penalty(self, estimate: Callable[[Quadratic], ElasticNet]) -> None:
        """Each coefficient is at its optimum under the old prior, and moves to that under the new."""
        rows, information, prior = self._scales.rows, self._sums[0], self._prior()
        if not self._noise_sums.all():  # no residuals to go by
            return
        hessian = Hessian(np.empty(0, np.intp), np.empty((0, 0)), information / rows, exact=False)
        noise = self._noise_sums[0] / self._noise_sums[1] / rows
        self._use(estimate(Quadratic(self._theta, -prior * self._theta / rows, hessian, noise)))
        self._theta = self._theta * ((prior + information) / (self._prior() + information))

    def exactly(self, iterate: Iterate, measured: Measured) -> Iterate:
        """The iterate with the exact cost and gradient of its model."""
        gradient = self._model_penalty.smooth_gradient(iterate.theta, measured.gradient)
        return iterate._replace(
            cost=measured.loss + self._model_penalty.value(iterate.theta),
            validation_cost=measured.validation_loss,
            gradient_norm=norm(self._model_penalty.shortest_subgradient(iterate.theta, gradient)),
            rounding=measured.rounding,
            exact=True,
        )

    def _check(self, measured: Measured) -> Iterate:
        """A pass that raised the cost is undone, and the next takes shorter steps."""
        theta = self._references.folded(self._theta)
        running = self._unchecked or Iterate(theta, math.nan, math.nan, math.nan, math.nan, self.rate, 0.0)
        exact, self._is_checked = self.exactly(running, measured), True
        if not self._anchor or exact.cost <= self._anchor.cost + exact.rounding < math.inf:
            self._anchor, self._loss = exact, measured.loss
            self._anchor_gradient = self._references.gradient(measured.gradient)
            self.rate = min(self.rate * _RATE_RISE, 1.0)
        else:
            self.rate /= _RATE_FALL
            self.stalled = self.rate < _LEAST_RATE
        theta = self._anchor.theta if self._rounds or self._is_warm or self._guess is None else self._guess
        self._theta = self._references.padded(theta)
        if not self._unchecked:
            return exact
        return self._anchor._replace(
            running_cost=running.cost, step_norm=running.step_norm, learning_rate=running.learning_rate
        )

    def zigzags(self) -> bool:
        return False
