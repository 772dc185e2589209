"""Coordinates for the reference levels, which the model holds at 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import Floats


@dataclass(frozen=True)
class ReferenceLevels:
    """Without one, fitting a reference level takes a move of the intercept and of every other level, which is slow.

    *Extended* coordinates are the model's, followed by those of each category's reference level.
    """

    others: Sequence[slice]  # the features that are each category's other levels
    classes: int

    def padded(self, values: Floats) -> Floats:
        return np.concatenate([values, np.zeros(len(self.others) * self.classes)]) if self.others else values

    def folded(self, extended: Floats) -> Floats:
        """The model's coordinates that give the same predictions."""
        if not self.others:
            return extended
        table, references = np.split(extended.reshape(-1, self.classes).copy(), [-len(self.others)])
        for others, reference in zip(self.others, references, strict=True):
            table[others] -= reference
        table[0] += references.sum(axis=0)
        return table.ravel()

    def gradient(self, gradient: Floats) -> Floats:
        """The gradient in the extended coordinates, from that in the model's."""
        table = gradient.reshape(-1, self.classes)
        return np.concatenate([gradient, *(table[0] - table[others].sum(axis=0) for others in self.others)])
