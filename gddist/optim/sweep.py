"""`learning_rate: auto`: short trials of rates about 3× apart, until one is too small and one too large."""

import itertools
import math
from collections.abc import Mapping

from gddist.optim.method import RatedMethod
from gddist.optim.rates import grid_index, grid_rate
from gddist.optim.stopping import Descent

_AT_ONCE = 4
_MOST_TRIALS = 64
_CAPPED_FROM = 7  # places on the grid above the first. From here on sgd caps nearly every step, so all rates look alike

Trial = Descent[RatedMethod]


class Sweep:
    """Chooses the rates to try, and the winner. Its only state is the trials, so it can be taken up at any point."""

    def __init__(self, trials: Mapping[float, Trial], guess: float, stochastic: bool, steady: bool) -> None:
        """`steady`: a stable cost never rises."""
        self._stochastic, self._steady = stochastic, steady
        self._first = grid_index(guess) - 1
        self._trials = {grid_index(rate): trial for rate, trial in trials.items()}

    def more(self) -> list[float]:
        """The next rates to try, once the earlier ones have had their trial. Empty once the best is bracketed."""
        return [grid_rate(index) for index in self._next_indices()]

    def _next_indices(self) -> range:
        if not self._trials:
            return range(self._first, self._first + _AT_ONCE)
        low, high, best, trials = min(self._trials), max(self._trials), self._best(), self._trials.values()
        cut_short = any(trial.stopped_by in ("max_time", "separation") for trial in trials)
        if len(trials) >= _MOST_TRIALS or cut_short or not any(trial.iterations for trial in trials):
            return range(0)
        count = 2 if len(trials) <= _AT_ONCE else _AT_ONCE
        if best is None or best == low:
            return range(low - count, low)
        if best == high and not (self._stochastic and high >= self._first + _CAPPED_FROM):
            return range(high + 1, high + 1 + count)
        return range(0)

    def _is_stable(self, trial: Trial) -> bool:
        costs, slack = trial.costs, trial.last.rounding
        if trial.stopped_by == "divergence" or not trial.last.cost <= costs[0] + slack:
            return False
        if trial.stopped_by == "tolerance":
            return True
        return not trial.method.zigzags() and not (
            self._steady and any(b > a + slack for a, b in itertools.pairwise(costs))
        )

    def _best(self) -> int | None:
        indices = sorted(self._trials)
        if self._stochastic:
            stable = [index for index in indices if self._is_stable(self._trials[index])]
            return min(stable, key=lambda index: self._trials[index].last.cost, default=None)
        return max(itertools.takewhile(lambda index: self._is_stable(self._trials[index]), indices), default=None)

    def settle(self) -> None:
        """Stops the losers, and lets the winner lower its rate if it later turns unstable."""
        if (best := self._best()) is None:
            costs = {index: trial.last.cost for index, trial in self._trials.items() if trial.last.cost < math.inf}
            best = min(costs, key=costs.__getitem__) if self._stochastic and costs else min(self._trials)
        for index, trial in self._trials.items():
            if index == best:
                trial.method.control = "step back"
            else:
                trial.stopped_by = "rate_too_small" if index < best else "rate_too_large"
