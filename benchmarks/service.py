"""The service: many jobs on one cluster, the price of checkpoints, and listing a large store."""

import itertools
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
from services import Servers, eventually

import gddist
from benchmarks.processes import GDDIST, race, show
from gddist.runs.journal import Journal
from gddist.service.recorder import Recorder

LOGISTIC = {"loss": "logistic"}


def _row(case, what, figure, note=""):
    print(f"| {case} | {what} | {figure} | | | {note} |", flush=True)


def many_jobs(bench):
    with Servers(bench.work, workers=2, env={"GDDIST_TIMEOUT": "30"}) as servers:
        job = bench.job("small", LOGISTIC, cluster={"address": servers.address})
        slow = bench.saved(job | {"optimizer": {"method": "gd"}, "stop": {"tolerance": 0, "max_iterations": 1500}})
        started, words = time.perf_counter(), [GDDIST, "submit", slow, "--detach", "--json"]
        submitters = [subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(20)]
        runs = [gddist.Run.open(json.loads(one.communicate()[0])["run_dir"]).wait() for one in submitters]
        models, seconds = {run.folder.read("model.json") for run in runs}, time.perf_counter() - started
        _row("20 jobs at once", f"{len(models)} distinct model", f"{seconds:.0f} s", f"{_most_at_once(runs)} at a time")

        job = bench.job("skewed", {"loss": "squared"}, cluster={"address": servers.address})
        for number in range(1, 201):
            if gddist.submit(job, detach=True).wait().summary["verdict"] != "converged":
                sys.exit(f"Job {number} did not converge.")
            if number in (1, 10, 50, 100, 200):
                eventually(lambda: not any(servers.client.has_what().values()))
                time.sleep(1)
                sizes = [psutil.Process(worker.pid).memory_info().rss / 1e6 for worker in servers.workers.values()]
                _row("200 jobs in a row", f"after {number}", " and ".join(f"{size:.0f} MB" for size in sizes))


def _most_at_once(runs):
    """By when each run first and last wrote a result of its own: its inputs once loaded, and its summary."""
    times = [
        ((Path(run.folder.url) / name).stat().st_mtime, change)
        for run in runs
        for name, change in (("_state/inputs.json", 1), ("summary.json", -1))
    ]
    return max(itertools.accumulate(change for _, change in sorted(times)))


def checkpoints(bench):
    """The time inside checkpoints and log rows, and the CPU time of heartbeats, which wait on a thread of their own."""
    hashed = {"hash": {f"c{j}": 1 << 19 for j in range(4)}}
    limited = {"stop": {"tolerance": 0, "max_time": "20s"}}
    jobs = {
        "gd on tall": bench.job("tall", LOGISTIC, optimizer={"method": "gd"}, **limited),
        "1.2M coefficients": bench.job("many_levels", LOGISTIC | {"l2": 1e-6}, data=hashed),
        "the same, by lbfgs": bench.job(
            "many_levels",
            LOGISTIC | {"l2": 1e-9},
            data=hashed,
            optimizer={"method": "lbfgs"},
            stop={"tolerance": 0, "max_time": "45s"},
        ),
        "wide": bench.job("wide", LOGISTIC),
    }
    for name, job in jobs.items():
        spent, started = [], time.perf_counter()
        with (
            _timing(Recorder, "checkpoint", spent),
            _timing(Recorder, "iteration", spent),
            _timing(Journal, "publish", spent, time.thread_time),
        ):
            gddist.submit(job)
        seconds = time.perf_counter() - started
        _row("checkpoints and logs", name, f"{sum(spent):.2f} s of {seconds:.1f} s", f"{sum(spent) / seconds:.1%}")


def _timing(kind, method, spent, clock=time.perf_counter):
    usual = getattr(kind, method)

    def timed(*args):
        started = clock()
        usual(*args)
        spent.append(clock() - started)

    return mock.patch.object(kind, method, timed)


def listing(bench):
    summary = Path(gddist.submit(bench.job("small", LOGISTIC)).folder.url) / "summary.json"
    for number in range(1000):
        (folder := bench.work / "store" / f"run-{number}").mkdir(parents=True)
        shutil.copy(summary, folder)
    commands = {"--help": [GDDIST, "--help"], "list": [GDDIST, "list", "--store", bench.work / "store"]}
    results = race(commands, 3 * bench.repeats)
    show("1,000 runs", results, ["", f"{len(results['list'][2].splitlines()) - 1:,} listed"])
