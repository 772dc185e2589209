"""Textbook SGD, as the driver sees it: rounds that the workers learn, with exact checks at growing intervals."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.method import Control, Iterate, norm
from gddist.optim.objective import Measured, Point
from gddist.optim.penalty import ElasticNet
from gddist.optim.rates import next_lower
from gddist.optim.reparametrization import Reparametrization
from gddist.optim.state import Stateful

_CHECK_GROWTH = 1.4
_RECENCY = 2  # round t weighs as t to this power in the Polyak average, so the poor early iterates fade
_UNSTABLE = 1.5  # times the best cost so far


class Round(NamedTuple):
    """A request that the workers take one round of steps."""

    number: int
    phi: Floats
    velocity: Floats
    rate: float
    penalty: ElasticNet
    guarded: bool  # whether single steps are capped


class Learned(NamedTuple):
    """The workers' answer to a Round."""

    running_loss: float
    phi: Floats
    velocity: Floats
    mean_phi: Floats  # over the round's steps


def first_check(rounds_per_pass: int) -> int:
    return max(rounds_per_pass // 8, 2)


class StochasticDescent(Stateful):
    stalled = False
    stored: ClassVar = {
        "rate": "rate",
        "control": "control",
        "travel": "travel",
        "kept": "_kept",
        "kept_weight": "_kept_weight",
        "phi": "_phi",
        "velocity": "_velocity",
        "rounds": "_rounds",
        "next_check": "_next_check",
        "unchecked": "_unchecked",
        "best": "_best",
        "cost_after_pass": "_cost_after_pass",
    }

    def __init__(
        self, penalty: ElasticNet, reparametrization: Reparametrization, start: Floats, rate: float,
        schedule: Callable[[float], float], average: bool, rounds_per_pass: int, steps_per_round: float,
        guess: Floats | None,
    ) -> None:  # fmt: skip
        """With an automatic rate there is a `guess`, which the first round starts from, and steps are capped."""
        self._penalty, self._reparametrization, self._schedule = (
            penalty.rescaled(reparametrization.stretch),
            reparametrization,
            schedule,
        )
        self._average, self._per_pass, self._guarded = average, rounds_per_pass, guess is not None
        self.rate = rate
        self.control: Control = "fixed"
        self._kept = reparametrization.phi(start)  # the model that would be saved
        self._phi = self._kept if guess is None else reparametrization.phi(guess)
        self._velocity = np.zeros(len(start))
        self._rounds, self._next_check, self._kept_weight = 0, 0, 0.0
        self._unchecked: Iterate | None = None
        self._best: tuple[float, Floats] = (math.inf, self._phi)
        self._cost_after_pass, self._steps_per_round = math.inf, steps_per_round
        self.travel = 0.0  # the sum of a lane's steps' rates, with momentum's part

    def propose(self) -> Sequence[Point | Round]:
        if self._rounds == self._next_check:
            return [(self._reparametrization.theta(self._kept), 0.0)]
        return [Round(self._rounds, self._phi, self._velocity, self._rate_now, self._penalty, self._guarded)]

    @property
    def _rate_now(self) -> float:
        return self.rate * self._schedule(self._rounds + 1)

    def observe(self, measured: Sequence[Any]) -> Iterate | None:
        if isinstance(measured[0], Measured):
            return self._check(measured[0])
        learned, before, rate = measured[0], self._kept, self._rate_now
        self._rounds += 1
        self.travel += rate * self._steps_per_round
        self._phi, self._velocity, self._kept = learned.phi, learned.velocity, learned.phi
        if self._average:  # Polyak averaging
            self._kept_weight += (weight := self._rounds**_RECENCY)
            self._kept = before + weight / self._kept_weight * (learned.mean_phi - before)
        cost = learned.running_loss + self._penalty.value(learned.mean_phi)
        iterate = Iterate(
            theta=self._reparametrization.theta(self._kept),
            cost=cost,
            validation_cost=math.nan,
            gradient_norm=math.nan,
            step_norm=norm(self._kept - before),
            learning_rate=rate,
            rounding=0.0,
            exact=False,
        )
        if self._rounds < self._next_check:
            return iterate
        self._unchecked = iterate
        return None

    def exactly(self, iterate: Iterate, measured: Measured) -> Iterate:
        """The iterate with the exact cost and gradient of its model."""
        phi = self._reparametrization.phi(iterate.theta)
        gradient = self._penalty.smooth_gradient(phi, self._reparametrization.gradient(measured.gradient))
        return iterate._replace(
            cost=measured.loss + self._penalty.value(phi),
            validation_cost=measured.validation_loss,
            gradient_norm=norm(self._penalty.shortest_subgradient(phi, gradient)),
            rounding=measured.rounding,
            exact=True,
        )

    def _check(self, measured: Measured) -> Iterate:
        running = self._unchecked or Iterate(
            theta=self._reparametrization.theta(self._kept),
            cost=math.nan,
            validation_cost=math.nan,
            gradient_norm=math.nan,
            step_norm=math.nan,
            learning_rate=self.rate,
            rounding=0.0,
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
        """Lowers the rate if the cost jumps, or if a whole pass gains nothing, which shows that noise holds it up."""
        unstable, stuck = not cost < _UNSTABLE * self._best[0], False
        if self._rounds % self._per_pass == 0:
            stuck, self._cost_after_pass = not cost < self._cost_after_pass, cost
        if unstable or stuck:
            self.rate = next_lower(self.rate)
        if unstable:
            self._phi = self._kept = self._best[1]
            self._velocity, self._kept_weight = 0 * self._velocity, 0.0

    def zigzags(self) -> bool:
        return False
