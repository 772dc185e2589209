"""Writes the run folders that test_released.py holds every later release to, with this release's own answers.

Run it once for a release, with that release installed, from outside any checkout:

    python /path/to/tests/released/freeze.py 0.1.0

It works in /srv/gddist, which must not exist yet, so that the stored paths are nobody's in particular. The result goes
to a new folder beside this file. A folder that has been frozen is never written again.
"""

import datetime
import decimal
import json
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import gddist

ROOT = Path("/srv/gddist")
STORE = ROOT / "store"
MODIFIED = 1_700_000_000  # every data file's time, which git doesn't keep and a resume checks

NUMBERS = ["single", "double", "integer", "flag", "money"]
FEW = ["single", "double", "colour"]


def job(loss, target, features, data=None, model=None, path="train.parquet", **sections):
    data = {"path": f"../data/{path}", "target": target, "features": features} | (data or {})
    return {"data": data, "model": {"loss": loss} | (model or {}), **sections}


FINISHED = {
    "numbers": job(
        "squared",
        "amount",
        [*NUMBERS, "day", "moment", "embedding", "dense", "sparse"],
        {"weight": "weight", "offset": "offset"},
        {"standard_errors": True},
    ),
    "categories": job(
        "logistic",
        "amount",
        ["colour", "size", "zone", "user", "double", "share", "integer"],
        {
            "categorical": ["zone"],
            "hash": {"user": 8},
            "bins": {"double": 4, "share": [0.3, 0.7], "integer": [3, 6]},
            "positive": [">", 2],
            "validation": 0.25,
        },
        {"l2": [0.001, 0.03, 1]},
    ),
    "interactions": job(
        "poisson",
        "claims",
        [*FEW, "size"],
        {
            "interactions": [["colour", "size"], ["size", "double"], ["single", "double"]],
            "exposure": "exposure",
            "filter": [["zone", "!=", 30], ["share", "<", 0.85]],
        },
        {"standard_errors": "robust"},
    ),
    "tweedie-exposure": job("tweedie", "paid", FEW, {"exposure": "exposure", "missing": "drop"}, {"power": 1.4}),
    "multinomial": job("multinomial", "grade", FEW, {"weight": "weight"}, {"standard_errors": True}),
    "month-category": job("squared", "y", ["x", "month"], {"categorical": ["month"]}, path="months"),
    "month-number": job("squared", "y", ["x", "month"], path="months"),
    "dept-text": job("squared", "y", ["x", "dept"], path="depts"),
}

# How each is interrupted, at which iteration, and its job. A "limit" is stop.max_iterations.
UNFINISHED = {
    "auto": ("cancel", 2, job("logistic", "bought", [*FEW, "sparse"], {"validation": 0.25}, {"l2": [0.01, 0.1]})),
    "auto-kinked": ("limit", 12, job("quantile", "amount", FEW, model={"quantile": 0.7})),
    "auto-l1": ("limit", 2, job("multinomial", "grade", [*NUMBERS, "size"], model={"l1": 0.02})),
    "lbfgs": ("kill", 4, job("tweedie", "paid", FEW, {"exposure": "exposure"}, optimizer={"method": "lbfgs"})),
    "gd-in-sweep": ("cancel", 2, job("squared", "y", ["x", "month"], path="months", optimizer={"method": "gd"})),
    "gd-after-sweep": ("limit", 8, job("logistic", "bought", ["single", "double"], optimizer={"method": "gd"})),
    "sgd": ("limit", 3, job("squared", "amount", FEW, optimizer={"method": "sgd"}, stop={"tolerance": 1e-3})),
    # Its job file is kept. It relies on the defaults, which a later release may change.
    "retried": ("cancel", 2, job("logistic", "bought", [*FEW, "size"])),
}


def spark_vectors(matrix, sparse):
    def vector(row):
        at = np.flatnonzero(row)
        return {"type": 0, "size": len(row), "indices": at, "values": row[at]} if sparse else {"type": 1, "values": row}

    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    return pa.array(map(vector, matrix), pa.struct(fields))


def table(rng, rows, unseen):
    """With `unseen`, the categories have levels that training never saw."""

    def normal(*shape):
        return rng.normal(size=(rows, *shape)).round(2)

    def gappy(values, type_=None):
        values = pa.array(values, type_)
        return values.take(pa.array(np.arange(rows), mask=rng.random(rows) < 0.06))

    def levels(known, new):
        return rng.choice(known + [new] * unseen, rows)

    single, double, money, embedding, dense = normal(), normal(), normal(), normal(2), normal(2)
    sparse = normal(10) * (rng.random((rows, 10)) < 0.1)  # few enough to be kept sparse
    integer, flag, share = rng.integers(0, 10, rows), rng.random(rows) < 0.4, rng.integers(1, 10, rows) / 10
    colour, size, zone = levels(["red", "green", "blå"], "pink"), levels(["S", "L"], "XL"), levels([10, 20, 30], 40)
    days, exposure = rng.integers(0, 700, rows), rng.integers(2, 20, rows) / 10
    eta = 0.6 * single - 0.5 * double + 0.6 * (colour == "red") - 0.4 * (size == "L") + 0.5 * (share >= 0.7)
    eta += 0.2 * (money + flag + embedding[:, 0] + dense[:, 1] + sparse[:, 2]) + (days - 350) / 1000
    claims = rng.poisson(exposure * np.exp(eta / 2))
    start = datetime.datetime(2023, 1, 1, tzinfo=datetime.UTC)
    columns = {
        "single": gappy(single, pa.float32()),
        "double": gappy(np.where(rng.random(rows) < 0.03, np.nan, double)),
        "integer": gappy(integer),
        "flag": gappy(flag),
        "money": gappy([decimal.Decimal(f"{value:.2f}") for value in money], pa.decimal128(9, 2)),
        "day": gappy([start.date() + datetime.timedelta(int(day)) for day in days]),
        "moment": gappy(
            [start + datetime.timedelta(minutes=int(minutes)) for minutes in rng.integers(0, 10**6, rows)],
            pa.timestamp("us", "Europe/Oslo"),
        ),
        "share": gappy(share, pa.float32()),  # 0.3 rounds up in float32, and 0.7 down
        "colour": gappy(colour),
        "size": gappy(size).dictionary_encode(),
        "zone": gappy(zone),
        "user": gappy([f"u{number}" for number in rng.integers(0, 80 if unseen else 40, rows)]),
        "embedding": gappy(embedding.tolist(), pa.list_(pa.float32())),
        "dense": gappy(spark_vectors(dense, sparse=False)),
        "sparse": gappy(spark_vectors(sparse, sparse=True)),
        "weight": rng.integers(1, 7, rows) / 2,
        "offset": normal() / 4,
        "exposure": exposure,
        "amount": (2 + eta + normal()).round(2),
        "bought": np.where(eta + rng.logistic(size=rows) > 0, "yes", "no"),
        "grade": np.array(["low", "mid", "high"])[np.digitize(eta + rng.logistic(size=rows), [-0.5, 1])],
        "claims": claims,
        "paid": rng.gamma(claims).round(2),
    }
    return pa.table(columns)


def write_data():
    rng = np.random.default_rng(0)
    tables = {"train.parquet": table(rng, 400, unseen=False), "new.parquet": table(rng, 60, unseen=True)}
    effects = {"months/month=01": 0, "months/month=02": 1, "months/month=10": 3, "depts/dept=01": 2, "depts/dept=2A": 0}
    for number, (folder, effect) in enumerate(effects.items()):
        x = rng.normal(number / 2, size=30 + number).round(2)
        tables[f"{folder}/part-0.parquet"] = pa.table({"x": x, "y": (x + effect + rng.normal(size=len(x))).round(2)})
    for name, rows in tables.items():
        (path := ROOT / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, path, compression="zstd")
        os.utime(path, (MODIFIED, MODIFIED))


class Interruption:
    """Watches a run's progress, and cancels it or kills its process at an iteration."""

    def __init__(self, how, at):
        self._how, self._at = how, at

    def __getattr__(self, name):
        return lambda *_: None

    def iteration(self, candidate, iteration, *_):
        if self._how == "cancel" and iteration == self._at:
            self._how = None
            signal.raise_signal(signal.SIGINT)
        elif self._how == "kill" and iteration == self._at:
            time.sleep(2.5)  # until a checkpoint is due
        elif self._how == "kill" and iteration > self._at:
            signal.raise_signal(signal.SIGKILL)


def submit_interrupted(path, how, at):
    try:
        overrides = [f"stop.max_iterations={at}"] if how == "limit" else []
        gddist.submit(path, overrides, store=STORE, run_id=path.stem, progress=Interruption(how, at))
    except KeyboardInterrupt:
        return


def command(*words):
    program = Path(sys.executable).with_name("gddist")
    return json.loads(subprocess.check_output([program, *words, "--store", STORE, "--json"]))


def described(run):
    keys = ("state", "verdict", "stopped_by", "loss", "method", "cost", "iterations", "rows")
    return {"summary": {key: run.summary[key] for key in keys}, "costs": run.costs["cost"].tolist()}


def freeze_finished(path, scratch):
    run = gddist.submit(path, store=STORE, run_id=path.stem)
    data = Path(FINISHED[path.stem]["data"]["path"]).name
    scored = "new.parquet" if data == "train.parquet" else data
    command("predict", path.stem, ROOT / "data" / scored, "--output", output := scratch / path.stem)
    metrics = command("evaluate", path.stem, ROOT / "data" / scored)
    return described(run) | {
        "intercept": run.model.intercept,
        "coefficients": run.model.coefficients,
        "standard_errors": run.model.standard_errors,
        "scored": scored,
        "predictions": pq.read_table(output).to_pydict(),
        "metrics": {key: value for key, value in metrics.items() if isinstance(value, int | float)},
    }


def freeze_unfinished(path, scratch):
    how, at, _ = UNFINISHED[path.stem]
    process = multiprocessing.get_context("spawn").Process(target=submit_interrupted, args=(path, how, at))
    process.start()
    process.join()
    assert (STORE / path.stem / "_state" / "checkpoint.npz").exists()
    whole = gddist.submit(path, store=scratch / "uninterrupted").summary
    assert whole["verdict"] == "converged", path
    return described(gddist.Run.open(STORE / path.stem)) | {"optimum": whole["cost"]}


def neutralise():
    """A heartbeat is dated back, so that the killed run is lost whatever the reader's clock says."""
    for report in STORE.glob("*/report.html"):
        report.unlink()
    for path in [*STORE.glob("*/summary.json"), *STORE.glob("*/_state/attempt-*.json")]:
        text = re.sub(r'("machine": ?)"[^"]*"', r'\1"host 1"', path.read_text())
        path.write_text(re.sub(r'("heartbeat": ?")\d{4}-\d\d-\d\d', r"\g<1>2020-01-01", text))


def freeze(destination, scratch):
    write_data()
    (ROOT / "jobs").mkdir()
    expected = {"root": str(ROOT), "modified": MODIFIED, "finished": {}, "unfinished": {}}
    for name, settings in (FINISHED | {name: settings for name, (_, _, settings) in UNFINISHED.items()}).items():
        (path := ROOT / "jobs" / f"{name}.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
        if name in FINISHED:
            expected["finished"][name] = freeze_finished(path, scratch)
        else:
            expected["unfinished"][name] = freeze_unfinished(path, scratch)
        if name != "retried":
            path.unlink()
    neutralise()
    (ROOT / "expected.json").write_text(json.dumps(expected) + "\n")
    shutil.copytree(ROOT, destination)


if __name__ == "__main__":
    (version,) = sys.argv[1:]
    ROOT.mkdir()
    try:
        with tempfile.TemporaryDirectory() as folder:
            freeze(Path(__file__).with_name(version), Path(folder))
    finally:
        shutil.rmtree(ROOT)
