"""How well a model fits labelled rows, from sums that merge. Which metrics there are depends on the link."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gddist.core.arrays import Floats
from gddist.design.block import Block, weights_or_ones
from gddist.design.raw_block import NO_EXPOSURE
from gddist.families.family import Family
from gddist.families.links import Identity, Log, Logit, Softmax
from gddist.model.kernels.ranking import BINS, add_ranks
from gddist.model.linear import Linear, row_terms

_CHUNK_ROWS = 1 << 14
_CERTAIN = 9.0  # in the predictor: odds of about 10,000 to 1

Sums = Mapping[str, Any]  # weighted, over the rows


class _Chunk(NamedTuple):
    eta: Floats
    target: Floats
    weight: Floats
    offset: Floats


class Scores:
    """The sums for the metrics that every family has. `scores_for` gives the kind that suits a family."""

    def __init__(self, family: Family, constant: Floats) -> None:
        self._family, self._constant = family, constant
        self.sums: dict[str, Any] = defaultdict(float)
        self.least_error = 0.0  # of the loss, where the rows aren't independent

    def add(self, block: Block, linear: Linear) -> None:
        eta, weight = linear.predictors(block), weights_or_ones(block.weight, block.rows)
        offset = block.offset if len(block.offset) else np.zeros(block.rows)
        self.sums["rows"] += block.rows
        self.sums["weight"] += weight.sum()
        with np.errstate(all="ignore"):
            for rows in (slice(first, first + _CHUNK_ROWS) for first in range(0, block.rows, _CHUNK_ROWS)):
                chunk = _Chunk(np.ascontiguousarray(eta[:, rows]), block.target[rows], weight[rows], offset[rows])
                by_row = {
                    "loss": row_terms(self._family, chunk.target, chunk.eta)[0],
                    "baseline_loss": row_terms(self._family, chunk.target, self._constant[:, None] + offset[rows])[0],
                }
                for name, values in (by_row | self._by_row(chunk)).items():
                    self.sums[name] += chunk.weight @ values
                self._add_spread("loss", chunk.weight, by_row["loss"])
                self._add_spread("excess", chunk.weight, by_row["loss"] - by_row["baseline_loss"])

    def _add_spread(self, name: str, weight: Floats, values: Floats) -> None:
        weighted = weight * values
        self.sums[f"{name}_spread"] += np.array([weighted @ weighted, weighted @ weight, weight @ weight])

    def _standard_error(self, name: str, mean: float) -> float:
        with np.errstate(all="ignore"):
            squares = self.sums[f"{name}_spread"] @ np.array([1, -2 * mean, mean * mean])
        return float(np.sqrt(max(squares, 0.0)) / self.sums["weight"])

    @property
    def loss(self) -> float:
        return float(self.sums["loss"] / self.sums["weight"])

    @property
    def loss_error(self) -> float:
        """The standard error of the mean loss."""
        return max(self._standard_error("loss", self.loss), self.least_error)

    @property
    def excess_error(self) -> float:
        """The standard error of the mean loss less the constant model's."""
        return self._standard_error("excess", self.loss - self.sums["baseline_loss"] / self.sums["weight"])

    def absorb(self, other: "Scores") -> "Scores":
        for name, value in other.sums.items():
            self.sums[name] = self.sums[name] + value
        return self

    def metrics(self, exposure: float = 0.0) -> dict[str, float]:
        """`exposure` is the rows' weighted total, if they have any."""
        sums = self.sums
        found = {"loss": self.loss, "baseline_loss": sums["baseline_loss"] / sums["weight"]}
        with np.errstate(all="ignore"):  # what is undefined becomes null
            found |= self._metrics(sums, exposure)
        return {"rows": int(sums["rows"])} | {name: float(value) for name, value in found.items()}

    def _by_row(self, chunk: _Chunk) -> dict[str, Any]:
        return {}

    def _metrics(self, sums: Sums, exposure: float) -> dict[str, float]:
        return {}


class _RegressionScores(Scores):
    def _by_row(self, chunk: _Chunk) -> dict[str, Any]:
        error = chunk.target - chunk.eta[0]
        level = chunk.target - self._constant  # which keeps the digits of a target with a large mean
        return {"pearson": error**2, "absolute": np.abs(error), "level": level, "level_squares": level**2}

    def _metrics(self, sums: Sums, exposure: float) -> dict[str, float]:
        total_squares = sums["level_squares"] - sums["level"] ** 2 / sums["weight"]
        return {
            "rmse": np.sqrt(sums["pearson"] / sums["weight"]),
            "mae": sums["absolute"] / sums["weight"],
            "r2": 1 - sums["pearson"] / total_squares,
        }


class _DevianceScores(Scores):
    def _by_row(self, chunk: _Chunk) -> dict[str, Any]:
        mean = self._family.link.mean(chunk.eta)[0]
        certain = (chunk.target == 0) & (chunk.eta[0] - chunk.offset < self._constant - _CERTAIN)
        by_row = {"actual": chunk.target, "expected": mean, "certain": certain}
        if self._family.dispersion == "one":
            return by_row
        variance = self._family.variance(mean)  # 0 in a row with no exposure, which has no residual either
        pearson = np.divide((chunk.target - mean) ** 2, variance, out=np.zeros(len(mean)), where=variance > 0)
        return by_row | {"pearson": pearson, "unexposed": chunk.offset < NO_EXPOSURE / 2}

    def _metrics(self, sums: Sums, exposure: float) -> dict[str, float]:
        found = {"deviance": 2 * sums["loss"] / sums["weight"]}
        if exposure:
            found["deviance_per_exposure"] = 2 * sums["loss"] / exposure
        return found | {"actual_over_expected": sums["actual"] / sums["expected"]}


class _BinaryScores(Scores):
    def _by_row(self, chunk: _Chunk) -> dict[str, Any]:
        if "ranks" not in self.sums:  # megabytes, so only once there are rows
            self.sums["ranks"] = np.zeros(2 * BINS)
        distances = (chunk.eta[0] - self._constant).astype(np.float32)
        add_ranks(distances.view(np.int32), chunk.target, chunk.weight, self.sums["ranks"])
        return {"correct": (chunk.eta[0] > 0) == chunk.target, "certain": np.abs(chunk.eta[0]) > _CERTAIN}

    def _metrics(self, sums: Sums, exposure: float) -> dict[str, float]:
        negative, positive = sums["ranks"].reshape(-1, 2).T
        return {
            "auc": positive @ (np.cumsum(negative) - negative / 2) / (positive.sum() * negative.sum()),
            "accuracy": sums["correct"] / sums["weight"],
        }


class _ClassScores(Scores):
    def _by_row(self, chunk: _Chunk) -> dict[str, Any]:
        return {"correct": chunk.eta.argmax(axis=0) == chunk.target, "certain": np.ptp(chunk.eta, axis=0) > _CERTAIN}

    def _metrics(self, sums: Sums, exposure: float) -> dict[str, float]:
        return {"accuracy": sums["correct"] / sums["weight"]}


_BY_LINK = {Identity: _RegressionScores, Log: _DevianceScores, Logit: _BinaryScores, Softmax: _ClassScores}


def pooled(folds: Sequence[Scores], by_group: bool) -> Scores | None:
    """The scores of all the folds' rows. Rows of one group aren't independent, so then the folds' spread counts."""
    if not folds:
        return None
    spread = float(np.std([fold.loss for fold in folds], ddof=1) / np.sqrt(len(folds)))
    total = functools.reduce(Scores.absorb, folds)
    total.least_error = spread if by_group else 0.0
    return total


def scores_for(family: Family, constant: Floats) -> Scores:
    """Empty sums. `constant` is the constant model's predictor."""
    return _BY_LINK.get(type(family.link), Scores)(family, constant)
