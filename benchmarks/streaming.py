"""SGD, data beyond memory, and the learning-rate sweep."""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
from reference import row_loss
from scipy.special import logit

import gddist
from benchmarks.categories import click_files
from benchmarks.inner import in_turns
from benchmarks.peers import Table, sgd_classifier
from benchmarks.processes import race, show, timed
from gddist.progress import Progress

LOGISTIC, SMALL_MEMORY = {"loss": "logistic"}, {"memory": "800MB"}
_CACHED_ROWS = 1_000_000
_TIME_TO_FIRST_COST = """
import os, sys, gddist, gddist.service.process, gddist.progress
class Exit(gddist.progress.Progress):
    def iteration(self, *_): os._exit(0)
with gddist.service.process.as_command():
    gddist.submit(sys.argv[1], progress=Exit())
"""


def sgd(bench):
    best = json.loads(timed(bench.submit(bench.job("tall", LOGISTIC)))[2])["cost"]
    job = bench.job("tall", LOGISTIC, optimizer={"method": "sgd"})
    bench.against("sgd to a 1e-4 gap", job, ["scikit-learn SGD", "dask-ml Incremental"], within=1e-4, best=best)
    first = {"gddist": [sys.executable, "-c", _TIME_TO_FIRST_COST, bench.saved(job)]}
    show("sgd's first logged cost", race(first, bench.repeats), [""])


def clicks(bench):
    """One pass, scored on other files."""
    (training, held_out), script = click_files(bench), [sys.executable, Path(__file__).with_name("vowpal_wabbit.py")]
    job = {"data": {"path": training, "target": "y"}, "model": LOGISTIC, "output": str(bench.work)}
    job |= {"optimizer": {"method": "sgd"}, "stop": {"max_passes": 1}}
    commands = {"gddist": bench.submit(job)[:-1], "Vowpal Wabbit": [*script, "train", bench.work, *training]}
    results, rows = race(commands, bench.repeats), pq.read_table(held_out)
    timed([*script, "predict", bench.work, *held_out])
    model = gddist.Run.open(json.loads(results["gddist"][2])["run_dir"]).model
    etas = logit(np.asarray(model.predict(rows))), np.loadtxt(bench.work / "eta")
    losses = [row_loss("logistic", rows["y"].to_numpy().astype(float), eta, None)[0].mean() for eta in etas]
    show("one pass of sgd on clicks", results, [f"held-out loss {loss:.5f}" for loss in losses])


def three_passes(bench):
    """The census table is left out unless it has been put among the data as adult.parquet, with its label last."""
    jobs = {"mixed": bench.job("mixed", {"loss": "poisson"})}
    if (adult := bench.data / "adult.parquet").exists():
        data = {"path": str(adult), "target": pq.read_schema(adult).names[-1]}
        jobs["adult"] = {"data": data, "model": LOGISTIC, "output": str(bench.work)}
    for name, job in jobs.items():
        run = gddist.submit(job, ["optimizer.method=sgd", "stop.max_passes=3", "stop.tolerance=0"]).summary
        best = gddist.submit(job | {"model": job["model"] | {"l2": run["penalties"] or 0}}).summary["cost"]
        seconds = sum(run["seconds"].values())
        print(f"| three passes of sgd | {name} | {seconds:.2f} s | | | gap {1 - best / run['cost']:.0e} |", flush=True)


class _BytesRead(Progress):
    """By this process's children, as each phase starts."""

    def __init__(self):
        self.before = {}

    def phase(self, name, detail=""):
        self.before[name] = sum(child.io_counters().read_chars for child in psutil.Process().children(recursive=True))


def bytes_read(bench):
    read = {}
    for workers in (1, 4):
        cluster = {"workers": workers, "threads": 1}
        job = bench.job("tall", LOGISTIC, optimizer={"method": "sgd"}, stop={"max_passes": 1}, cluster=cluster)
        gddist.submit(job, progress=(counter := _BytesRead()))
        read[workers] = counter.before["judge"] - counter.before["load"]
    for workers, count in read.items():
        print(f"| bytes that sgd reads | {workers} workers | | {count / read[1]:.2f}× | | {count / 1e6:,.0f} MB |")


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
