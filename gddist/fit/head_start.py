"""Lets sgd learn from the start of the files, before the rest of them are read."""

import time

import numpy as np

from gddist.core.errors import InvalidInput
from gddist.engine import block_cache, loading
from gddist.engine.training_data import TrainingData
from gddist.execution.executor import Executor
from gddist.execution.workspace import Workspace
from gddist.fit.candidates import add_candidate
from gddist.fit.monitor import DescentObserver, Monitor
from gddist.fit.penalties import needs_estimates
from gddist.fit.problem import Problem
from gddist.fit.solver import Solver
from gddist.fit.starts import earlier_start
from gddist.model.fitted import FittedModel
from gddist.optim.stochastic import StochasticDescent
from gddist.options.rules import penalty_count
from gddist.options.sections import FitOptions, Stop

_LEAST_ROWS = 2_000_000
_SHARE, _MOST_ROWS, _MOST_BYTES = 1 / 8, 1 << 20, 256 << 20
_ALIKE = 0.03  # how far the cost on all rows may be from that on the first, as a share of the constant model's


def allowed(options: FitOptions, plan: loading.DataPlan) -> bool:
    """Whether to take a head start. Not if the job prescribes its steps, since they are in units that come from all
    the rows, or if the features need a pass of their own."""
    optimizer = options.optimizer
    return (
        (optimizer.method, optimizer.learning_rate, optimizer.init) == ("sgd", "auto", "zeros")
        and optimizer.shuffle
        and options.stop.max_iterations is None
        and penalty_count(options.model) == (1, 1)
        and not needs_estimates(options.model)
        and (options.model.l2 != "auto" or all(term.is_dense for term in plan.design.terms))
        and not (options.data.bins or options.data.interactions)
        and plan.sources.training.rows >= _LEAST_ROWS
    )


def learn(executor: Executor, options: FitOptions, plan: loading.DataPlan, monitor: Monitor) -> Solver | None:
    """Makes one pass over a few of the rows, which are then unloaded."""
    count = int(min(plan.sources.training.rows * _SHARE, _MOST_ROWS, _MOST_BYTES / plan.design.row_bytes))
    one_pass = options.model_copy(update={"stop": Stop(tolerance=0, max_passes=1, max_time=options.stop.max_time)})
    started = time.perf_counter()
    try:
        data = TrainingData(executor, loading.load(executor, options, plan, only=count))
        early = Solver(Problem(data, one_pass), started)
    except InvalidInput:  # they may all have one label, say
        if not all(executor.each(_is_open)):  # a row or a file is at fault, which has stopped the workers
            raise
        executor.each(block_cache.clear)
        return None
    early.run(DescentObserver(monitor, early, counts_passes=False))
    early.best()  # its exact cost is taken while its rows are still there
    executor.each(block_cache.clear)
    return early


def _is_open(workspace: Workspace) -> bool:
    return workspace.is_open


def carry_on(early: Solver, solver: Solver) -> bool:
    """Gives the head start's candidates to the fit of all the rows, unless its own rows prove unlike those."""
    leader, (cost,), rated = early.best(), solver.costs, solver.rated
    small, problem = early.problem, solver.problem
    assert rated
    assert rated.rounds
    assert leader.rate
    if leader.descent.stopped_by not in ("max_passes", "max_time"):
        return False
    model = FittedModel(
        small.data.dataset.encoding, small.coordinates.raw(leader.saved.theta), small.constant.predictor
    )
    try:
        theta, _ = earlier_start(problem.data, problem.coordinates, model)
    except InvalidInput:
        return False
    method, start = rated.method(cost.penalty, leader.rate), np.zeros_like(theta)
    assert isinstance(method, StochasticDescent)
    measured = problem.objective.measure([(start, 0.0), (theta, 0.0)])
    first = method.exactly(leader.descent.first._replace(theta=start), measured[0])
    now = method.exactly(leader.saved._replace(theta=theta), measured[1])
    overfit = 2 * problem.family.sampling_error(small.coordinates.size, small.data.dataset.rows, now.cost)
    if not abs(now.cost - leader.saved.cost) <= _ALIKE * problem.constant.cost + overfit:
        return False
    share = small.data.dataset.rows / problem.data.dataset.rows
    method.carry_on(leader.descent.method, now, share * rated.rounds.per_pass)
    for candidate in early.candidates:
        own_method = method if candidate is leader else candidate.descent.method
        descent = add_candidate(solver.candidates, cost, candidate.rate, own_method)
        descent.restore(candidate.descent.state())
        descent.learned = share
        if candidate is leader:
            descent.recheck(first, now)
        else:  # their models have other coefficients, and only their logs are kept
            descent.last = descent.last._replace(theta=start)
    return True
