"""Whole processes on a lasso path, on many classes, and on a million sparse dimensions."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from reference import row_loss
from scipy.special import expit

from benchmarks import path_peers
from benchmarks.datasets import ensure_table
from benchmarks.processes import SAME_COST, race, show

# The variables that name each one's Python.
_OWN_ENVIRONMENTS = {"adelie": "ADELIE_PYTHON", "cv_grpnet": "ADELIE_PYTHON", "skglm": "SKGLM_PYTHON"}
_DIMENSIONS, _ENTRIES = 1_000_000, 30
_TOP_TENTH = 1.2816  # of a standard normal


def _chained(rng, columns, rows):
    """Standard normal columns, each correlated with the one before."""
    x = rng.standard_normal((columns, rows), np.float32)
    for j in range(1, columns):
        x[j] = 0.6 * x[j - 1] + 0.8 * x[j]
    return x, {f"x{j}": column for j, column in enumerate(x)}


def _lasso(rng):
    x, columns = _chained(rng, 1_000, 100_000)
    signal = rng.normal(0, 0.3, 40) @ x[rng.choice(len(x), 40, replace=False)]
    return columns | {"y": rng.binomial(1, expit(signal))}


def _wide_classes(rng):
    x, columns = _chained(rng, 500, 200_000)
    signal = rng.normal(0, 0.06, (20, len(x))).astype(np.float32) @ x
    return columns | {"y": (signal + rng.gumbel(size=signal.shape)).argmax(axis=0)}


def _sparse_million(rng, rows=500_000):
    """Like words: each of a row's entries comes from its own share of the dimensions, by about Zipf's law."""
    indices = np.sort(
        (_DIMENSIONS // _ENTRIES) ** rng.random((rows, _ENTRIES)) // 1 * _ENTRIES - np.arange(_ENTRIES) - 1
    )
    indices, values = indices.astype(np.int32), rng.gamma(4, 0.25, indices.shape)
    effects = rng.normal(size=_DIMENSIONS) * (rng.random(_DIMENSIONS) < 0.1)
    starts = np.arange(0, indices.size + 1, _ENTRIES)
    fields = {"type": np.zeros(rows, np.int8), "size": np.full(rows, _DIMENSIONS, np.int32)}
    fields |= {"indices": pa.ListArray.from_arrays(starts, indices.ravel())}
    fields |= {"values": pa.ListArray.from_arrays(starts, values.ravel())}
    labels = rng.binomial(1, expit((effects[indices] * values).sum(axis=1)))
    return {"x": pa.StructArray.from_arrays(fields.values(), list(fields)), "y": labels}


def _costs(job, models):
    """Each model's cost on the training rows, at the l1 that it chose."""
    table, settings = pq.read_table(job["data"]["path"]), job["model"]
    if where := job["data"].get("validation", {}).get("where"):
        name, _, bound = where
        table = table.filter(table[name].to_numpy() <= bound)
    if "x" in table.column_names:
        x, deviations = path_peers.sparse(table)
    else:
        x = np.array([table[name].to_numpy() for name in table.column_names if name.startswith("x")], float).T
        deviations = x.std(axis=0)
    for model in models:
        eta, theta = x @ model["coefficients"] + model["intercept"], model["coefficients"].T * deviations
        loss = row_loss(settings["loss"], table["y"].to_numpy().astype(float), eta, None)[0].mean()
        l1 = model.get("l1", settings.get("l1", 0))
        yield loss + l1 * np.abs(theta).sum() + settings.get("l2", 0) / 2 * np.sum(theta**2)


def _our_model(summary):
    def by_class(value):
        return [value[label] for label in sorted(value, key=int)] if isinstance(value, dict) else value

    saved = json.loads((Path(summary["run_dir"]) / "model.json").read_text())
    coefficients = np.array([by_class(value) for value in saved["coefficients"].values()])
    return {"intercept": np.array(by_class(saved["intercept"])), "coefficients": coefficients, "l1": summary["l1"]}


def _against(bench, case, data, model, peers):
    job = {"data": data | {"target": "y"}, "model": model, "output": str(bench.work)}
    commands = {"gddist": bench.submit(job)}
    for peer in peers:
        variable = _OWN_ENVIRONMENTS.get(peer)
        if python := os.environ.get(variable) if variable else sys.executable:
            commands[peer] = [python, path_peers.__file__, peer, bench.saved(job), bench.work / f"{peer}.npz"]
        else:
            print(f"{case}: {peer} is skipped. Set {variable} to a Python that has it and PyArrow.", file=sys.stderr)
    results = race(commands, bench.repeats)
    summary = json.loads(results["gddist"][2])
    models = [_our_model(summary), *(dict(np.load(bench.work / f"{peer}.npz")) for peer in list(commands)[1:])]
    costs = np.array(list(_costs(job, models)))
    gaps = costs / costs.min() - 1
    notes = [
        f"gap {gap:.0e}, {np.count_nonzero(one['coefficients']):,} nonzero"
        for gap, one in zip(gaps, models, strict=True)
    ]
    show(case, results, [f"{notes[0]}, {summary['passes']} passes", *notes[1:]])
    if gaps.max() > SAME_COST and model.get("l1") != "auto":  # each program has its own folds, and its own choice
        print(f"{case}: the costs differ by more than {SAME_COST}, which flatters those that stopped short.")


def lasso(bench):
    # A rule on a column holds out the same rows for every program.
    data = {"path": ensure_table(bench.data, "lasso", _lasso), "validation": {"where": ["x0", ">", _TOP_TENTH]}}
    _against(bench, "lasso", data, {"loss": "logistic", "l1": np.geomspace(0.05, 0.0005, 50).tolist()}, ["adelie"])


def lasso_folds(bench):
    data = {"path": ensure_table(bench.data, "lasso", _lasso)}
    _against(bench, "lasso-folds", data, {"loss": "logistic", "l1": "auto"}, ["cv_grpnet"])


def wide_classes(bench):
    data = {"path": ensure_table(bench.data, "wide_classes", _wide_classes)}
    _against(bench, "wide-classes", data, {"loss": "multinomial", "l2": 1e-5}, ["scikit-learn lbfgs"])


def sparse_l1(bench):
    data = {"path": ensure_table(bench.data, "sparse_million", _sparse_million)}
    _against(bench, "sparse-l1", data, {"loss": "logistic", "l1": 1.5e-3}, ["liblinear", "skglm"])
