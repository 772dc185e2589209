"""How well a model fits labelled rows, from sums that merge."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gddist.arrays import Floats
from gddist.data.block import Block, weights_or_ones
from gddist.data.holding import HeldBlock, over_blocks
from gddist.model.kernels.ranking import BINS, add_ranks
from gddist.model.links import mean_of
from gddist.model.losses import Loss
from gddist.model.passes import Linear, row_terms
from gddist.team import Workspace, added

_CHUNK_ROWS = 1 << 14


class Scores:
    def __init__(self, loss: Loss, constant: Floats) -> None:
        self._loss, self._constant = loss, constant
        self.sums: dict[str, float] = defaultdict(float)
        self._histogram = np.zeros(0)  # megabytes, so only once there are rows

    def add(self, block: Block, linear: Linear) -> None:
        eta, weight = linear.predictors(block), weights_or_ones(block.weight, block.rows)
        self.sums["rows"] += block.rows
        if self._loss.family.link == "logit" and not len(self._histogram):
            self._histogram = np.zeros(2 * BINS)
        with np.errstate(all="ignore"):
            for chunk in (slice(first, first + _CHUNK_ROWS) for first in range(0, block.rows, _CHUNK_ROWS)):
                arrays = np.ascontiguousarray(eta[:, chunk]), block.target[chunk], weight[chunk], block.offset[chunk]
                for name, values in self._by_row(*arrays):
                    self.sums[name] += float(weight[chunk] @ values)
        self.sums["weight"] += float(weight.sum())

    def _by_row(self, eta: Floats, y: Floats, weight: Floats, offset: Floats) -> Iterator[tuple[str, np.ndarray]]:
        loss, link = self._loss, self._loss.family.link
        yield "loss", row_terms(loss, y, eta)[0]
        yield (
            "baseline_loss",
            row_terms(loss, y, self._constant[:, None] + (offset if len(offset) else np.zeros(len(y))))[0],
        )
        if link == "softmax":
            yield "correct", eta.argmax(axis=0) == y
        elif link == "logit":
            yield "correct", (eta[0] > 0) == y
            add_ranks((eta[0] - self._constant).astype(np.float32).view(np.int32), y, weight, self._histogram)
        else:
            mean = mean_of(loss, eta)[0]
            squares = (y - mean) ** 2
            yield (
                "pearson",
                squares / mean ** (loss.variance_power or 0)
                if link == "log" and loss.family.dispersion != "one"
                else squares,
            )
            if link == "log":
                yield from (("actual", y), ("expected", mean))
            else:  # measured from the constant model, which keeps the digits of a target with a large mean
                level = y - self._constant
                yield from (("absolute", np.abs(y - mean)), ("level", level), ("level_squares", level**2))

    def absorb(self, other: "Scores") -> "Scores":
        for name, value in other.sums.items():
            self.sums[name] += value
        if len(other._histogram):
            self._histogram = self._histogram + other._histogram if len(self._histogram) else other._histogram
        return self

    def metrics(self, exposure: float = 0.0) -> dict[str, float]:
        """`exposure` is the rows' weighted total, if they have any."""
        sums, link = {name: np.float64(value) for name, value in self.sums.items()}, self._loss.family.link
        weight = sums["weight"]
        found = {"loss": sums["loss"] / weight, "baseline_loss": sums["baseline_loss"] / weight}
        with np.errstate(all="ignore"):  # what is undefined becomes null
            if link == "identity":
                spread = sums["level_squares"] - sums["level"] ** 2 / weight
                found |= {"rmse": np.sqrt(sums["pearson"] / weight), "mae": sums["absolute"] / weight}
                found["r2"] = 1 - sums["pearson"] / spread
            if link == "logit":
                negative, positive = self._histogram.reshape(-1, 2).T
                found["auc"] = positive @ (np.cumsum(negative) - negative / 2) / (positive.sum() * negative.sum())
            if link in ("logit", "softmax"):
                found["accuracy"] = sums["correct"] / weight
            if link == "log":
                found["deviance"] = 2 * found["loss"]
                if exposure:
                    found["deviance_per_exposure"] = 2 * sums["loss"] / exposure
                found["actual_over_expected"] = sums["actual"] / sums["expected"]
        return {"rows": int(sums["rows"])} | {name: float(value) for name, value in found.items()}


@dataclass(frozen=True)
class HeldScores:
    training: Scores
    validation: Scores

    def __iadd__(self, other: "HeldScores") -> "HeldScores":
        return HeldScores(self.training.absorb(other.training), self.validation.absorb(other.validation))


def held_scores(workspace: Workspace, linear: Linear, constant: Floats) -> HeldScores | None:
    def score(blocks: Iterator[HeldBlock]) -> HeldScores:
        scores = HeldScores(Scores(linear.loss, constant), Scores(linear.loss, constant))
        for block, held_out in blocks:
            (scores.validation if held_out else scores.training).add(block, linear)
        return scores

    return added(over_blocks(workspace, score))
