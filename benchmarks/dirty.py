"""Seeded dirty tables, and whether the verdicts on them are true."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from samples import job, targets, write

import gddist
from benchmarks.judges import Judge, PenalisedJudge, WideJudge

SMOOTH = ["squared", "logistic", "multinomial", "poisson", "gamma", "tweedie"]
KINKED = ["huber", "absolute", "quantile"]
SENTINELS = [9_999_999_999, -999, 1e20, 3.4e38, -9_999_999_999, 99_999]


@dataclass
class Table:
    """`columns` span the same models as the frame's features, and are well conditioned on most rows."""

    loss: str
    frame: pd.DataFrame
    columns: np.ndarray = None
    settings: dict = field(default_factory=dict)
    wild: np.ndarray = None  # rows whose target is out of any good model's reach
    twins: tuple = ()  # two columns whose difference is far smaller than they are
    explained: dict = None  # by category of a wide table: each level's part of x0
    penalty: dict = field(default_factory=dict)


def plain(rng, losses):
    loss, rows, count = rng.choice(losses).item(), int(rng.choice([400, 1500])), int(rng.integers(2, 5))
    z = rng.normal(size=(rows, count)) + rng.choice([0, 1]) * rng.normal(size=(rows, 1))
    frame = pd.DataFrame(z + rng.choice([0, 5], count), columns=[f"x{j}" for j in range(count)])
    return Table(loss, frame.assign(y=targets(loss, z @ rng.normal(size=count) / count, rng).astype(float)))


def sentinels(rng, losses=(*SMOOTH, *["logistic"] * 3, "huber")):
    table = plain(rng, losses)
    rows = rng.permutation(len(table.frame))
    for j in range(rng.choice([1, 1, 2])):
        table.frame.loc[rows[10 * j :][: rng.choice([1, 1, 3])], f"x{j}"] = rng.choice(SENTINELS)
    return table


def sentinel_rows(rng, losses=("logistic", "poisson", "multinomial")):
    """The same rows have the sentinel in two columns."""
    table = plain(rng, losses)
    table.frame.loc[: rng.choice([0, 2]), ["x0", "x1"]] = rng.choice(
        [-999, 99_999, 9_999_999_999, 9_999_999_999, 1e12, 1e15, 1e20]
    )
    table.frame = table.frame.astype(dict.fromkeys(["x0", "x1"], rng.choice(["float32", "float64"])))
    features = table.frame.drop(columns="y").astype(float)
    table.columns, table.twins = features.assign(x1=features.x1 - features.x0).to_numpy(), ("x0", "x1")
    return table


def wild_targets(rng):
    table = plain(rng, KINKED)
    table.wild = rng.random(len(table.frame)) < rng.choice([0.003, 0.03])
    signs = rng.choice([1, rng.choice([1, -1])], table.wild.sum())
    table.frame.loc[table.wild, "y"] = signs * rng.choice([1e4, 999_999_999, 1e12, 1e20])
    return table


def kinked(rng):
    return plain(rng, KINKED)


def epoch_times(rng, losses=SMOOTH):
    table = plain(rng, losses)
    frame = table.frame
    start, seconds = np.round(1.7e9 + rng.uniform(0, 3e8, len(frame))), np.round(20 * frame.pop("x0"))
    table.columns = np.c_[frame.drop(columns="y"), start - 1.85e9, seconds]
    table.frame, table.twins = frame.assign(start=start, end=start + seconds), ("start", "end")
    return table


def year_powers(rng):
    table = plain(rng, SMOOTH)
    frame, powers = table.frame, np.arange(1, rng.choice([3, 4]))
    age = np.round(5 * frame.pop("x0")).to_numpy()
    table.columns = np.c_[frame.drop(columns="y"), age[:, None] ** powers]
    table.frame = frame.assign(**{f"year{power}": (2000 + age) ** power for power in powers})
    return table


def nearly_constant(rng):
    table = plain(rng, SMOOTH)
    table.columns = table.frame.drop(columns="y").to_numpy()
    table.frame["c"] = np.where(rng.random(len(table.frame)) < 0.5, 0.1 + 0.2, 0.3)
    return table


def explained_by_category(rng):
    table = plain(rng, SMOOTH)
    frame = table.frame
    level = rng.integers(8, size=len(frame))
    table.columns = np.c_[frame.drop(columns="y"), np.eye(8)[level][:, 1:]]
    frame["x0"] = rng.normal(size=8)[level] + 10.0 ** -rng.integers(2, 6) * frame.x0
    frame["level"] = level.astype(str)
    return table


def heavy_tails(rng):
    table = plain(rng, SMOOTH + KINKED)
    table.frame["x0"] = np.exp(rng.choice([2, 4]) * (table.frame.x0 - table.frame.x0.mean()))
    return table


def rare_flags(rng):
    table = plain(rng, SMOOTH + KINKED)
    for j in range(3):
        table.frame[f"flag{j}"] = 1.0 * (rng.permutation(len(table.frame)) < rng.choice([1, 2, 6]))
    return table


def separation(rng):
    table = plain(rng, ["logistic", "multinomial", "poisson", "tweedie"])
    part = rng.random(len(table.frame)) < rng.choice([0.02, 0.2])
    table.frame["leak"] = part * rng.choice([np.ones(len(part)), rng.uniform(1, 9, len(part))])
    table.frame.loc[part, "y"] = 0
    return table


def uneven_weights(rng):
    table = plain(rng, SMOOTH + KINKED[:1])
    table.frame["w"], table.settings = 10 ** rng.uniform(-6, 6, len(table.frame)), {"weight": "w"}
    return table


def huge_count(rng):
    table = plain(rng, ["poisson", "gamma", "tweedie", "squared"])
    table.frame.loc[0, "y"] = rng.choice([1e6, 1e9, 1e12])
    return table


def huge_offset(rng):
    table = plain(rng, ["logistic", *KINKED])
    table.wild, table.settings = np.arange(len(table.frame)) < 3, {"offset": "o"}
    table.frame["o"] = np.where(table.wild, rng.choice([-1, 1]) * rng.choice([1e6, 1e12, 1e20]), 0.1)
    return table


def wide(rng, loss="squared", l2=0):
    """Over 2,500 coefficients, and a number that one or two categories nearly explain."""
    codes = {"level": np.repeat(np.arange(2600), 2 if loss == "squared" else 4)}
    rows = len(codes["level"])
    if rng.random() < 0.5:  # independent of the levels, or nearly nested in them
        codes["store"] = rng.choice(
            [rng.integers(40, size=rows), (codes["level"] // 65 + (rng.random(rows) < 0.2)) % 40]
        )
    z, share = rng.normal(size=(rows, 2)), rng.choice([0, 1, 1, 1])
    explained = {name: share * rng.normal(size=2600) for name in codes}
    x0 = sum(explained[name][code] for name, code in codes.items()) + 10.0 ** -rng.integers(0, 6) * z[:, 0]
    eta = (z.sum(axis=1) + sum(rng.normal(size=2600)[code] for code in codes.values())) / 2
    frame = pd.DataFrame({"x0": x0, "x1": z[:, 1], **{name: code.astype(str) for name, code in codes.items()}})
    return Table(loss, frame.assign(y=targets(loss, eta, rng).astype(float)), explained=explained, penalty={"l2": l2})


def wide_logistic(rng):
    return wide(rng, "logistic", float(rng.choice([0, 1e-9, 1e-6])))


def wide_poisson(rng):
    return wide(rng, "poisson", float(rng.choice([0, 1e-9, 1e-6])))


def penalised(rng, kinds, **penalty):
    table = rng.choice(kinds)(rng, ["squared", "logistic", "logistic", "poisson", "gamma"])
    table.penalty = {"standardize": bool(rng.random() < 0.4), **penalty}
    return table


def small_l2(rng):
    return penalised(rng, [sentinels, sentinel_rows, epoch_times], l2=10.0 ** -int(rng.integers(4, 13)))


def l1_value(rng):
    return penalised(rng, [sentinels, sentinels, sentinel_rows, epoch_times], l1=10.0 ** -int(rng.integers(2, 8)))


def l1_path(rng):
    return penalised(rng, [sentinels, sentinels, sentinel_rows, epoch_times], l1=np.geomspace(0.1, 1e-6, 12).tolist())


KINDS = [
    *(sentinels, wild_targets, kinked, heavy_tails, rare_flags, separation, uneven_weights, huge_count, huge_offset),
    *(epoch_times, year_powers, nearly_constant, explained_by_category, sentinel_rows, wide),
    *(wide_logistic, wide_poisson, small_l2, l1_value, l1_path),
]


def judge(table, summary):
    if table.explained:
        return WideJudge(table)
    return PenalisedJudge(table, summary["l1"], summary["l2"]) if table.penalty else Judge(table)


def run_one(work, kind, seed):
    """The run's summary, and whether it is at the optimum."""
    table = kind(np.random.default_rng(seed))
    frame, settings = table.frame, {"l2": 0, **table.settings, **table.penalty}
    if isinstance(settings.get("l1"), list):  # a path needs validation rows, and takes no limit on passes
        frame = pd.concat([frame.assign(late=False), frame.tail(200).assign(late=True)])
        settings |= {"validation": {"where": [["late", "==", True]]}, "exclude": ["late"], "max_iterations": 300}
    else:
        settings["max_passes"] = 1000
    data = write(work / "data", frame.astype({"y": int}) if table.loss in SMOOTH[1:3] else frame)
    run = gddist.submit(job(data, table.loss, work / "runs", threads=1, **settings))
    with np.errstate(all="ignore"):
        gap = judge(table, run.summary).gap(run.model) if run.folder.has("model.json") else np.inf
    # The gap is an estimate, and saving a model in the data's units rounds it.
    return run.summary | {"loss": table.loss, "gap": gap}, gap <= (1e-5 if table.loss in KINKED[1:] else 1e-8)


def measure(work, seeds, kinds=KINDS, verbose=False):
    """Counts by kind. Each seed is one run, of the kind whose turn it is."""
    counts = {kind.__name__: Counter() for kind in kinds}
    for seed in seeds:
        kind = kinds[seed % len(kinds)]
        summary, is_optimal = run_one(work, kind, seed)
        converged = summary["verdict"] == "converged"
        found = {"runs": 1, "converged": converged, "false": converged and not is_optimal, "passes": summary["passes"]}
        counts[kind.__name__].update({name: int(count) for name, count in found.items()})
        if verbose and not (converged and is_optimal and summary["passes"] < 80):
            print(
                kind.__name__,
                seed,
                *(summary[key] for key in ("loss", "verdict", "stopped_by", "passes", "gap")),
                flush=True,
            )
    return counts
