"""The centre of gddist: from a source and options to a model and its verdict."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from gddist.core.messages import plural
from gddist.core.shared_settings import one_blas_thread
from gddist.engine import loading
from gddist.engine.precompile import compile_ahead
from gddist.engine.training_data import TrainingData
from gddist.execution.executor import Executor
from gddist.fit.folds import CrossValidatingSolver
from gddist.fit.monitor import DescentObserver, Monitor
from gddist.fit.penalties import Estimates, estimate, may_stream_strengths, needs_estimates
from gddist.fit.problem import Problem
from gddist.fit.result import FitResult, conclude
from gddist.fit.shrinkage import ShrunkTerms, shrinkage_notices
from gddist.fit.solver import Solver
from gddist.model.fitted import FittedModel
from gddist.options.rules import with_defaults
from gddist.options.sections import FitOptions
from gddist.options.values import seconds
from gddist.sources.source import Sources

_ESTIMATING_TIME = 0.5  # of stop.max_time, at most


class Resumption(NamedTuple):
    seconds: float  # of training so far
    state: dict[str, Any]  # a solver's
    restoring: Callable[[], AbstractContextManager[None]]  # explains the errors that a damaged state causes


def fit(
    sources: Sources,
    options: FitOptions,
    executor: Executor,
    start: FittedModel | None = None,
    monitor: Monitor | None = None,
    resumption: Resumption | None = None,
) -> FitResult:
    """Loads the rows onto the executor, minimises the cost, and judges the model. It writes nothing.

    `start` is a model to start from. Raises InvalidInput for options or rows that can't be fitted.
    """
    options, monitor = with_defaults(options), monitor or Monitor()
    with one_blas_thread():
        solver = _prepare(sources, options, executor, start, monitor, resumption)
        size = plural(solver.problem.coordinates.size, "coefficient")
        with monitor.phase("train", f"{size}, method {options.optimizer.method}"), monitor.solving(solver):
            solver.run(DescentObserver(monitor, solver))
        if solver.streams_strengths:
            monitor.notices(shrinkage_notices(solver.estimates.shrunk))
        with monitor.phase("judge"):
            result = conclude(solver)
    monitor.notices(result.notices)
    return result


def _prepare(
    sources: Sources,
    options: FitOptions,
    executor: Executor,
    start: FittedModel | None,
    monitor: Monitor,
    resumption: Resumption | None,
) -> Solver:
    with monitor.phase("plan"):
        plan = loading.plan(executor, options, sources)
        executor.each(compile_ahead, options.model.family)
    with monitor.phase("load", sources.training.description):
        dataset = loading.load(executor, options, plan)
    started = time.perf_counter() - (resumption.seconds if resumption else 0.0)
    monitor.notices(dataset.notices)
    with monitor.phase("examine"):
        problem = Problem(TrainingData(executor, dataset), options, start)
    monitor.notices(problem.notices)
    solver = resumed_solver(problem, started, resumption) if resumption else new_solver(problem, started, monitor)
    if not solver.streams_strengths:
        monitor.notices(shrinkage_notices(solver.estimates.shrunk))
    monitor.prepared(plan, solver)
    return solver


def _solver(problem: Problem, started: float, estimates: Estimates) -> Solver:
    return (CrossValidatingSolver if problem.options.data.folds else Solver)(problem, started, estimates)


def new_solver(problem: Problem, started: float, monitor: Monitor) -> Solver:
    if not needs_estimates(problem.options.model):
        return _solver(problem, started, Estimates())
    if may_stream_strengths(problem.options):
        return _solver(problem, started, Estimates(ShrunkTerms(problem).first_guesses()))
    max_time = problem.options.stop.max_time

    def between_passes() -> bool:
        monitor.between_rounds()
        return not max_time or time.perf_counter() - started < _ESTIMATING_TIME * seconds(max_time)

    with monitor.phase("estimate", "the penalties"):
        return _solver(problem, started, estimate(problem, between_passes))


def resumed_solver(problem: Problem, started: float, resumption: Resumption) -> Solver:
    with resumption.restoring():
        solver = _solver(problem, started, Estimates(**resumption.state.get("estimates", {})))  # format 1 has none
        solver.restore(resumption.state)
    return solver
