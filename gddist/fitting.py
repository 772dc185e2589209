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
from gddist.optim.diagnosis import Case, Diagnosis, diagnose
from gddist.optim.hessians import Hessians
from gddist.optim.landscape import Landscape
from gddist.optim.loop import descend
from gddist.optim.method import Iterate, Method
from gddist.optim.objective import Penalty, Point, Yardstick
from gddist.optim.quasi_newton import QuasiNewton
from gddist.optim.referee import Referee
from gddist.optim.remedies import Remedy, remedy
from gddist.optim.stopping import Candidate, Rules
from gddist.stepping import Enter, Stepping, check_stepping

_TIGHTEST_SGD, _LOOSEST_SGD = 1e-4, 0.1


@dataclass
class Entry:
    l1: float
    l2: float
    rate: float | None  # as given, or as the sweep started it
    penalty: Penalty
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
        check_stepping(job, coordinates)
        self.objective = MeanLoss(rows, coordinates, self.loss)
        self._hessians = Hessians(self.objective)
        self.constant = starts.constant_model(rows, model)
        self._yardstick = (
            Yardstick(given, self.constant.cost) if (given := job.stop.tolerance) else self._default_yardstick()
        )
        self.structure = examine(rows, model)
        self.frozen = self._frozen()
        self.holds_aliased = job.optimizer.method in ("auto", "lbfgs")
        self.notices = structure_notices(dataset, model, self.structure, self.holds_aliased)
        aliased = [notice.column for notice in self.notices if notice.kind == "aliased"]
        if aliased and model.standard_errors and not self.holds_aliased:
            raise InvalidInput(
                f"model.standard_errors: {aliased[0]!r} is a combination of other columns, and method "
                f"{job.optimizer.method} would spread its effect over them. Exclude it, or use method auto."
            )
        self._start = np.zeros(coordinates.size)
        if earlier:
            self._start, notice = starts.earlier_start(rows, coordinates, earlier)
            self.notices.append(notice)
        elif job.optimizer.init == "random":
            self._start = starts.random_start(coordinates, job.optimizer.seed)
        self.entries: list[Entry] = []
        self.stepping: Stepping | None = None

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
        if coordinates.classes > 1 and coordinates.size <= limits.DENSE_HESSIAN and not model.penalised:
            frozen[:: coordinates.classes] = True
        return frozen

    def run(self, on_iteration: Callable[[int, Candidate], None]) -> None:
        """`on_iteration` gets a candidate's number, and the candidate."""
        numbers: dict[Candidate, int] = {}
        method, strengths = self._job.optimizer.method, self._job.model.penalties
        penalties = [self.coordinates.penalty(l1, l2) for l1, l2 in strengths]

        def report(candidate: Candidate) -> None:
            on_iteration(numbers[candidate], candidate)

        def entering(l1: float, l2: float, penalty: Penalty) -> Enter:
            stop = self._rules(penalised=bool(l1 or l2))
            referee = Referee(self.objective, stop, self._solver(penalty))

            def enter(descent: Method, rate: float | None) -> Candidate:
                candidate = Candidate(descent, stop, None if method == "auto" else referee.best_cost)
                numbers[candidate] = len(self.entries)
                self.entries.append(Entry(l1, l2, rate, penalty, candidate, referee))
                return candidate

            return enter

        enters = [entering(l1, l2, penalty) for (l1, l2), penalty in zip(strengths, penalties, strict=True)]
        start = self._held(self._start) if self.holds_aliased else self._start
        if method in ("gd", "sgd"):
            self.stepping = Stepping(self._rows, self._job, self.coordinates, self.objective, start, self.constant)
            self.stepping.run(list(zip(penalties, enters, strict=True)), report)
        else:
            methods = self._quasi_newton(penalties, start)
            descend(self.objective, [enter(one, None) for enter, one in zip(enters, methods, strict=True)], report)

    def _default_yardstick(self) -> Yardstick:
        if self._job.optimizer.method != "sgd":
            return Yardstick(rules.default_tolerance(self._job), self.constant.cost)
        fixed, with_unit_cost = (
            self.loss.sampling_error(self.coordinates.size, self._rows.dataset.rows, cost) for cost in (0, 1)
        )
        tolerance = min(max(with_unit_cost - fixed, _TIGHTEST_SGD), _LOOSEST_SGD)
        return Yardstick(tolerance, self.constant.cost, min(fixed, _LOOSEST_SGD * self.constant.cost))

    def _rules(self, penalised: bool) -> Rules:
        stop, optimizer, dataset = self._job.stop, self._job.optimizer, self._rows.dataset
        may_separate = self.loss.family.targets == "labels" and not penalised
        return Rules(
            self._yardstick,
            use_tolerance=stop.tolerance != 0,
            **stop.model_dump(exclude={"tolerance", "max_time"}),
            deadline=self._started + seconds(stop.max_time) if stop.max_time else None,
            # One wrongly labelled row would alone cost more than this.
            separable_below=math.log(2) * dataset.least_weight / dataset.weight * (1 - 1e-9) * may_separate,
            rises_are_final=self.loss.constant_curvature
            and optimizer.schedule == "constant"
            and not optimizer.momentum,
            stochastic=optimizer.method == "sgd",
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

    def _quasi_newton(self, penalties: list[Penalty], start: Floats) -> list[Method]:
        optimizer, objective, yardstick, frozen = self._job.optimizer, self.objective, self._yardstick, self.frozen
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

    def _solver(self, penalty: Penalty) -> Callable[[Floats, Yardstick], Method]:
        def solver_from(theta: Floats, yardstick: Yardstick) -> Method:
            constant, width = self._constant_point()
            return QuasiNewton(
                self.objective, penalty, yardstick, self.frozen, theta, width, self._hessians, [constant]
            )

        return solver_from

    def chosen(self) -> Entry:
        """Of each penalty's rates, the one that got furthest; of those, the best on the validation rows."""
        running = [
            entry for entry in self.entries if entry.candidate.stopped_by not in ("rate_too_small", "rate_too_large")
        ]
        if self.stepping:
            self.stepping.measure_exactly(
                [entry.candidate for entry in running if entry.candidate.stopped_by != "divergence"]
            )

        def progress(entry: Entry) -> tuple[bool, bool, float]:
            stopped_by = entry.candidate.stopped_by
            if stopped_by == "divergence":
                return True, True, entry.rate or 0.0
            return (
                False,
                stopped_by != "tolerance",
                entry.candidate.iterations if stopped_by == "tolerance" else entry.saved.cost,
            )

        def held_out(entry: Entry) -> tuple[bool, float, float]:
            validation_cost = np.nan_to_num(entry.saved.validation_cost, nan=math.inf)
            return entry.candidate.stopped_by == "divergence", float(validation_cost), -(entry.l1 + entry.l2)

        by_penalty = ([e for e in running if (e.l1, e.l2) == strengths] for strengths in self._job.model.penalties)
        return min((min(entries, key=progress) for entries in by_penalty), key=held_out)

    def judge(self, entry: Entry) -> tuple[Diagnosis, Remedy]:
        candidate, saved = entry.candidate, entry.saved
        distance, sure = candidate.distance, True
        if candidate.stopped_by not in ("tolerance", "divergence", "separation"):
            distance, sure = entry.referee.distance(saved)
        separable = candidate.stopped_by == "separation" or entry.referee.separable

        def landscape() -> Landscape | None:
            optimum = entry.referee.optimum(candidate.first)
            return (
                self.stepping.landscape(entry.penalty, saved.theta, optimum, self._hessians) if self.stepping else None
            )

        diagnosis = diagnose(case := Case(self._job, candidate, saved, distance, sure, separable, landscape))
        return diagnosis, remedy(case, diagnosis.verdict)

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
