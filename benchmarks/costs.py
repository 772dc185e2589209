"""Recomputes fitted models' costs from the files, without gddist."""

from pathlib import Path

import numpy as np
import pandas as pd
from reference import row_loss


def _parts(job):
    """Each file's frame, the names of its numbers, their matrix, and the rows' weights."""
    for path in sorted(Path(job["data"]["path"]).glob("*.parquet")):
        frame = pd.read_parquet(path)
        x = np.stack(frame.x).astype(float) if "x" in frame else frame.filter(regex="^x").to_numpy(float)
        names = [f"x[{j}]" for j in range(x.shape[1])] if "x" in frame else list(frame.filter(regex="^x"))
        yield frame, names, x, frame.w.to_numpy() if "w" in frame else np.ones(len(x))


def costs_of(job, models):
    settings = job["model"]
    setting = {"tweedie": 1.5, "huber": 1.0, "quantile": settings.get("quantile")}.get(settings["loss"])
    present, sums = np.sum([[w @ ~np.isnan(x), w @ np.nan_to_num(x)] for *_, x, w in _parts(job)], axis=0)
    totals, weight, squares, means = np.zeros(len(models)), 0, 0, sums / present
    for frame, names, x, w in _parts(job):
        x, offset = np.where(np.isnan(x), means, x), np.log(frame.exposure.to_numpy()) if "exposure" in frame else 0
        weight, squares = weight + w.sum(), squares + w @ (x - means) ** 2
        for n, model in enumerate(models):
            by_name = model["coefficients"]
            eta = _array(model["intercept"]) + x @ np.array([_array(by_name[name]) for name in names]) + offset
            for name in frame.filter(regex="^c"):
                codes, levels = pd.factorize(frame[name])
                eta += np.array([by_name[f"{name}={level}"] for level in levels])[codes]
            totals[n] += w @ row_loss(settings["loss"], frame.y.to_numpy(float), eta, setting)[0]
    scales = dict(zip(names, np.sqrt(squares / weight), strict=True))
    for n, model in enumerate(models):
        theta = np.array([_array(value) * scales.get(name, 1) for name, value in model["coefficients"].items()])
        totals[n] += weight * (
            settings.get("l2", 0) / 2 * np.sum(theta**2) + settings.get("l1", 0) * np.abs(theta).sum()
        )
    return totals / weight


def _array(value):
    return np.array(list(value.values()) if isinstance(value, dict) else value)
