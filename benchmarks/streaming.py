"""SGD, data beyond memory, and the learning-rate sweep."""

import json
import math
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import gddist
from benchmarks.inner import in_turns
from benchmarks.peers import Table, sgd_classifier
from benchmarks.processes import timed

LOGISTIC, SMALL_MEMORY = {"loss": "logistic"}, {"memory": "800MB"}
_CACHED_ROWS = 1_000_000
_TIME_TO_MODEL = """
import sys, time, gddist, gddist.service.process, gddist.progress
class Clock(gddist.progress.Progress):
    def iteration(self, *_): self.last = time.time()
with gddist.service.process.as_command():
    print(gddist.submit(sys.argv[1], progress=(clock := Clock())).summary["cost"], time.time() - clock.last)
"""


def sgd(bench):
    best = json.loads(timed(bench.submit(bench.job("tall", LOGISTIC)))[2])["cost"]
    job = bench.job("tall", LOGISTIC, optimizer={"method": "sgd"})
    bench.against("sgd to a 1e-4 gap", job, ["scikit-learn SGD", "dask-ml Incremental"], within=1e-4, best=best)
    reached = []
    for _ in range(bench.repeats):
        seconds, _, output = timed([sys.executable, "-c", _TIME_TO_MODEL, bench.saved(job)])
        cost, checking = map(float, output.split())
        reached.append(seconds - checking if cost / best - 1 < 1e-4 else math.inf)
    print(f"| sgd to a 1e-4 gap | gddist has the model, not yet checked | {statistics.median(reached):.2f} s | | | |")


def _vowpal_wabbit(bench, table):
    """Seconds per row from its cache, with plain updates, which are its fastest."""
    import vowpalwabbit

    frame = pd.DataFrame(table.x[:_CACHED_ROWS]).round(4).astype(str)
    lines = pd.Series(np.where(table.y[:_CACHED_ROWS], "1 |", "-1 |")).str.cat(
        [f"{j}:" + frame[j] for j in frame], sep=" "
    )
    (bench.work / "rows.vw").write_text("\n".join(lines))

    def one_pass():
        options = (
            f"-d {bench.work}/rows.vw --cache_file {bench.work}/cache --sgd -l 0.002 --loss_function logistic --quiet"
        )
        vowpalwabbit.Workspace(options).finish()

    return in_turns({"": one_pass}, bench.repeats)[""] / _CACHED_ROWS


def rows_per_second(bench):
    stop = {"max_passes": 1, "tolerance": 0}
    job = bench.job(
        "tall", LOGISTIC, optimizer={"method": "sgd", "learning_rate": 0.003}, stop=stop, cluster={"threads": 1}
    )
    table, ours, theirs = Table(job, order="C"), [], []
    for _ in range(bench.repeats):
        seconds = gddist.submit(job).costs.seconds
        ours.append(seconds.diff().median() * (len(seconds) - 1))  # the median round has no exact check
        started = time.perf_counter()
        sgd_classifier(shuffle=True).set_params(average=False).fit(table.x, table.y)
        theirs.append(time.perf_counter() - started)
    per_row = {
        "gddist": statistics.median(ours) / len(table.y),
        "scikit-learn, shuffled": statistics.median(theirs) / len(table.y),
    }
    for name, seconds in (per_row | {"Vowpal Wabbit": _vowpal_wabbit(bench, table)}).items():
        print(
            f"| sgd on one core | {name} | {1e-6 / seconds:.1f}M rows/s | {seconds / per_row['gddist']:.2f}× | | |",
            flush=True,
        )


def memory(bench):
    """Ten links to each file make ten times the rows."""
    tall = bench.job("tall", LOGISTIC, cluster=SMALL_MEMORY)
    (tenfold := bench.work / "tenfold").mkdir()
    for copy in range(10):
        for file in Path(tall["data"]["path"]).iterdir():
            os.symlink(file, tenfold / f"{copy}-{file.name}")
    for method in ("auto", "sgd"):
        job = tall | {"optimizer": {"method": method}}
        bench.variants(
            f"{method} in 800MB", {"10M rows": job, "100M rows": job | {"data": job["data"] | {"path": str(tenfold)}}}
        )


def sweep(bench):
    ladder = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
    for case, cluster in (("rates in memory", {}), ("rates streamed", SMALL_MEMORY)):
        seconds = {}
        for name, rates in (("one", 0.3), ("eight", ladder)):
            job = bench.job(
                "tall",
                LOGISTIC,
                optimizer={"method": "gd", "learning_rate": rates},
                stop={"max_iterations": 9},
                cluster=cluster,
            )
            run = gddist.Run.open(json.loads(timed(bench.submit(job)[:-1])[2])["run_dir"])
            seconds[name] = run.costs.groupby("iteration").seconds.last().diff().median()
        for name, value in seconds.items():
            print(f"| {case} | {name} | {value * 1e3:.0f} ms a pass | {value / seconds['one']:.2f}× | | |", flush=True)
    job = bench.job("tall", LOGISTIC, optimizer={"method": "gd"})
    best = json.loads(timed(bench.submit(job))[2])["learning_rate"]
    bench.variants(
        "gd", {f"rate {best}": job | {"optimizer": {"method": "gd", "learning_rate": best}}, "rate auto": job}
    )
