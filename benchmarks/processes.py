"""Whole processes, from Parquet to a result on disk, taken in turns."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.costs import costs_of
from benchmarks.datasets import ensure

GDDIST = str(Path(sys.executable).parent / "gddist")
SAME_COST = 1e-5  # how far above the least cost a peer may stop
_NEWTON, _LBFGS = "scikit-learn newton", "scikit-learn lbfgs"
_LOGISTIC = {"loss": "logistic"}
_LAYOUTS = ("one_file", "2000_files", "float64", "integers", "nulls", "weights", "zstd", "3_features", "rare")
_LAYOUTS += ("correlated", "lists")
_TIGHTER = {"rare": 1e-6, "correlated": 1e-5}  # the peers' tolerance, where their usual one stops too far off
_MIXED = {"loss": "poisson", "l2": 1e-6}

# case: data set, the job's model section, peers
FITS = {
    "small": ("small", _LOGISTIC, [_NEWTON, "glum"]),
    "tall": ("tall", _LOGISTIC, [_NEWTON, _LBFGS, "glum"]),
    "linear": ("linear", {"loss": "squared"}, ["scikit-learn Ridge", "glum"]),
    "wide": ("wide", _LOGISTIC, [_NEWTON, _LBFGS]),
    "mixed": ("mixed", _MIXED, ["glum"]),
    "small-dask": ("small", _LOGISTIC, ["dask-ml lbfgs", "dask-ml newton"]),
    "tall-dask": ("tall", _LOGISTIC, ["dask-ml lbfgs", "dask-ml newton"]),
    "tall-spark": ("tall", _LOGISTIC, ["Spark"]),
    **{name: (name, _LOGISTIC, [_NEWTON, _LBFGS, "glum"]) for name in _LAYOUTS},
    "5000_features": ("5000_features", _LOGISTIC | {"l2": 1e-3}, [_LBFGS]),
    "20_classes": ("20_classes", {"loss": "multinomial"}, [_LBFGS]),
    "l1": ("zstd", _LOGISTIC | {"l1": 1e-3}, ["glum"]),
    "poisson": ("counts", {"loss": "poisson"}, [_NEWTON, _LBFGS, "glum"]),
    "gamma": ("amounts", {"loss": "gamma"}, [_NEWTON, _LBFGS, "glum"]),
    "tweedie": ("premiums", {"loss": "tweedie"}, [_NEWTON, _LBFGS, "glum"]),
    "multinomial": ("classes", {"loss": "multinomial"}, [_NEWTON, _LBFGS]),
    "huber": ("skewed", {"loss": "huber"}, ["SciPy"]),
    "absolute": ("skewed", {"loss": "absolute"}, ["statsmodels"]),
    "quantile": ("skewed", {"loss": "quantile", "quantile": 0.9}, ["statsmodels"]),
}


def timed(command):
    """Seconds, peak bytes and stdout. A small parent starts the command, so that ours doesn't count in its peak."""
    parent = "import os, subprocess as s, sys, time; t = time.time(); r = s.run(sys.argv[1:]); t = time.time() - t;"
    parent += "import resource as R; print('\\n', t, R.getrusage(R.RUSAGE_CHILDREN).ru_maxrss); sys.exit(r.returncode)"
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        [sys.executable, "-c", parent, *map(str, command)], capture_output=True, text=True, env=environment
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    output, seconds, kilobytes = (
        done.stdout.rsplit(maxsplit=2) if len(done.stdout.split()) > 2 else ["", *done.stdout.split()]
    )
    return float(seconds), int(kilobytes) * 1024, output


def race(commands, repeats):
    """Each command's median seconds, greatest peak and last output. A first turn, not counted, fills the caches."""
    turns = {name: [] for name in commands}
    timed(next(iter(commands.values())))
    for _ in range(repeats):
        for name, command in commands.items():
            turns[name].append(timed(command))
    return {
        name: (statistics.median(run[0] for run in runs), max(run[1] for run in runs), runs[-1][2])
        for name, runs in turns.items()
    }


def show(case, results, notes):
    first = next(iter(results.values()))[0]
    for (name, (seconds, peak, _)), note in zip(results.items(), notes, strict=True):
        print(
            f"| {case} | {name} | {seconds:.2f} s | {seconds / first:.2f}× | {peak / 1e6:,.0f} MB | {note} |",
            flush=True,
        )


class Bench:
    def __init__(self, data: Path, work: Path, repeats: int):
        self.data, self.work, self.repeats = data, work, repeats

    def job(self, dataset, model, **sections):
        job = {
            "data": {"path": str(ensure(self.data, dataset)), "target": "y"},
            "model": model,
            "output": str(self.work),
        }
        if dataset == "mixed":
            job["data"]["exposure"] = "exposure"
        if dataset == "weights":
            job["data"]["weight"] = "w"
        return job | {name: job.get(name, {}) | section for name, section in sections.items()}

    def saved(self, job):
        (path := self.work / f"job-{time.time_ns()}.json").write_text(json.dumps(job))
        return path

    def submit(self, job):
        return [GDDIST, "submit", self.saved(job), "--json", "--require-converged"]

    def peer(self, name, job):
        return [sys.executable, "-m", "benchmarks.peers", name, self.saved(job), self.work / f"{name}.json"]

    def fit(self, case):
        dataset, model, peers = FITS[case]
        self.against(case, self.job(dataset, model), peers)

    def against(self, case, job, peers, within=SAME_COST, best=None):
        tolerance = {"tolerance": _TIGHTER[case]} if case in _TIGHTER else {}
        results = race(
            {"gddist": self.submit(job)} | {peer: self.peer(peer, job | tolerance) for peer in peers}, self.repeats
        )
        files = [
            Path(json.loads(results["gddist"][2])["run_dir"]) / "model.json",
            *(self.work / f"{p}.json" for p in peers),
        ]
        costs = costs_of(job, [json.loads(path.read_text()) for path in files])
        gaps = costs / (best or costs.min()) - 1
        show(case, results, [f"gap {gap:.0e}" for gap in gaps])
        if gaps.max() > within:
            print(
                f"{case}: the costs differ by more than {within}, which flatters the times of those that stopped short."
            )

    def variants(self, case, jobs):
        """gddist against itself."""
        results = race({name: self.submit(job) for name, job in jobs.items()}, self.repeats)
        summaries = [json.loads(output) for *_, output in results.values()]
        show(case, results, [f"{s['passes']} passes, {s['free_coefficients']:,} coefficients" for s in summaries])

    def path(self):
        held_out, strengths = {"validation": 0.1}, np.logspace(-7, -2.5, 10).tolist()
        for dataset, model, key in (("mixed", _MIXED, "l2"), ("tall", _LOGISTIC, "l1")):
            one, ten = (self.job(dataset, model | {key: value}, data=held_out) for value in (1e-6, strengths))
            self.variants(f"path on {dataset}", {"one fit": one, f"10 values of {key}": ten})

    def folds(self):
        jobs = {"one fit": self.job("tall", _LOGISTIC)}
        self.variants(
            "folds on tall", jobs | {"five folds": self.job("tall", _LOGISTIC, data={"validation": {"folds": 5}})}
        )

    def workers(self):
        self.against("tall, two worker processes", self.job("tall", _LOGISTIC, cluster={"workers": 2}), ["glum"])

    def hashing(self):
        job = self.job("many_levels", _LOGISTIC | {"l2": 1e-6}, data={"hash": {f"c{j}": 1 << 19 for j in range(4)}})
        peer = "scikit-learn hashed"
        results = race({"gddist": self.submit(job), peer: self.peer(peer, job)}, self.repeats)
        ends = json.loads(results["gddist"][2]), json.loads((self.work / f"{peer}.json").read_text())
        show("hashing", results, [f"cost {end['cost']:.5f}" for end in ends])

    def evaluate(self):
        job, peer = self.job("tall", _LOGISTIC), "scikit-learn evaluate"
        run = json.loads(timed(self.submit(job))[2])["run_dir"]
        commands = {"gddist": [GDDIST, "evaluate", run, job["data"]["path"], "--json"]}
        results = race(commands | {peer: self.peer(peer, job | {"model_file": f"{run}/model.json"})}, self.repeats)
        ends = json.loads(results["gddist"][2]), json.loads((self.work / f"{peer}.json").read_text())
        show("evaluate", results, [f"loss {end['loss']:.6f}, AUC {end['auc']:.6f}" for end in ends])

    def python(self):
        """A script that calls the API, against the command and the fastest peer."""
        for dataset, peer in (("small", _NEWTON), ("tall", "glum")):
            job = self.job(dataset, _LOGISTIC)
            script = [sys.executable, "-c", "import gddist, sys; gddist.submit(sys.argv[1]).model", self.saved(job)]
            commands = {"API": script, "command": self.submit(job), peer: self.peer(peer, job)}
            show(f"{dataset} from Python", race(commands, self.repeats), ["", "", ""])

    def first_run(self):
        for dataset, model in (("small", _LOGISTIC), ("tall", _LOGISTIC), ("mixed", _MIXED)):
            command = self.submit(self.job(dataset, model))
            cold = ["sh", "-c", 'NUMBA_CACHE_DIR=$(mktemp -d -p "$0") exec "$@"', self.work, *command]
            show(f"first run, {dataset}", race({"compiled": command, "compiling": cold}, self.repeats), ["", ""])

    def predict(self):
        job = self.job("tall", _LOGISTIC)
        run, ours, theirs = json.loads(timed(self.submit(job))[2])["run_dir"], self.work / "ours", self.work / "theirs"
        commands = {
            "gddist": [GDDIST, "predict", run, job["data"]["path"], "--output", ours, "--overwrite"],
            "scikit-learn": self.peer(
                "scikit-learn predict", job | {"model_file": f"{run}/model.json", "predictions": str(theirs)}
            ),
        }
        results = race(commands, self.repeats)
        difference = np.abs(
            np.subtract(*(pq.read_table(path)["prediction"].to_numpy() for path in (ours, theirs)))
        ).max()
        show("predict", results, ["", f"differs by {difference:.0e}"])
        if difference > 1e-4:
            sys.exit("predict: the predictions differ.")
