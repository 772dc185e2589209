"""Whole processes on large categories: linked ones with no penalty, and long-tailed ids with no settings."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from reference import row_loss
from scipy.special import expit, logit

import gddist
from benchmarks import category_peers
from benchmarks.datasets import ensure_table
from benchmarks.processes import race, show

_LINKED = {"categorical": ["customer", "store", "week"]}
_TRAINING_FILES = 14  # of 16
_SINGLE_STRENGTHS = [5e-7, 1e-6, 2e-6, 3e-6, 5e-6, 1e-5]


def _shoppers(rng, rows=2_000_000):
    """100,000 customers and 5,000 stores on a ring. One visit in ten is to a neighbour of the customer's own."""
    ids = {"customer": rng.integers(100_000, size=rows), "week": rng.integers(104, size=rows)}
    detour = np.where(rng.random(rows) < 0.1, rng.integers(-25, 26, rows), 0)
    ids["store"] = (rng.integers(5_000, size=100_000)[ids["customer"]] + detour) % 5_000
    effects = {name: rng.normal(0, 0.35, codes.max() + 1)[codes] for name, codes in ids.items()}
    effects["store"] += 0.3 * np.cos(ids["store"] / 400)
    numbers = {f"x{j}": np.float32(effects["store"] + rng.normal(size=rows)) for j in range(4)}
    return numbers | ids, 0.5 + sum(effects.values()) + sum(rng.normal(0, 0.15) * x for x in numbers.values())


def _crossed(rng):
    columns, signal = _shoppers(rng)
    return columns | {"y": signal + rng.normal(size=len(signal))}


def _crossed_counts(rng):
    columns, signal = _shoppers(rng)
    return columns | {"y": rng.poisson(np.exp(signal))}


def _clicks(rng, rows=5_000_000):
    """Twelve ids by about Zipf's law, of which three are nested, and four skewed counts."""
    sizes = np.geomspace(4, 500_000, 12).astype(int)
    codes = [(size ** rng.random(rows)).astype(int) - 1 for size in sizes]
    codes[6], codes[3] = codes[9] * sizes[6] // sizes[9], codes[9] * sizes[3] // sizes[9]
    counts = {f"x{j}": np.float32(np.exp(rng.normal(1, 1.5, rows)).round()) for j in range(4)}
    signal = sum(rng.normal(0, rng.uniform(0, 0.5), size)[own] for size, own in zip(sizes, codes, strict=True))
    signal += sum(rng.choice([-0.15, 0.15]) * np.log1p(x) for x in counts.values())
    ids = {f"c{j}": pa.array(own).cast(pa.string()) for j, own in enumerate(codes)}
    return ids | counts | {"y": rng.binomial(1, expit(signal - 2.5))}


def _job(bench, path, model, **data):
    return {"data": {"path": path, "target": "y", **data}, "model": model, "output": str(bench.work)}


def _peer(bench, name, job):
    return [sys.executable, category_peers.__file__, name, bench.saved(job), bench.work / f"{name}.npz"]


def _linked(bench, name, generate, loss):
    job = _job(bench, ensure_table(bench.data, name, generate), {"loss": loss, "l2": 0}, **_LINKED)
    commands = {
        "gddist": bench.submit(job),
        "two worker processes": bench.submit(job | {"cluster": {"workers": 2}}),
        "PyFixest": _peer(bench, "PyFixest", job),
    }
    *ours, _ = (results := race(commands, bench.repeats)).values()
    summaries, theirs = [json.loads(output) for *_, output in ours], np.load(bench.work / "PyFixest.npz")
    rows = summaries[0]["rows"]  # those that PyFixest drops are fitted exactly
    costs = np.array(
        [*(s["cost"] for s in summaries), row_loss(loss, theirs["y"], theirs["eta"], None)[0].sum() / rows]
    )
    passes = [*(f", {summary['passes']} passes" for summary in summaries), ""]
    show(name, results, [f"gap {gap:.0e}{more}" for gap, more in zip(costs / costs.min() - 1, passes, strict=True)])


def crossed(bench):
    _linked(bench, "crossed", _crossed, "squared")


def crossed_counts(bench):
    _linked(bench, "crossed_counts", _crossed_counts, "poisson")


def click_files(bench):
    """Those to train on, and the others to score on."""
    files = sorted(map(str, Path(ensure_table(bench.data, "clicks", _clicks)).glob("*.parquet")))
    return files[:_TRAINING_FILES], files[_TRAINING_FILES:]


def clicks(bench):
    training, held_out = click_files(bench)
    job, labels = _job(bench, training, {"loss": "logistic"}), pq.read_table(held_out)["y"].to_numpy().astype(float)
    search = gddist.submit(_job(bench, training, {"loss": "logistic", "l2": _SINGLE_STRENGTHS}, validation=held_out))
    jobs = {"no settings": job} | {
        f"l2: {l2:g}": job | {"model": {"loss": "logistic", "l2": l2}} for l2 in (search.summary["l2"], 2e-6)
    }
    commands = {name: bench.submit(one) for name, one in jobs.items()}
    results = race(commands | {"LightGBM": _peer(bench, "LightGBM", job | {"held_out": held_out})}, bench.repeats)
    rows, notes = pq.read_table(held_out), []
    for summary in (json.loads(results[name][2]) for name in jobs):
        eta = logit(np.asarray(gddist.Run.open(summary["run_dir"]).model.predict(rows)))
        notes.append(
            f"held-out loss {row_loss('logistic', labels, eta, None)[0].mean():.5f}, {summary['passes']} passes"
        )
    eta = np.load(bench.work / "LightGBM.npz")["eta"]
    show("clicks", results, [*notes, f"held-out loss {row_loss('logistic', labels, eta, None)[0].mean():.5f}"])
