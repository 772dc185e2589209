"""Sets up and runs the methods that have a learning rate: gd and sgd."""

import functools
from collections.abc import Callable, Sequence

from gddist import limits
from gddist.arrays import Floats
from gddist.errors import InvalidInput
from gddist.job.schema import Job
from gddist.model.coordinates import Coordinates
from gddist.model.objective import MeanLoss, Rows
from gddist.model.rounds import Rounds
from gddist.model.starts import ConstantModel
from gddist.optim.gradient_descent import GradientDescent
from gddist.optim.hessians import Hessians
from gddist.optim.landscape import Landscape, survey_landscape
from gddist.optim.loop import descend
from gddist.optim.method import Method, RatedMethod
from gddist.optim.objective import Penalty
from gddist.optim.rates import SCHEDULES
from gddist.optim.stochastic import StochasticDescent, first_check
from gddist.optim.stopping import Candidate
from gddist.optim.sweep import Sweep, Trial

Enter = Callable[[Method, float | None], Candidate]  # registers a method, with its rate, as a candidate

_GD_TRIAL = 4  # iterations
_SGD_CAUTION = 0.03  # of the rate that would fit a typical row in one step
_TRIAL_MARGIN = 0.3  # of the sampling error


class Stepping:
    def __init__(
        self,
        rows: Rows,
        job: Job,
        coordinates: Coordinates,
        objective: MeanLoss,
        start: Floats,
        constant: ConstantModel,
    ) -> None:
        self._optimizer, self._objective, self._start = job.optimizer, objective, start
        stochastic, loss = job.optimizer.method == "sgd", job.model.objective_loss
        self._frame = coordinates.frame(centre_sparse=not stochastic)  # centring would touch every index at each row
        self._rounds = (
            Rounds(rows, objective, coordinates, job.optimizer, job.model.standardize) if stochastic else None
        )
        self._loss, self._row_count = loss, rows.dataset.rows
        self._first_guess = start.copy()
        if job.optimizer.init in ("zeros", "random"):  # a far-off intercept would set the rate for all the rest
            self._first_guess[: coordinates.intercepts] = constant.predictor[: coordinates.intercepts]
        self._width = loss.first_width(constant.cost) / 10
        curvature = loss.typical_curvature(float(rows.dataset.statistics.mean_target.max()), constant.cost)
        length = self._frame.squared_length(objective.mean_squares) / coordinates.classes
        self._likely_rate = (1 - job.optimizer.momentum) / (curvature * length)
        if stochastic:
            self._likely_rate *= min(_SGD_CAUTION * job.optimizer.batch_size, 1)

    def _method(self, penalty: Penalty, rate: float) -> RatedMethod:
        optimizer = self._optimizer
        shared = penalty, self._frame, self._start, rate, SCHEDULES[optimizer.schedule or "constant"]
        if self._rounds:
            return StochasticDescent(
                *shared,
                optimizer.average,
                self._rounds.per_pass,
                self._rounds.steps / (1 - optimizer.momentum),
                self._first_guess if optimizer.learning_rate == "auto" else None,
            )
        searching = optimizer.learning_rate == "line_search"
        return GradientDescent(*shared, optimizer.momentum, "line search" if searching else "fixed")

    def _trial_noise(self, cost: float) -> float:
        assert self._rounds
        rows = self._row_count * min(first_check(self._rounds.per_pass) / self._rounds.per_pass, 1)
        return _TRIAL_MARGIN * self._loss.sampling_error(len(self._start), rows, cost)

    def _trial(self, penalty: Penalty, enter: Enter, rate: float) -> Trial:
        method = self._method(penalty, rate)
        return Trial(enter(method, rate), method)

    def run(self, entrants: Sequence[tuple[Penalty, Enter]], report: Callable[[Candidate], None]) -> None:
        server, rates, candidates = self._rounds or self._objective, self._optimizer.learning_rate, []
        if rates == "auto":
            steady = not (self._rounds or self._optimizer.momentum)
            starts = [functools.partial(self._trial, *entrant) for entrant in entrants]
            sweeps = [
                Sweep(start, self._likely_rate, noise=self._trial_noise if self._rounds else None, steady=steady)
                for start in starts
            ]
            while fresh := [candidate for sweep in sweeps for candidate in sweep.more()]:
                descend(server, fresh, report, first_check(self._rounds.per_pass) if self._rounds else _GD_TRIAL)
                candidates += fresh
                self.measure_exactly([candidate for candidate in fresh if candidate.stopped_by != "divergence"])
            for sweep in sweeps:
                sweep.settle()
        else:
            given = (self._likely_rate,) if isinstance(rates, str) else dict.fromkeys(rates)
            candidates = [self._trial(*entrant, rate).candidate for entrant in entrants for rate in given]
        descend(server, candidates, report)

    def measure_exactly(self, candidates: Sequence[Candidate]) -> None:
        """Gives each sgd candidate that stopped between two checks the exact cost of its model."""
        if rough := [candidate for candidate in candidates if not candidate.last.exact]:
            for candidate, measured in zip(
                rough, self._objective.measure([(c.last.theta, 0.0) for c in rough]), strict=True
            ):
                assert isinstance(candidate.method, StochasticDescent)
                candidate.last = candidate.method.exactly(candidate.last, measured)
                candidate.checks.append((candidate.iterations, candidate.last.cost))

    def landscape(self, penalty: Penalty, theta: Floats, optimum: Floats, hessians: Hessians) -> Landscape | None:
        hessian, _ = hessians.at((optimum, self._width), own=True)
        return survey_landscape(hessian, penalty, self._frame, self._start, theta, optimum)


def check_stepping(job: Job, coordinates: Coordinates) -> None:
    levels = int((coordinates.free >= len(coordinates.centres)).sum())
    eager = job.optimizer.method == "sgd" and job.optimizer.momentum and job.model.penalised
    if eager and levels > limits.EAGER_LEVELS:
        raise InvalidInput(
            f"optimizer.momentum: with a penalty, sgd would step all {levels:,} levels at every row; "
            f"the limit is {limits.EAGER_LEVELS:,}. Remove the momentum."
        )
