"""Seeded tables, and jobs on them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from reference import SETTINGS

from gddist.job.schema import Job


def targets(loss, eta, rng):
    draws = {
        "logistic": lambda: (rng.random(len(eta)) < 1 / (1 + np.exp(-eta))).astype(int),
        "multinomial": lambda: np.digitize(eta + rng.logistic(size=len(eta)), [-0.5, 1]),
        "poisson": lambda: rng.poisson(np.exp(eta / 2)),
        "gamma": lambda: rng.gamma(2, np.exp(eta / 2)),
        "tweedie": lambda: rng.gamma(rng.poisson(np.exp(eta / 2))),
    }
    return draws.get(loss, lambda: eta + rng.standard_t(5, len(eta)))()


def table(loss="squared", rows=600, columns=5, seed=0, shared=0.6):
    """Columns x0.. that are correlated, off centre and on unequal scales, and a target y. x0 has no effect."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, columns)) + shared * rng.normal(size=(rows, 1))
    z /= np.hypot(1, shared)
    effects = rng.normal(size=columns) / np.sqrt(columns) * (np.arange(columns) > 0)
    frame = pd.DataFrame((z + 2) * 10.0 ** (np.arange(columns) % 3 - 1), columns=[f"x{j}" for j in range(columns)])
    return frame.assign(y=targets(loss, z @ effects + 0.3, rng))


def arrays(frame):
    """Feature names, their matrix, and the target."""
    features = frame.drop(columns="y")
    return list(features), features.to_numpy(float), frame.y.to_numpy(float)


def least_squares(x, y):
    """The fitted values, with an intercept."""
    x = np.c_[np.ones(len(y)), x - x.mean(axis=0)]
    x /= np.linalg.norm(x, axis=0).clip(1e-300)
    return x @ np.linalg.lstsq(x, y)[0]


def write(folder, *parts, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, part in enumerate(parts):
        part = part if isinstance(part, pa.Table) else pa.Table.from_pandas(part, preserve_index=False)
        pq.write_table(part, folder / f"part-{number:03}.parquet", **options)
    return folder


def pieces(frame, count):
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), count)]


def job(path, loss, output, /, name="job", **settings):
    """Each setting is put in the section that has it."""
    made = {"data": {"path": path, "target": "y"}, "model": {"loss": loss, **SETTINGS.get(loss, {})}, "output": output}
    made["name"] = name
    for key, value in settings.items():
        sections = ("data", "model", "optimizer", "stop", "cluster")
        (section,) = (name for name in sections if key in Job.model_fields[name].annotation.model_fields)
        made.setdefault(section, {})[key] = value
    return made


def notices(run, kind):
    """Column to count."""
    return {notice["column"]: notice["count"] for notice in run.summary["notices"] if notice["kind"] == kind}


def with_categories(frame, seed=0, **sizes):
    rng = np.random.default_rng(seed)
    return frame.assign(**{name: rng.integers(0, size, len(frame)).astype(str) for name, size in sizes.items()})


def one_hot(frame):
    """Names, matrix, target, and what the penalty scales each column by."""
    features = pd.get_dummies(frame.drop(columns="y"), prefix_sep="=")
    x = features.to_numpy(float)
    return list(features), x, frame.y.to_numpy(float), np.where(features.columns.str.contains("="), 1, x.std(axis=0))


def spark_vectors(matrix, sparse_rows):
    def vector(row, sparse):
        at = np.flatnonzero(row)
        return {"type": 0, "size": len(row), "indices": at, "values": row[at]} if sparse else {"type": 1, "values": row}

    type_ = pa.struct(
        {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    )
    return pa.array(map(vector, matrix, sparse_rows), type_)
