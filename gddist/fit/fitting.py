"""Fits loaded rows: sets up the job's method for each candidate, runs them, and judges the best."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Mask
from gddist.core.errors import InvalidInput
from gddist.engine.coordinates import Coordinates
from gddist.engine.objective import MeanLoss, TrainingData
from gddist.fit import starts
from gddist.fit.advice import Advice, remedy
from gddist.fit.candidates import Entries, Entry, Problem
from gddist.fit.diagnosis import Case, Diagnosis, diagnose
from gddist.fit.stepping import Stepping, check_stepping
from gddist.fit.structure import examine, structure_notices
from gddist.model.fitted import FittedModel
from gddist.optim.hessians import Hessians
from gddist.optim.loop import Observer, descend
from gddist.optim.method import Method
from gddist.optim.objective import Point
from gddist.optim.penalty import ElasticNet
from gddist.optim.quasi_newton import QuasiNewton
from gddist.optim.reference_optimum import ReferenceOptimum
from gddist.optim.spectrum import Spectrum
from gddist.optim.stopping import StopRules
from gddist.optim.tolerance import Tolerance
from gddist.options import rules
from gddist.options.sections import FitOptions
from gddist.options.values import seconds

_TIGHTEST_SGD, _LOOSEST_SGD = 1e-4, 0.1


class Fitting:
    def __init__(self, rows: TrainingData, options: FitOptions, earlier: FittedModel | None, started: float) -> None:
        """`stop.max_time` counts from `started`, on time.perf_counter()."""
        self.rows, self._options, self._started = rows, options, started
        dataset, model = rows.dataset, options.model
        self.family = model.family
        self.coordinates = coordinates = Coordinates(dataset, model)
        self._check_size()
        check_stepping(options, coordinates)
        self.objective = MeanLoss(rows, coordinates, self.family)
        self._hessians = Hessians(self.objective)
        self.constant = starts.constant_model(rows, model)
        self._yardstick = (
            Tolerance(given, self.constant.cost) if (given := options.stop.tolerance) else self._default_yardstick()
        )
        self.structure = examine(rows, model)
        self.frozen = self._frozen()
        self.holds_aliased = options.optimizer.method in ("auto", "lbfgs")
        self.notices = structure_notices(dataset, model, self.structure, self.holds_aliased)
        aliased = [notice.column for notice in self.notices if notice.kind == "aliased"]
        if aliased and model.standard_errors and not self.holds_aliased:
            raise InvalidInput(
                f"model.standard_errors: {aliased[0]!r} is a combination of other columns, and method "
                f"{options.optimizer.method} would spread its effect over them. Exclude it, or use method auto."
            )
        start = np.zeros(coordinates.size)
        if earlier:
            start, notice = starts.earlier_start(rows, coordinates, earlier)
            self.notices.append(notice)
        elif options.optimizer.init == "random":
            start = starts.random_start(coordinates, options.optimizer.seed)
        self.start = self._held(start) if self.holds_aliased else start
        self.problems, self.entries = [self._problem(l1, l2) for l1, l2 in model.penalties], Entries()
        rated = options.optimizer.method in ("gd", "sgd")
        self.stepping = Stepping(rows, options, coordinates, self.objective, start, self.constant) if rated else None

    def _check_size(self) -> None:
        size = self.coordinates.size
        if not size:
            raise InvalidInput("The model has no coefficient to fit: no intercept, and no feature that isn't 0.")
        if self._options.model.standard_errors and size > limits.DENSE_HESSIAN:
            raise InvalidInput(
                f"model.standard_errors: the model has {size:,} coefficients; the limit is {limits.DENSE_HESSIAN:,}. "
                "Remove that setting, or use fewer levels, as with data.hash."
            )

    def _frozen(self) -> Mask:
        """Coordinates that the others can stand in for, so that a Hessian without them can be inverted."""
        coordinates, model = self.coordinates, self._options.model
        frozen: Mask = coordinates.spread(self.structure.aliased)
        if coordinates.classes > 1 and coordinates.size <= limits.DENSE_HESSIAN and not model.penalised:
            frozen[:: coordinates.classes] = True
        return frozen

    def _problem(self, l1: float, l2: float) -> Problem:
        penalty, stop = self.coordinates.penalty(l1, l2), self._rules(penalised=bool(l1 or l2))
        return Problem(l1, l2, penalty, stop, ReferenceOptimum(self.objective, stop, self._solver(penalty)))

    def run(self, observer: Observer) -> None:
        """Starts the descent, or takes it up after `restore`."""
        if self.stepping:
            self.stepping.run(self.problems, self.entries, observer)
            return
        if not self.entries:
            for problem, method in zip(self.problems, self._quasi_newton(), strict=True):
                self.entries.enter(problem, None, method, self._options.optimizer.method != "auto")
        descend(self.objective, self.entries.candidates, observer)

    def state(self) -> dict[str, Any]:
        """All that the descent would need to go on, if it is between rounds."""
        rounds = self.stepping and self.stepping.rounds
        return {
            "passes": [self.rows.passes, self.objective.passes, rounds.count if rounds else 0],
            "hessians": self._hessians.state(),
            "referees": [problem.referee.state() for problem in self.problems],
            "entries": [
                {
                    "problem": self.problems.index(entry.problem),
                    "rate": entry.rate,
                    "candidate": entry.candidate.state(),
                    "method": entry.candidate.method.state(),
                }
                for entry in self.entries
            ],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.rows.passes, self.objective.passes, rounds = state["passes"]
        if self.stepping and self.stepping.rounds:
            self.stepping.rounds.count = rounds
        self._hessians.restore(state["hessians"])
        for problem, referee in zip(self.problems, state["referees"], strict=True):
            problem.referee.restore(referee)
        for saved in state["entries"]:
            problem, rate = self.problems[saved["problem"]], saved["rate"]
            method = self.stepping.method(problem.penalty, rate) if self.stepping else self._newton(problem.penalty, 0)
            method.restore(saved["method"])
            candidate = self.entries.enter(problem, rate, method, self._options.optimizer.method != "auto")
            candidate.restore(saved["candidate"])
            candidate.reconsider()

    def _default_yardstick(self) -> Tolerance:
        if self._options.optimizer.method != "sgd":
            return Tolerance(rules.default_tolerance(self._options), self.constant.cost)
        fixed, with_unit_cost = (
            self.family.sampling_error(self.coordinates.size, self.rows.dataset.rows, cost) for cost in (0, 1)
        )
        tolerance = min(max(with_unit_cost - fixed, _TIGHTEST_SGD), _LOOSEST_SGD)
        return Tolerance(tolerance, self.constant.cost, min(fixed, _LOOSEST_SGD * self.constant.cost))

    def _rules(self, penalised: bool) -> StopRules:
        stop, optimizer, dataset = self._options.stop, self._options.optimizer, self.rows.dataset
        may_separate = self.family.has_labels and not penalised
        return StopRules(
            self._yardstick,
            use_tolerance=stop.tolerance != 0,
            **stop.model_dump(exclude={"tolerance", "max_time"}),
            deadline=self._started + seconds(stop.max_time) if stop.max_time else None,
            # One wrongly labelled row would alone cost more than this.
            separable_below=math.log(2) * dataset.least_weight / dataset.weight * (1 - 1e-9) * may_separate,
            rises_are_final=self.family.has_constant_curvature
            and optimizer.schedule == "constant"
            and not optimizer.momentum,
            stochastic=optimizer.method == "sgd",
        )

    def _constant_point(self) -> Point:
        theta = np.zeros(self.coordinates.size)
        theta[: self.coordinates.intercepts] = self.constant.predictor[: self.coordinates.intercepts]
        return self._held(theta), self.family.first_width(self.constant.cost)

    def _held(self, theta: Floats) -> Floats:
        """With the frozen coordinates at 0."""
        table = theta.reshape(-1, self.coordinates.classes)
        if self.coordinates.classes > 1 and self.frozen[:: self.coordinates.classes].all():
            table = table - table[:, :1]
        return np.where(self.frozen, 0.0, table.ravel())

    def _newton(self, penalty: ElasticNet, width: float, guesses: Sequence[Floats] = ()) -> Method:
        hessians = self._hessians if self._options.optimizer.method == "auto" else None
        return QuasiNewton(self.objective, penalty, self._yardstick, self.frozen, self.start, width, hessians, guesses)

    def _quasi_newton(self) -> list[Method]:
        penalties, constant = [problem.penalty for problem in self.problems], self._constant_point()
        if self._options.optimizer.method == "lbfgs":
            return [self._newton(penalty, constant[1]) for penalty in penalties]
        guesses = [constant] * len(penalties)
        if self.rows.dataset.sample_rows:
            guesses = starts.sample_fits(
                self.rows, self.coordinates, penalties, self.frozen, constant, self.constant.cost
            )
        push = starts.one_outcome_push(self.rows, self.coordinates, self.structure)
        return [
            self._newton(penalty, width, [guess if penalty.has_l1 or penalty.has_l2 else self._held(guess + push)])
            for penalty, (guess, width) in zip(penalties, guesses, strict=True)
        ]

    def _solver(self, penalty: ElasticNet) -> Callable[[Floats, Tolerance], Method]:
        def solver_from(theta: Floats, yardstick: Tolerance) -> Method:
            constant, width = self._constant_point()
            return QuasiNewton(
                self.objective, penalty, yardstick, self.frozen, theta, width, self._hessians, [constant]
            )

        return solver_from

    def chosen(self) -> Entry:
        """Of each penalty's rates, the one that got furthest; of those, the best on the validation rows."""
        running = [entry for entry in self.entries if not entry.dropped]
        if self.stepping:
            self.stepping.measure_exactly([entry.candidate for entry in running])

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
            return (
                entry.candidate.stopped_by == "divergence",
                float(validation_cost),
                -(entry.problem.l1 + entry.problem.l2),
            )

        by_penalty = ([entry for entry in running if entry.problem is problem] for problem in self.problems)
        return min((min(entries, key=progress) for entries in by_penalty), key=held_out)

    def judge(self, entry: Entry) -> tuple[Diagnosis, Advice]:
        candidate, saved, referee = entry.candidate, entry.saved, entry.problem.referee
        distance, sure = candidate.distance, True
        if candidate.stopped_by not in ("tolerance", "divergence", "separation"):
            distance, sure = referee.distance(saved)
        separable = candidate.stopped_by == "separation" or referee.separable

        def landscape() -> Spectrum | None:
            optimum = referee.optimum(candidate.first)
            return (
                self.stepping.landscape(entry.problem.penalty, saved.theta, optimum, self._hessians)
                if self.stepping
                else None
            )

        diagnosis = diagnose(case := Case(self._options, candidate, saved, distance, sure, separable, landscape))
        return diagnosis, remedy(case, diagnosis.verdict)

    def raw_coefficients(self, entry: Entry) -> Floats:
        """In the data's units. Where many sets of coefficients are equally good, this picks the conventional one."""
        raw = self.coordinates.raw(entry.saved.theta)
        if unpenalised := not (entry.problem.l1 or entry.problem.l2):
            raw = self.coordinates.against_references(raw)
        if self.coordinates.classes > 1 and unpenalised:
            raw -= raw[:, :1].copy()
        elif self.coordinates.classes > 1:
            raw[0] -= raw[0].mean()
        return raw
