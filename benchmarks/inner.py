"""Parts of a run, timed inside one process against their floors."""

import statistics
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import gddist
from benchmarks.peers import Table
from gddist.engine import loading
from gddist.engine.block_cache import over_blocks
from gddist.engine.coordinates import Coordinates
from gddist.engine.objective import MeanLoss
from gddist.engine.training_data import TrainingData
from gddist.execution.connect import connect, open_connection
from gddist.job.load import load_job
from gddist.job.sources import open_sources


def in_turns(works, turns):
    seconds = {name: [] for name in works}
    for _ in range(turns + 1):
        for name, work in works.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def show(case, seconds):
    first = next(iter(seconds.values()))
    for name, value in seconds.items():
        print(f"| {case} | {name} | {value * 1e3:.4g} ms | {value / first:.2f}× | | |", flush=True)


@contextmanager
def loaded(settings):
    job = load_job(settings)
    with connect(job.cluster) as executor:
        plan = loading.plan(executor, job, open_sources(executor, job))
        rows = TrainingData(executor, loading.load(executor, job, plan))
        objective = MeanLoss(rows, Coordinates(rows.dataset, job.model), job.model.family)
        yield executor, objective, np.random.default_rng(0).normal(0, 0.1, len(objective.mean_squares))


def _read(workspace):
    def largest(blocks):
        return [(block.singles.view(np.uint32).max(), block.target.view(np.uint64).max()) for block, _ in blocks]

    return over_blocks(workspace, largest)


def one_pass(bench):
    from sklearn._loss import HalfBinomialLoss
    from sklearn.linear_model._linear_loss import LinearModelLoss

    job = bench.job("tall", {"loss": "logistic"})
    table, peer = Table(job), LinearModelLoss(HalfBinomialLoss(), fit_intercept=True)
    y = table.y.astype(np.float32)
    with loaded(job) as (executor, objective, theta):
        point = np.roll(theta, -1).astype(np.float32)

        def theirs():
            return peer.loss_gradient(point, table.x, y, n_threads=sum(executor.threads))[0]

        np.testing.assert_allclose(theirs(), objective.measure([(theta, 0.0)])[0].loss, rtol=1e-3)
        peer_seconds = in_turns({"scikit-learn": theirs}, 10)
        with threadpool_limits(1):
            ours = {"gddist": lambda: objective.measure([(theta, 0.0)]), "plain read": lambda: executor.each(_read)}
            show("pass", in_turns(ours, 30) | peer_seconds)
    seconds = {}
    for name, data in (("few_levels", {}), ("many_levels", {"hash": {f"c{j}": 1 << 19 for j in range(4)}})):
        with (
            threadpool_limits(1),
            loaded(bench.job(name, {"loss": "logistic", "l2": 1e-6}, data=data)) as (_, objective, theta),
        ):
            seconds |= in_turns(
                {f"{len(theta):,} coefficients": lambda o=objective, t=theta: o.measure([(t, 0.0)])}, 10
            )
    show("pass over levels", seconds)


def _tiny_job(bench, iterations, **sections):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(47, 2))
    frame = pd.DataFrame({"x0": x[:, 0], "x1": x[:, 1], "y": x @ [1, 2] + rng.normal(size=47)})
    frame.to_parquet(bench.work / "tiny.parquet", row_group_size=24)
    job = {
        "data": {"path": bench.work / "tiny.parquet", "target": "y"},
        "model": {"loss": "squared"},
        "optimizer": {"method": "gd", "learning_rate": 1e-5},
        "stop": {"max_iterations": iterations, "tolerance": 0},
        "output": bench.work,
    }
    return job | sections, np.c_[np.ones(47), (x - x.mean(axis=0)) / x.std(axis=0)], frame.y.to_numpy()


def overhead(bench):
    job, _, _ = _tiny_job(bench, 5_100, cluster={"workers": 2})
    steps = np.diff(gddist.submit(job).costs.seconds)
    with open_connection(load_job(job).cluster) as connection:
        client = connection.client
        tasks = in_turns({"16 empty Dask tasks": lambda: client.gather(client.map(int, range(16), pure=False))}, 100)
    show(
        "overhead",
        {"iterations 1 to 100": np.median(steps[:100]), "iterations 5,001 to 5,100": np.median(steps[-100:])} | tasks,
    )


def tiny(bench):
    iterations = 100_000
    job, x, y = _tiny_job(bench, iterations)

    def bare():
        theta, costs = np.zeros(3), []
        for _ in range(iterations + 1):
            error = x @ theta - y
            costs.append(error @ error / (2 * len(y)))
            theta -= 1e-5 / len(y) * (error @ x)
        return costs

    runs = []
    seconds = in_turns({"NumPy loop": bare, "gddist": lambda: runs.append(gddist.submit(job))}, bench.repeats)
    np.testing.assert_allclose(runs[-1].costs.cost, bare(), rtol=1e-9)
    show(
        "100,000 iterations",
        seconds | {"gddist": statistics.median(run.summary["seconds"]["train"] for run in runs[1:])},
    )
