"""The centre of gddist: from a source and options to a model and its verdict."""

import time
from collections.abc import Callable
from typing import NamedTuple

from gddist.core.messages import plural
from gddist.core.shared_settings import one_blas_thread
from gddist.engine import loading
from gddist.engine.precompile import compile_ahead
from gddist.engine.training_data import TrainingData
from gddist.execution.executor import Executor
from gddist.fit import head_start
from gddist.fit.monitor import DescentObserver, Monitor
from gddist.fit.problem import Problem
from gddist.fit.result import FitResult, conclude
from gddist.fit.solver import Solver
from gddist.model.fitted import FittedModel
from gddist.options.rules import with_defaults
from gddist.options.sections import FitOptions
from gddist.sources.source import Sources


class Resumption(NamedTuple):
    seconds: float  # of training so far
    restore: Callable[[Solver], None]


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
    early = None
    if not resumption and head_start.allowed(options, plan):
        with monitor.phase("head start", "learning from the first rows"):
            early = head_start.learn(executor, options, plan, monitor)
    with monitor.phase("load", sources.training.description):
        dataset = loading.load(executor, options, plan)
    started = early.started if early else time.perf_counter() - (resumption.seconds if resumption else 0.0)
    monitor.notices(dataset.notices)
    with monitor.phase("examine"):
        solver = Solver(Problem(TrainingData(executor, dataset), options, start), started)
        if resumption:
            resumption.restore(solver)
        elif early and not head_start.carry_on(early, solver):
            monitor.restarted("The rows read first are unlike the rest, so learning starts again on all of them.")
    monitor.notices(solver.problem.notices)
    monitor.prepared(plan, solver)
    return solver
