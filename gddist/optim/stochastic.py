"""SGD, as the driver sees it: rounds that the workers learn, with exact checks at growing intervals."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.method import Control, Iterate, norm
from gddist.optim.objective import Measured, Point
from gddist.optim.penalty import Penalty
from gddist.optim.rates import rate_at, rung_of
from gddist.optim.reparametrization import Reparametrization
from gddist.optim.state import Stateful

_CHECK_GROWTH = 1.4
_RECENCY = 2  # round t weighs as t to this power in the average, so the poor early iterates fade
_UNSTABLE = 1.5  # times the best cost so far


class Round(NamedTuple):
    number: int
    phi: Floats
    velocity: Floats
    rate: float
    penalty: Penalty
    guarded: bool  # whether single steps are capped


class Learned(NamedTuple):
    running_loss: float
    phi: Floats
    velocity: Floats
    mean_phi: Floats  # over the round's steps


def first_check(rounds_per_pass: int) -> int:
    return max(rounds_per_pass // 8, 2)


class StochasticDescent(Stateful):
    stalled = False
    saved = (
        "rate", "control", "travel", "_kept", "_kept_weight", "_phi", "_velocity", "_rounds", "_earlier_rounds",
        "_next_check", "_unchecked", "_best", "_cost_after_pass",
    )  # fmt: skip

    def __init__(
        self, penalty: Penalty, frame: Reparametrization, start: Floats, rate: float,
        schedule: Callable[[float], float], average: bool, rounds_per_pass: int, steps_per_round: float,
        guess: Floats | None,
    ) -> None:  # fmt: skip
        """With an automatic rate there is a `guess`, which the first round starts from, and steps are capped."""
        self._penalty, self._frame, self._schedule = frame.penalty(penalty), frame, schedule
        self._average, self._per_pass, self._guarded = average, rounds_per_pass, guess is not None
        self.rate = rate
        self.control: Control = "fixed"
        self._kept = frame.phi(start)  # the model that would be saved
        self._phi = self._kept if guess is None else frame.phi(guess)
        self._velocity = np.zeros(len(start))
        self._rounds, self._next_check, self._kept_weight = 0, 0, 0.0
        self._earlier_rounds = 0.0  # what a head start was worth
        self._unchecked: Iterate | None = None
        self._best: tuple[float, Floats] = (math.inf, self._phi)
        self._cost_after_pass, self._steps_per_round = math.inf, steps_per_round
        self.travel = 0.0  # the sum of a lane's steps' rates, with momentum's part

    def carry_on(self, early: "StochasticDescent", now: Iterate, rounds: float) -> None:
        """From a head start, which reached `now` on as many rows as `rounds` of this descent hold."""
        self._phi = self._kept = self._frame.phi(now.theta)
        self._earlier_rounds, self._kept_weight = rounds, rounds ** (_RECENCY + 1) / (_RECENCY + 1)
        self.rate, self.control, self.travel = early.rate, early.control, early.travel
        self._next_check, self._best = first_check(self._per_pass), (now.cost, self._kept)

    def propose(self) -> Sequence[Point | Round]:
        if self._rounds == self._next_check:
            return [(self._frame.theta(self._kept), 0.0)]
        return [Round(self._rounds, self._phi, self._velocity, self._rate_now, self._penalty, self._guarded)]

    @property
    def _rate_now(self) -> float:
        return self.rate * self._schedule(self._earlier_rounds + self._rounds + 1)

    def observe(self, measured: Sequence[Any]) -> Iterate | None:
        if isinstance(measured[0], Measured):
            return self._check(measured[0])
        learned, before, rate = measured[0], self._kept, self._rate_now
        self._rounds += 1
        self.travel += rate * self._steps_per_round
        self._phi, self._velocity, self._kept = learned.phi, learned.velocity, learned.phi
        if self._average:
            self._kept_weight += (weight := (self._earlier_rounds + self._rounds) ** _RECENCY)
            self._kept = before + weight / self._kept_weight * (learned.mean_phi - before)
        cost = learned.running_loss + self._penalty.value(learned.mean_phi)
        iterate = Iterate(
            self._frame.theta(self._kept), cost, math.nan, math.nan, norm(self._kept - before), rate, 0.0, exact=False
        )
        if self._rounds < self._next_check:
            return iterate
        self._unchecked = iterate
        return None

    def exactly(self, iterate: Iterate, measured: Measured) -> Iterate:
        """The iterate with the exact cost and gradient of its model."""
        phi = self._frame.phi(iterate.theta)
        gradient = self._penalty.smooth_gradient(phi, self._frame.gradient(measured.gradient))
        return iterate._replace(
            cost=measured.loss + self._penalty.value(phi), validation_cost=measured.validation_loss,
            gradient_norm=norm(self._penalty.steepest(phi, gradient)), rounding=measured.rounding, exact=True,
        )  # fmt: skip

    def _check(self, measured: Measured) -> Iterate:
        unknown = math.nan
        running = self._unchecked or Iterate(
            self._frame.theta(self._kept), unknown, unknown, unknown, unknown, self.rate, 0.0
        )
        exact = self.exactly(running, measured)
        spacing = max(math.ceil(self._rounds * (_CHECK_GROWTH - 1)), first_check(self._per_pass))
        self._next_check = self._rounds + spacing
        if self._next_check > self._per_pass:  # whole passes weigh every row alike
            self._next_check = (
                max(self._next_check // self._per_pass, self._rounds // self._per_pass + 1) * self._per_pass
            )
        if self.control == "step back":
            self._adapt(exact.cost)
        if exact.cost < self._best[0]:
            self._best = exact.cost, self._kept
        return exact._replace(running_cost=running.cost) if self._unchecked else exact

    def _adapt(self, cost: float) -> None:
        """A pass that gains nothing shows that noise holds the cost up. Within a pass, the order of rows may."""
        unstable, stuck = not cost < _UNSTABLE * self._best[0], False
        if self._rounds % self._per_pass == 0:
            stuck, self._cost_after_pass = not cost < self._cost_after_pass, cost
        if unstable or stuck:
            self.rate = rate_at(rung_of(self.rate) - 1)
        if unstable:
            self._phi = self._kept = self._best[1]
            self._velocity, self._kept_weight = 0 * self._velocity, 0.0

    def zigzags(self) -> bool:
        return False
