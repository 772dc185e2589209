"""What the report draws from a cost log."""

from typing import Any

import numpy as np
import pyarrow as pa

from gddist.core.arrays import Floats, Ints
from gddist.runs.summary import Summary

_BUCKETS = 600
_SPIKY = ("cost", "validation_cost", "gradient_norm")
_SMOOTHED_OVER = 7
_FATES = {"rate_too_small": "too small", "rate_too_large": "too large", "divergence": "too large"}
# The thresholds that courses and libraries commonly use.
_CLASSIC_RULES = (("cost_change", 1e-3), ("cost_change", 1e-6), ("gradient_norm", 1e-4), ("parameter_change", 1e-4))


def thinned(series: list[Floats]) -> Ints:
    """Rows to keep: the first few hundred, the last, and each bucket's least and greatest, so no spike is lost."""
    rows = len(series[0])
    size = -(-rows // _BUCKETS)
    kept = [np.arange(min(rows, _BUCKETS // 2)), np.array([rows - 1])]
    for values in series:
        buckets = np.pad(values, (0, -rows % size), "edge").reshape(-1, size)
        for pick, blank in ((np.argmin, np.inf), (np.argmax, -np.inf)):
            kept.append(pick(np.where(np.isnan(buckets), blank, buckets), axis=1) + np.arange(0, rows, size))
    return np.unique(np.concatenate(kept))


class Log:
    def __init__(self, costs: pa.Table, summary: Summary) -> None:
        self._columns = {name: costs[name].to_numpy() for name in costs.column_names}
        self._summary = summary
        self._candidates: list[dict[str, Any]] = [dict(candidate) for candidate in summary.get("candidates", [])]
        self.numbers: list[int] = np.flatnonzero(np.bincount(self._columns["candidate"])).tolist()
        self.chosen: int = summary.get("candidate", 0)
        gap, cost = summary["estimated_gap"], summary["cost"]
        self.best_cost: float | None = None if gap is None or cost is None else cost * (1 - gap)

    def _of(self, number: int) -> dict[str, Floats]:
        rows = np.flatnonzero(self._columns["candidate"] == number) if len(self.numbers) > 1 else slice(None)
        return {name: values[rows] for name, values in self._columns.items()}

    def _fate(self, number: int) -> str:
        """Of a rate, against the one chosen for the same penalty."""
        own, best = self._candidates[number], self._candidates[self.chosen]
        if own["stopped_by"] in _FATES:
            return _FATES[own["stopped_by"]]
        if number == self.chosen or (own["l1"], own["l2"]) != (best["l1"], best["l2"]):
            return "chosen" if number == self.chosen else ""
        return "too small" if own["learning_rate"] < best["learning_rate"] else "too large"

    def labels(self) -> list[dict[str, Any]]:
        """Each candidate's summary, with its name and fate, in the order of their settings."""
        keys = [key for key in ("l1", "l2", "learning_rate") if len({one[key] for one in self._candidates}) > 1]
        labelled = [
            one
            | {
                "number": n,
                "label": ", ".join(f"{key.removeprefix('learning_')} = {one[key]:g}" for key in keys),
                "fate": self._fate(n),
            }
            for n, one in enumerate(self._candidates if keys else [])
        ]
        return sorted(labelled, key=lambda one: [one[key] for key in keys])

    def curve(self, number: int) -> dict[str, Any]:
        columns = self._of(number)
        noisy = self._summary["method"] == "sgd"
        if noisy and len(columns["cost"]) > 2 * _SMOOTHED_OVER:
            width = max(_SMOOTHED_OVER, len(columns["cost"]) // 30)
            sums = np.cumsum(np.r_[0, columns["cost"][1:]])
            ends = np.arange(1, len(sums))
            starts = ends - np.minimum((ends + 1) // 2, width)
            columns["smoothed"] = np.r_[np.nan, (sums[ends] - sums[starts]) / (ends - starts)]
        rows = thinned([columns[name] for name in _SPIKY]) if len(columns["cost"]) else np.empty(0, int)
        if noisy and self._candidates:
            iterations, costs = np.array(self._candidates[number]["checks"], float).T
            columns["exact"] = np.full(len(columns["cost"]), np.nan)
            columns["exact"][iterations.astype(int)] = costs
            rows = np.union1d(rows, iterations.astype(int))
        drawn = {
            name: [v if np.isfinite(v) else None for v in values[rows].tolist()] for name, values in columns.items()
        }
        named = next((one for one in self.labels() if one["number"] == number), {})
        rate = named.get("learning_rate") or 0
        return drawn | {
            "label": named.get("label"),
            "fate": named.get("fate"),
            "rate": rate,
            "chosen": number == self.chosen,
        }

    def classic_rules(self) -> list[dict[str, Any]]:
        """Where each would have stopped the chosen candidate, and how far above the minimum."""
        columns = self._of(self.chosen)
        with np.errstate(all="ignore"):
            watched = {
                "cost_change": np.abs(np.diff(columns["cost"], prepend=np.nan)),
                "parameter_change": columns["step_norm"],
            }
        found = []
        for rule, threshold in _CLASSIC_RULES:
            fired = np.flatnonzero(watched.get(rule, columns["gradient_norm"]) < threshold)
            iteration, gap = int(fired[0]) if len(fired) else None, None
            if (
                iteration is not None and self.best_cost and self._summary["method"] != "sgd"
            ):  # its logged cost is noisy
                gap = max(1 - self.best_cost / float(columns["cost"][iteration]), 0.0)
            found.append({"rule": f"{rule} < {threshold:.0e}".replace("e-0", "e-"), "iteration": iteration, "gap": gap})
        return found
