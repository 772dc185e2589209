"""Lets sgd learn from the start of the files, before the rest of them are read."""

from dataclasses import replace

import numpy as np

from gddist.core.arrays import Floats
from gddist.core.errors import InvalidInput
from gddist.engine import loading as data
from gddist.engine.objective import TrainingData
from gddist.execution.executor import Executor
from gddist.fit.fitting import Fitting
from gddist.fit.starts import earlier_start
from gddist.model.fitted import FittedModel
from gddist.optim.stochastic import StochasticDescent
from gddist.options.sections import FitOptions, Stop
from gddist.service.recorder import Recorder

_LEAST_ROWS = 2_000_000
_SHARE, _MOST_ROWS, _MOST_BYTES = 1 / 8, 1 << 20, 256 << 20
_ALIKE = 0.03  # how far the cost on all rows may be from that on the first, as a share of the constant model's


def allowed(options: FitOptions, plan: data.DataPlan) -> bool:
    """Not if the job prescribes its steps, since they are in units that come from all the rows, or if the features
    need a pass of their own."""
    optimizer = options.optimizer
    return (
        (optimizer.method, optimizer.learning_rate, optimizer.init) == ("sgd", "auto", "zeros")
        and optimizer.shuffle
        and options.stop.max_iterations is None
        and len(options.model.penalties) == 1
        and not (options.data.bins or options.data.interactions)
        and plan.catalog.rows >= _LEAST_ROWS
    )


def learn(executor: Executor, options: FitOptions, plan: data.DataPlan, recorder: Recorder) -> Fitting | None:
    """One pass over a few of the rows, on a executor that is then given up."""
    count = int(min(plan.catalog.rows * _SHARE, _MOST_ROWS, _MOST_BYTES / plan.design.row_bytes))
    one_pass = options.model_copy(update={"stop": Stop(tolerance=0, max_passes=1, max_time=options.stop.max_time)})
    try:
        rows = TrainingData(executor, data.load(executor, options, replace(plan, validation_catalog=None), only=count))
        early = Fitting(rows, one_pass, None, recorder.started)
    except InvalidInput:  # they may all have one label, say. A real fault will show again
        return None
    early.run(recorder)
    early.chosen()  # its exact cost is taken while its rows are still there
    return early


def carry_on(early: Fitting, fitting: Fitting) -> bool:
    """Hands the head start's candidates to the fit of all the rows, unless its own rows prove unlike those."""
    leader, (problem,), stepping = early.chosen(), fitting.problems, fitting.stepping
    assert stepping
    assert stepping.rounds
    assert leader.rate
    if leader.candidate.stopped_by not in ("max_passes", "max_time"):
        return False
    model = FittedModel(
        early.rows.dataset.encoding, early.coordinates.raw(leader.saved.theta), early.constant.predictor
    )
    try:
        theta: Floats = earlier_start(fitting.rows, fitting.coordinates, model)[0]
    except InvalidInput:
        return False
    method, start = stepping.method(problem.penalty, leader.rate), np.zeros_like(theta)
    assert isinstance(method, StochasticDescent)
    measured = fitting.objective.measure([(start, 0.0), (theta, 0.0)])
    first = method.exactly(leader.candidate.first._replace(theta=start), measured[0])
    now = method.exactly(leader.saved._replace(theta=theta), measured[1])
    overfit = 2 * fitting.family.sampling_error(early.coordinates.size, early.rows.dataset.rows, now.cost)
    if not abs(now.cost - leader.saved.cost) <= _ALIKE * fitting.constant.cost + overfit:
        return False
    share = early.rows.dataset.rows / fitting.rows.dataset.rows
    method.carry_on(leader.candidate.method, now, share * stepping.rounds.per_pass)
    for entry in early.entries:
        candidate = fitting.entries.enter(problem, entry.rate, method if entry is leader else entry.candidate.method)
        candidate.restore(entry.candidate.state() | {"learned": share})
        if entry is leader:
            candidate.recheck(first, now)
    return True
