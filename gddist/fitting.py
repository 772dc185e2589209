"""Fits loaded rows: sets up the job's method for each candidate, runs them, and judges the best."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gddist import limits
from gddist.arrays import Floats, Mask
from gddist.errors import InvalidInput
from gddist.job import rules
from gddist.job.schema import Job
from gddist.job.values import seconds
from gddist.model import starts
from gddist.model.coordinates import Coordinates
from gddist.model.fitted import FittedModel
from gddist.model.objective import MeanLoss, Rows
from gddist.model.structure import examine, structure_notices
from gddist.optim.diagnosis import Diagnosis, diagnose
from gddist.optim.gradient_descent import GradientDescent
from gddist.optim.hessians import Hessians
from gddist.optim.loop import descend
from gddist.optim.method import Iterate, Method
from gddist.optim.objective import Penalty, Point, Yardstick
from gddist.optim.quasi_newton import QuasiNewton
from gddist.optim.referee import Referee
from gddist.optim.stopping import Candidate, Rules


@dataclass(frozen=True)
class Entry:
    l1: float
    l2: float
    candidate: Candidate
    referee: Referee

    @property
    def saved(self) -> Iterate:
        return self.candidate.best if self.candidate.stopped_by == "patience" else self.candidate.last


class Fitting:
    def __init__(self, rows: Rows, job: Job, earlier: FittedModel | None) -> None:
        self._rows, self._job, self._started = rows, job, time.perf_counter()
        dataset, model = rows.dataset, job.model
        self.loss = model.objective_loss
        self.coordinates = coordinates = Coordinates(dataset, model)
        self._check_size()
        self.objective = MeanLoss(rows, coordinates, self.loss)
        self._hessians = Hessians(self.objective)
        self.constant = starts.constant_model(rows, model)
        self._yardstick = Yardstick(job.stop.tolerance or rules.default_tolerance(job), self.constant.cost)
        self.structure = examine(rows, model)
        self.frozen = self._frozen()
        self.holds_aliased = job.optimizer.method in ("auto", "lbfgs") or bool(model.standard_errors)
        self.notices = structure_notices(dataset, model, self.structure, self.holds_aliased)
        self._start = np.zeros(coordinates.size)
        if earlier:
            self._start, notice = starts.earlier_start(rows, coordinates, earlier)
            self.notices.append(notice)
        elif job.optimizer.init == "random":
            self._start = starts.random_start(coordinates, job.optimizer.seed)
        self.entries: list[Entry] = []

    def _check_size(self) -> None:
        size = self.coordinates.size
        if not size:
            raise InvalidInput("The model has no coefficient to fit: no intercept, and no feature that isn't 0.")
        if self._job.model.standard_errors and size > limits.DENSE_HESSIAN:
            raise InvalidInput(
                f"model.standard_errors: the model has {size:,} coefficients; the limit is {limits.DENSE_HESSIAN:,}. "
                "Remove that setting, or use fewer levels, as with data.hash."
            )

    def _frozen(self) -> Mask:
        """Coordinates that the others can stand in for, so that a Hessian without them can be inverted."""
        coordinates, model = self.coordinates, self._job.model
        frozen: Mask = coordinates.spread(self.structure.aliased)
        if coordinates.classes > 1 and coordinates.size <= limits.DENSE_HESSIAN and not any(model.l1 + model.l2):
            frozen[:: coordinates.classes] = True
        return frozen

    def run(self, on_iteration: Callable[[int, Candidate], None]) -> None:
        strengths = self._job.model.penalties
        penalties = [self.coordinates.penalty(l1, l2) for l1, l2 in strengths]
        for (l1, l2), penalty, method in zip(strengths, penalties, self._methods(penalties), strict=True):
            stop = self._rules(penalised=bool(l1 or l2))
            referee = Referee(self.objective, stop, self._solver(penalty))
            judges_itself = self._job.optimizer.method == "auto"
            self.entries.append(
                Entry(l1, l2, Candidate(method, stop, None if judges_itself else referee.best_cost), referee)
            )
        descend(self.objective, [entry.candidate for entry in self.entries], on_iteration)

    def _rules(self, penalised: bool) -> Rules:
        stop, dataset = self._job.stop, self._rows.dataset
        may_separate = self.loss.family.targets == "labels" and not penalised
        return Rules(
            self._yardstick,
            use_tolerance=stop.tolerance != 0,
            **stop.model_dump(exclude={"tolerance", "max_time"}),
            deadline=self._started + seconds(stop.max_time) if stop.max_time else None,
            # One wrongly labelled row would alone cost more than this.
            separable_below=math.log(2) * dataset.least_weight / dataset.weight * (1 - 1e-9) * may_separate,
            rises_are_final=self.loss.constant_curvature,
        )

    def _constant_point(self) -> Point:
        theta = np.zeros(self.coordinates.size)
        theta[: self.coordinates.intercepts] = self.constant.predictor[: self.coordinates.intercepts]
        return self._held(theta), self.loss.first_width(self.constant.cost)

    def _held(self, theta: Floats) -> Floats:
        """With the frozen coordinates at 0."""
        table = theta.reshape(-1, self.coordinates.classes)
        if self.coordinates.classes > 1 and self.frozen[:: self.coordinates.classes].all():
            table = table - table[:, :1]
        return np.where(self.frozen, 0.0, table.ravel())

    def _methods(self, penalties: list[Penalty]) -> list[Method]:
        optimizer, objective, yardstick, frozen = self._job.optimizer, self.objective, self._yardstick, self.frozen
        start = self._held(self._start) if self.holds_aliased else self._start
        if optimizer.method == "gd":
            assert optimizer.learning_rate
            return [
                GradientDescent(penalty, self.coordinates.frame(), start, optimizer.learning_rate)
                for penalty in penalties
            ]
        constant = self._constant_point()
        if optimizer.method == "lbfgs":
            return [QuasiNewton(objective, penalty, yardstick, frozen, start, constant[1]) for penalty in penalties]
        guesses = [constant] * len(penalties)
        if self._rows.dataset.sample_rows:
            guesses = starts.sample_fits(self._rows, self.coordinates, penalties, frozen, constant, self.constant.cost)
        push = starts.one_outcome_push(self._rows, self.coordinates, self.structure)
        return [
            QuasiNewton(
                objective, penalty, yardstick, frozen, start, width, self._hessians,
                [guess if penalty.has_l1 or penalty.has_l2 else self._held(guess + push)],
            )
            for penalty, (guess, width) in zip(penalties, guesses, strict=True)
        ]  # fmt: skip

    def _solver(self, penalty: Penalty) -> Callable[[Floats], Method]:
        def solver_from(theta: Floats) -> Method:
            constant, width = self._constant_point()
            return QuasiNewton(
                self.objective, penalty, self._yardstick, self.frozen, theta, width, self._hessians, [constant]
            )

        return solver_from

    def chosen(self) -> Entry:
        """The best on the validation rows. A diverged candidate drops out."""

        def rank(entry: Entry) -> tuple[bool, float, float]:
            validation_cost = np.nan_to_num(entry.saved.validation_cost, nan=math.inf)
            return entry.candidate.stopped_by == "divergence", float(validation_cost), -(entry.l1 + entry.l2)

        return min(self.entries, key=rank)

    def judge(self, entry: Entry) -> Diagnosis:
        candidate, saved = entry.candidate, entry.saved
        distance, sure = candidate.distance, True
        if candidate.stopped_by not in ("tolerance", "divergence", "separation"):
            distance, sure = entry.referee.distance(saved)
        return diagnose(
            candidate, saved, distance, sure, candidate.stopped_by == "separation" or entry.referee.separable
        )

    def raw_coefficients(self, entry: Entry) -> Floats:
        """In the data's units. Where many sets of coefficients are equally good, this picks the conventional one."""
        raw = self.coordinates.raw(entry.saved.theta)
        if unpenalised := not (entry.l1 or entry.l2):
            raw = self.coordinates.against_references(raw)
        if self.coordinates.classes > 1 and unpenalised:
            raw -= raw[:, :1].copy()
        elif self.coordinates.classes > 1:
            raw[0] -= raw[0].mean()
        return raw
