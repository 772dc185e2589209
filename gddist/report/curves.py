"""The cost log as curves small enough to draw."""

from typing import Any

import numpy as np
import pyarrow as pa

from gddist.arrays import Floats, Ints

_BUCKETS = 600
_AXES = ("iteration", "passes", "seconds")
_SERIES = ("cost", "validation_cost", "gradient_norm", "learning_rate")


def thinned(series: list[Floats]) -> Ints:
    """Rows to keep: the first few hundred, the last, and each bucket's least and greatest, so no spike is lost."""
    rows = len(series[0])
    size = -(-rows // _BUCKETS)
    kept = [np.arange(min(rows, _BUCKETS // 2)), np.array([rows - 1])]
    for values in series:
        buckets = np.pad(np.nan_to_num(values), (0, -rows % size), "edge").reshape(-1, size)
        kept += [pick(buckets, axis=1) + np.arange(0, rows, size) for pick in (np.argmin, np.argmax)]
    return np.unique(np.concatenate(kept))


def curves(costs: pa.Table, summary: dict[str, Any]) -> list[dict[str, Any]]:
    columns = {name: costs[name].to_numpy().astype(np.float64) for name in (*_AXES, *_SERIES, "candidate")}
    drawn = []
    for number in np.unique(columns["candidate"]).astype(int).tolist():
        rows = np.flatnonzero(columns["candidate"] == number)
        rows = rows[thinned([columns[name][rows] for name in _SERIES[:3]])]
        values = {
            name: [v if np.isfinite(v) else None for v in columns[name][rows].tolist()] for name in (*_AXES, *_SERIES)
        }
        drawn.append(values | {"label": _label(summary, number), "chosen": number == summary.get("candidate", 0)})
    return drawn


def _label(summary: dict[str, Any], number: int) -> str:
    candidates = summary.get("candidates", [])
    varied = [key for key in ("l1", "l2", "learning_rate") if len({candidate[key] for candidate in candidates}) > 1]
    return ", ".join(f"{key.removeprefix('learning_')} {candidates[number][key]:g}" for key in varied) or "training"
