"""Picks the coefficients that the summary shows."""

import numpy as np

from gddist.core.arrays import Floats
from gddist.fit.summary import Influence
from gddist.model.fitted import FittedModel

_SHOWN = 20


def influential(model: FittedModel, mean_squares: Floats) -> list[Influence]:
    """The coefficients that move the predictor most, by the root mean square of their term."""
    encoding = model.encoding
    slots, labels = encoding.named_slots, encoding.class_names()
    values = model.raw[slots]
    effects = values * np.sqrt(mean_squares[slots])[:, None]
    ranks = -np.abs(effects).ravel()
    top = np.sort(np.argpartition(ranks, _SHOWN)[:_SHOWN]) if len(ranks) > _SHOWN else np.arange(len(ranks))
    rows, classes = np.divmod(top[np.argsort(ranks[top], kind="stable")], len(labels))
    return [
        {
            "name": encoding.names[row].as_py() + (f" → {labels[c]}" if len(labels) > 1 else ""),
            "value": float(values[row, c]),
            "effect": float(effects[row, c]),
        }
        for row, c in zip(rows, classes, strict=True)
        if effects[row, c]
    ]
