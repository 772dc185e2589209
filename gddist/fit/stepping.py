"""Sets up and runs the methods that have a learning rate: gd and sgd."""

from collections.abc import Sequence
from typing import Any

from gddist.core import limits
from gddist.core.arrays import Floats
from gddist.core.errors import InvalidInput
from gddist.engine.coordinates import Coordinates
from gddist.engine.objective import MeanLoss, TrainingData
from gddist.engine.rounds import Rounds
from gddist.fit.candidates import Entries, Problem
from gddist.fit.starts import ConstantModel
from gddist.optim.gradient_descent import GradientDescent
from gddist.optim.hessians import Hessians
from gddist.optim.loop import Observer, descend
from gddist.optim.method import RatedMethod
from gddist.optim.penalty import ElasticNet
from gddist.optim.rates import SCHEDULES
from gddist.optim.spectrum import Spectrum, spectrum_at
from gddist.optim.stochastic import StochasticDescent, first_check
from gddist.optim.stopping import Descent
from gddist.optim.sweep import Sweep
from gddist.options.sections import FitOptions

_GD_TRIAL = 4  # iterations
_SGD_CAUTION = 0.03  # of the rate that would fit a typical row in one step
_TRIAL_MARGIN = 0.3  # of the sampling error


class Stepping:
    def __init__(
        self,
        rows: TrainingData,
        options: FitOptions,
        coordinates: Coordinates,
        objective: MeanLoss,
        start: Floats,
        constant: ConstantModel,
    ) -> None:
        self._optimizer, self._objective, self._start = options.optimizer, objective, start
        stochastic, family = options.optimizer.method == "sgd", options.model.family
        self._frame = coordinates.frame(centre_sparse=not stochastic)  # centring would touch every index at each row
        self.rounds = (
            Rounds(rows, objective, coordinates, options.optimizer, options.model.standardize) if stochastic else None
        )
        self._family, self._row_count = family, rows.dataset.rows
        self._first_guess = start.copy()
        if options.optimizer.init in ("zeros", "random"):  # a far-off intercept would set the rate for all the rest
            self._first_guess[: coordinates.intercepts] = constant.predictor[: coordinates.intercepts]
        self._width = family.first_width(constant.cost) / 10
        curvature = family.typical_curvature(float(rows.dataset.statistics.mean_target.max()), constant.cost)
        length = self._frame.squared_length(objective.mean_squares) / coordinates.classes
        self._likely_rate = (1 - options.optimizer.momentum) / (curvature * length)
        if stochastic:
            self._likely_rate *= min(_SGD_CAUTION * options.optimizer.batch_size, 1)

    def method(self, penalty: ElasticNet, rate: float) -> RatedMethod:
        optimizer = self._optimizer
        shared = penalty, self._frame, self._start, rate, SCHEDULES[optimizer.schedule or "constant"]
        if self.rounds:
            return StochasticDescent(
                *shared,
                optimizer.average,
                self.rounds.per_pass,
                self.rounds.steps / (1 - optimizer.momentum),
                self._first_guess if optimizer.learning_rate == "auto" else None,
            )
        searching = optimizer.learning_rate == "line_search"
        return GradientDescent(*shared, optimizer.momentum, "line search" if searching else "fixed")

    def _trial_noise(self, cost: float) -> float:
        assert self.rounds
        rows = self._row_count * min(first_check(self.rounds.per_pass) / self.rounds.per_pass, 1)
        return _TRIAL_MARGIN * self._family.sampling_error(len(self._start), rows, cost)

    def run(self, problems: Sequence[Problem], entries: Entries, observer: Observer) -> None:
        """Starts the descent, or takes it up where the `entries` are."""
        rates = self._optimizer.learning_rate
        if rates == "auto" and not any(candidate.method.control == "step back" for candidate in entries.candidates):
            self._sweep(problems, entries, observer)
        elif not entries:
            for problem in problems:
                for rate in (self._likely_rate,) if isinstance(rates, str) else dict.fromkeys(rates):
                    entries.enter(problem, rate, self.method(problem.penalty, rate))
        descend(self.rounds or self._objective, entries.candidates, observer)

    def _sweep(self, problems: Sequence[Problem], entries: Entries, observer: Observer) -> None:
        rounds = self.rounds

        def sweep(problem: Problem) -> Sweep:
            trials = {entry.rate: entry.candidate for entry in entries if entry.problem is problem and entry.rate}
            steady = not (rounds or self._optimizer.momentum)
            return Sweep(trials, self._likely_rate, self._trial_noise if rounds else None, steady)

        while True:
            trial_length = first_check(rounds.per_pass) if rounds else _GD_TRIAL
            descend(rounds or self._objective, entries.candidates, observer, trial_length)
            self.measure_exactly(entries.candidates)
            if not (fresh := [(problem, rate) for problem in problems for rate in sweep(problem).more()]):
                break
            for problem, rate in fresh:
                entries.enter(problem, rate, self.method(problem.penalty, rate))
        for problem in problems:
            sweep(problem).settle()

    def measure_exactly(self, candidates: Sequence[Descent[Any]]) -> None:
        """Gives each sgd candidate that stopped between two checks the exact cost of its model."""
        if rough := [one for one in candidates if not one.last.exact and one.stopped_by != "divergence"]:
            measured = self._objective.measure([(candidate.last.theta, 0.0) for candidate in rough])
            for candidate, found in zip(rough, measured, strict=True):
                candidate.last = candidate.method.exactly(candidate.last, found)
                candidate.checks.append((candidate.iterations, candidate.last.cost))

    def landscape(self, penalty: ElasticNet, theta: Floats, optimum: Floats, hessians: Hessians) -> Spectrum | None:
        hessian, _ = hessians.at((optimum, self._width), own=True)
        return spectrum_at(hessian, penalty, self._frame, self._start, theta, optimum)


def check_stepping(options: FitOptions, coordinates: Coordinates) -> None:
    levels = int((coordinates.free >= len(coordinates.centres)).sum())
    eager = options.optimizer.method == "sgd" and options.optimizer.momentum and options.model.penalised
    if eager and levels > limits.EAGER_LEVELS:
        raise InvalidInput(
            f"optimizer.momentum: with a penalty, sgd would step all {levels:,} levels at every row; "
            f"the limit is {limits.EAGER_LEVELS:,}. Remove the momentum."
        )
