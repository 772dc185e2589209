"""Tests the curvature model along coordinates whose features have extreme values.

A row with such a value has most of its coordinate's curvature, and loses it as the loss flattens out. So the model
expects little of a move that would gain much. Probes measure those moves, at lengths that span both scales.
"""

import math
from typing import ClassVar

import numpy as np

from gddist.core.arrays import Floats
from gddist.optim.cost import Cost, Evaluation
from gddist.optim.line_search import trial_step
from gddist.optim.objective import Point
from gddist.optim.state import Stateful

_WORTH_A_JUMP = 0.05  # of the allowance; the lengths are far apart, so the best of them gains only a share
_FOR_EXTREME_ROWS = 4.0 ** np.arange(-3, 4)  # in θ, which moves such a row's predictor by at least as much
_FOR_ORDINARY_ROWS = 10.0 ** np.arange(-6, 1)  # in their predictor
_BETWEEN = 1000.0
_MOST_POINTS = 128  # in a pass


class Probes(Stateful):
    stored: ClassVar = {"next": "_next", "moves": "_moves", "gain": "_gain", "cleared": "cleared"}

    def __init__(self, cost: Cost) -> None:
        self._cost = cost
        self._lines = self._all_lines()
        self._next: int | None = None  # the first line that is being measured
        self._moves: list[Floats] = []  # the best single move so far, and the sum of each line's best
        self._gain = 0.0  # of that single move
        self.cleared = not self._lines  # whether they found nothing at the current point

    def _all_lines(self) -> list[tuple[slice, Floats, Floats]]:
        """Each line's coordinates, direction and lengths. Classes move alone, and in pairs."""
        objective, lines = self._cost.objective, []
        classes, shares = objective.classes, objective.ordinary_shares
        alone = np.eye(classes)
        pairs = [alone[a] + alone[b] for a in range(classes) for b in range(a)] if 3 < classes < 7 else []
        for first in np.flatnonzero(shares[::classes] < 1) * classes:
            place, ordinary = slice(first, first + classes), _FOR_ORDINARY_ROWS / shares[first]
            gaps = max(int(math.log(ordinary[0] / _FOR_EXTREME_ROWS[-1], _BETWEEN)), 0)
            between = _FOR_EXTREME_ROWS[-1] * _BETWEEN ** np.arange(1, gaps + 1)
            lengths, frozen = np.r_[_FOR_EXTREME_ROWS, between, ordinary], self._cost.frozen[place]
            for direction in (*alone, *pairs):
                # To move a frozen class is to move all the others the opposite way.
                free = np.where(frozen, 0.0, 1 - direction if direction @ frozen else direction)
                if free.any():
                    lines.append((place, free, lengths))
        return lines

    @property
    def active(self) -> bool:
        return self._next is not None

    def forget(self) -> None:
        """Notes that the current point has changed."""
        self.cleared = not self._lines

    def begin(self, now: Evaluation) -> list[Point]:
        self._next, self._moves, self._gain = 0, [], 0.0
        return self._points(now)

    def observe(self, now: Evaluation, measured: list[Evaluation]) -> list[Point]:
        """The next points to measure: more probes while it is `active`, and then those to jump to, if any."""
        assert self._next is not None
        batch, trials = self._batch(), iter(measured)
        for _, _, lengths in batch:
            steps = [trial_step(now, next(trials), self._cost.penalty) for _ in lengths]
            gains = np.nan_to_num([-step.change for step in steps], nan=-math.inf)
            if (gain := float(gains.max())) > _WORTH_A_JUMP * self._cost.allowance(now):
                move = steps[gains.argmax()].vector
                best, total = self._moves or (move, 0 * move)
                self._moves, self._gain = [move if gain > self._gain else best, total + move], max(gain, self._gain)
        self._next += len(batch)
        if self._next < len(self._lines):
            return self._points(now)
        self._next, self.cleared = None, not self._moves
        return [(now.theta + move, now.width) for move in self._moves]

    def _batch(self) -> list[tuple[slice, Floats, Floats]]:
        lines = self._lines[self._next :]
        counts = np.cumsum([len(lengths) for _, _, lengths in lines])
        return lines[: max(int(np.count_nonzero(counts <= _MOST_POINTS)), 1)]

    def _points(self, now: Evaluation) -> list[Point]:
        points, slopes = [], self._cost.subgradient(now)
        for place, direction, lengths in self._batch():
            downhill = -direction if slopes[place] @ direction > 0 else direction
            for length in lengths:
                theta = now.theta.copy()
                theta[place] += length * downhill
                points.append((theta, now.width))
        return points
