"""Seeded dirty tables, and how far a model is from an optimum that is worked out independently."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.optimize
from reference import SETTINGS, row_loss
from samples import job, targets, write

import gddist

SMOOTH = ["squared", "logistic", "multinomial", "poisson", "gamma", "tweedie"]
KINKED = ["huber", "absolute", "quantile"]
SENTINELS = [9_999_999_999, -999, 1e20, 3.4e38, -9_999_999_999, 99_999]
LONG = np.longdouble


@dataclass
class Table:
    """`columns` span the same models as the frame's features, and are well conditioned on most rows."""

    loss: str
    frame: pd.DataFrame
    columns: np.ndarray = None
    settings: dict = field(default_factory=dict)
    wild: np.ndarray = None  # rows whose target is out of any good model's reach


def plain(rng, losses):
    loss, rows, count = rng.choice(losses).item(), int(rng.choice([400, 1500])), int(rng.integers(2, 5))
    z = rng.normal(size=(rows, count)) + rng.choice([0, 1]) * rng.normal(size=(rows, 1))
    frame = pd.DataFrame(z + rng.choice([0, 5], count), columns=[f"x{j}" for j in range(count)])
    return Table(loss, frame.assign(y=targets(loss, z @ rng.normal(size=count) / count, rng).astype(float)))


def sentinels(rng):
    table = plain(rng, SMOOTH + ["logistic"] * 3 + KINKED[:1])
    rows = rng.permutation(len(table.frame))
    for j in range(rng.choice([1, 1, 2])):
        table.frame.loc[rows[10 * j :][: rng.choice([1, 1, 3])], f"x{j}"] = rng.choice(SENTINELS)
    return table


def sentinel_rows(rng):
    """The same rows have the sentinel in two columns."""
    table = plain(rng, ["logistic", "poisson", "multinomial"])
    table.frame.loc[: rng.choice([0, 2]), ["x0", "x1"]] = rng.choice([-999, 99_999, 9_999_999_999])
    return table


def wild_targets(rng):
    table = plain(rng, KINKED)
    table.wild = rng.random(len(table.frame)) < rng.choice([0.003, 0.03])
    signs = rng.choice([1, rng.choice([1, -1])], table.wild.sum())
    table.frame.loc[table.wild, "y"] = signs * rng.choice([1e4, 999_999_999, 1e12, 1e20])
    return table


def kinked(rng):
    return plain(rng, KINKED)


def epoch_times(rng):
    table = plain(rng, SMOOTH)
    frame = table.frame
    start, seconds = np.round(1.7e9 + rng.uniform(0, 3e8, len(frame))), np.round(20 * frame.pop("x0"))
    table.columns = np.c_[frame.drop(columns="y"), start - 1.85e9, seconds]
    table.frame = frame.assign(start=start, end=start + seconds)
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


def wide(rng):
    """Over 2,500 coefficients. Least squares, whose levels' means can be taken out exactly."""
    level = np.repeat(np.arange(2600), 2)
    z = rng.normal(size=(len(level), 2))
    x0 = rng.choice([0, 1]) * rng.normal(size=2600)[level] + 10.0 ** -rng.integers(0, 6) * z[:, 0]
    y = z.sum(axis=1) + rng.normal(size=2600)[level] + rng.normal(size=len(level))
    return Table("squared", pd.DataFrame({"x0": x0, "x1": z[:, 1], "level": level.astype(str), "y": y}), z)


KINDS = [
    *(sentinels, wild_targets, kinked, heavy_tails, rare_flags, separation, uneven_weights, huge_count, huge_offset),
    *(epoch_times, year_powers, nearly_constant, explained_by_category, sentinel_rows, wide),
]


class Judge:
    """The cost in long doubles. Wild rows are drawn in to where a model still can't reach them."""

    def __init__(self, table):
        frame, self.table = table.frame, table
        self.features = frame.drop(columns=["y", *table.settings.values()])
        self.setting = next(iter(SETTINGS.get(table.loss, {}).values()), None)
        self.y, self.offset = frame.y.to_numpy(LONG), np.asarray(frame.get("o", 0 * frame.y), LONG)
        self.wild = np.zeros(len(frame), bool) if table.wild is None else table.wild
        self.y, self.offset = (np.where(self.wild, v.clip(-1000, 1000), v) for v in (self.y, self.offset))
        weight = np.asarray(frame.get("w", np.ones(len(frame))), LONG)
        self.share, self.classes = weight / weight.sum(), 3 if table.loss == "multinomial" else 1

    def terms(self, eta):
        """Each row's loss, slope (rows, classes) and curvature (rows, classes, classes)."""
        loss, y = self.table.loss, self.y
        if loss in ("logistic", "multinomial"):
            eta = eta if self.classes > 1 else np.c_[0 * eta, eta + self.offset[:, None]]
            own = np.eye(eta.shape[1], dtype=bool)[y.astype(int)]
            odds = np.exp(eta - eta.max(axis=1, keepdims=True))
            p = odds / odds.sum(axis=1, keepdims=True)
            others = p @ (1 - np.eye(p.shape[1]))
            curvature = np.where(np.eye(p.shape[1]), (p * others)[:, None], -p[:, None] * p[:, :, None])
            value, last = np.log(odds.sum(axis=1)) + (eta.max(axis=1) - eta[own]), slice(-self.classes, None)
            return value, np.where(own, -others, p)[:, last], curvature[:, last, last]
        eta = eta[:, 0] + self.offset
        if loss == "poisson":
            value, slope = y * (np.log(np.where(y > 0, y, 1)) - eta - 1) + np.exp(eta), np.exp(eta) - y
        elif loss == "tweedie":
            a, b = 1 - self.setting, 2 - self.setting
            falling, rising = y * np.exp(np.where(y > 0, a * eta, 0)), np.exp(b * eta)
            value, slope = y**b / (a * b) - falling / a + rising / b, rising - falling
        else:
            value, slope = row_loss(loss, y, eta, self.setting)
        curvature = {
            "poisson": lambda: np.exp(eta),
            "gamma": lambda: y * np.exp(-eta),
            "tweedie": lambda: b * rising - a * falling,
            "huber": lambda: np.where(abs(eta - y) <= self.setting, 1, 1e-6),
        }.get(loss, lambda: np.ones(len(y)))()
        return value, slope[:, None], curvature[:, None, None]

    def cost(self, eta):
        return np.nan_to_num(self.share @ self.terms(eta)[0], nan=np.inf)

    def predictors(self, model):
        def numbers(value):
            return np.array(list(value.values()) if self.classes > 1 else [value], LONG)

        eta, coefficients = numbers(model.intercept), model.coefficients
        for name, column in self.features.items():
            if name == "level":
                eta = eta + np.array([numbers(coefficients[f"level={level}"]) for level in column])
            else:
                eta = eta + column.to_numpy(LONG)[:, None] * numbers(coefficients[name])
        return eta

    def best_cost(self, eta):
        """`eta` are the model's own predictors, which give Newton's method one of its starts."""
        columns = self.features.to_numpy(float) if self.table.columns is None else self.table.columns
        x = np.c_[np.ones(len(columns)), columns - np.median(columns, axis=0)]
        if len(self.features.get("level", pd.Series()).unique()) > 2500:
            within = [
                v - pd.DataFrame(v).groupby(self.features.level).transform("mean").values
                for v in (columns, self.y.astype(float)[:, None])
            ]
            return np.mean((within[1] - within[0] @ np.linalg.lstsq(*within)[0]) ** 2) / 2
        if self.table.loss in ("absolute", "quantile"):
            return self._linear_program(x)
        # Extreme rows can hold Newton's method back, so it also starts from the optimum without some or all of them.
        extreme = abs(x) > 900 * np.quantile(abs(x), 0.9, axis=0).clip(1)
        starts, zero = [eta], np.zeros(eta.shape, LONG)
        for dropped in {tuple(rows) for rows in (*extreme.T, extreme.any(axis=1))}:
            starts.append(self._newton(x, zero, self.share * ~np.array(dropped)))
        return min(self.cost(self._newton(x, start, self.share)) for start in starts)

    def _newton(self, x, eta, share):
        kept, x, free = share > 0, x.astype(LONG), slice(self.classes > 1, None)

        def cost(eta):
            return np.nan_to_num(share[kept] @ self.terms(eta)[0][kept], nan=np.inf)

        now = cost(eta)
        for _ in range(150):
            _, slope, curvature = (part[kept] for part in self.terms(eta))
            weighted = x[kept] * share[kept, None]
            gradient = (weighted.T @ slope[:, free]).ravel()
            hessian = np.einsum("ij,ik,iab->jakb", weighted, x[kept], curvature[:, free, free]).reshape(
                len(gradient), -1
            )
            scale = np.sqrt(hessian.diagonal()).clip(1e-150)
            unit, pull = (hessian / scale / scale[:, None]).astype(float), (gradient / scale).astype(float)
            if not (np.isfinite(unit).all() and np.isfinite(pull).all()):
                break
            step = np.zeros((x.shape[1], self.classes), LONG)
            step[:, free] = (np.linalg.solve(unit + 1e-15 * np.eye(len(unit)), pull) / scale).reshape(len(step), -1)
            move = x @ step
            length = next((t for t in 0.25 ** np.arange(25) if cost(eta - t * move) < now), 0)
            before, eta = now, eta - length * move
            if not before - (now := cost(eta)) > 1e-15 * now:
                break
        return eta

    def _linear_program(self, x):
        low, high = (-1, 1) if self.table.loss == "absolute" else (-self.setting, 1 - self.setting)
        x, y = x / abs(x).max(axis=0), (self.y - self.offset).astype(float)
        found = scipy.optimize.linprog(y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=(low, high))
        return self.cost((x @ found.eqlin.marginals)[:, None])

    def gap(self, model):
        """As a share of the cost on the rows that a model can affect."""
        eta = self.predictors(model)
        return float((self.cost(eta) - self.best_cost(eta)) / (self.share * ~self.wild @ self.terms(eta)[0]))


def run_one(work, kind, seed):
    """The run's summary, and whether it is at the optimum."""
    table = kind(np.random.default_rng(seed))
    data = write(work / "data", table.frame.astype({"y": int}) if table.loss in SMOOTH[1:3] else table.frame)
    run = gddist.submit(job(data, table.loss, work / "runs", threads=1, l2=0, max_passes=1000, **table.settings))
    with np.errstate(all="ignore"):
        gap = Judge(table).gap(run.model) if run.folder.has("model.json") else np.inf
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
