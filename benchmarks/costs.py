"""Recomputes a fitted model's cost from the files, without gddist."""

from pathlib import Path

import numpy as np
import pandas as pd
from reference import row_loss


def costs_of(job, models):
    settings = job["model"]
    setting = {"tweedie": 1.5, "huber": 1.0, "quantile": settings.get("quantile")}.get(settings["loss"])
    totals, rows, sums, squares = np.zeros(len(models)), 0, 0, 0
    for path in sorted(Path(job["data"]["path"]).glob("*.parquet")):
        frame = pd.read_parquet(path)
        numbers = frame.filter(regex="^x")
        x, y = numbers.to_numpy(float), frame.y.to_numpy(float)
        offset = np.log(frame.exposure.to_numpy()) if "exposure" in frame else 0
        rows, sums, squares = rows + len(y), sums + x.sum(axis=0), squares + (x**2).sum(axis=0)
        for n, model in enumerate(models):
            by_name = model["coefficients"]
            eta = _array(model["intercept"]) + x @ np.array([_array(by_name[name]) for name in numbers]) + offset
            for name in frame.filter(regex="^c"):
                codes, levels = pd.factorize(frame[name])
                eta += np.array([by_name[f"{name}={level}"] for level in levels])[codes]
            totals[n] += row_loss(settings["loss"], y, eta, setting)[0].sum()
    variances = dict(zip(numbers, squares / rows - (sums / rows) ** 2, strict=True))
    penalties = [
        sum(np.sum(_array(value) ** 2) * variances.get(name, 1) for name, value in model["coefficients"].items())
        for model in models
    ]
    return totals / rows + settings.get("l2", 0) / 2 * np.array(penalties)


def _array(value):
    return np.array(list(value.values()) if isinstance(value, dict) else value)
