"""Plans the Hessian of a model too wide for a dense one: which categories go where, and what is summed for them."""

import itertools
from collections.abc import Sequence

import numpy as np

from gddist.core.arrays import Floats, Ints
from gddist.engine.coordinates import Coordinates
from gddist.engine.level_sums import LevelSums, LevelTask
from gddist.engine.linkage import Group
from gddist.optim.objective import LevelGroup


class LevelPlan:
    def __init__(
        self, coordinates: Coordinates, spans: Sequence[slice], groups: Sequence[Group], numbers: Ints
    ) -> None:
        """`spans` are the slots of every category. `numbers` are the dense slots that levels are summed against."""
        self._coordinates, self._numbers = coordinates, numbers
        self._spans = [[spans[column] for column in group.columns] for group in groups]
        columns = [column for group in groups for column in group.columns]
        starts = np.cumsum([0, *(spans[column].stop - spans[column].start for column in columns)])
        self.task = LevelTask(
            columns=np.array(columns),
            shifts=starts[:-1] - [spans[column].start for column in columns],
            levels=int(starts[-1]),
            numbers=numbers,
            pairs=[pair for group in groups for pair in itertools.combinations(group.columns, 2)],
            likely_pairs=int(sum(group.likely_pairs for group in groups) / 2),
        )
        self.slots: Ints = np.concatenate([np.r_[spans[column]] for column in columns])  # by row of the sums

    def groups(self, sums: LevelSums, weight: float) -> list[LevelGroup]:
        """Converts the sums to θ's coordinates: a LevelGroup for each group of categories and each class."""
        coordinates, classes = self._coordinates, self._coordinates.classes
        places = np.full(coordinates.slots, -1)
        places[coordinates.free] = np.arange(len(coordinates.free))
        free_numbers = np.flatnonzero(places[self._numbers] >= 0)
        numbers = places[self._numbers[free_numbers]]
        per_unit = 1 / coordinates.scales[numbers]
        pair_slots, pair_sums = sums.pair_sums()
        found, first = [], 0
        for spans in self._spans:
            rows = slice(first, first := first + sum(span.stop - span.start for span in spans))
            is_free = places[self.slots[rows]] >= 0
            slots, positions = self.slots[rows][is_free], np.full(coordinates.slots, -1)
            positions[slots] = np.arange(len(slots))
            own_pairs = np.flatnonzero((positions[pair_slots] >= 0).all(axis=0)) if len(spans) > 1 else numbers[:0]
            for c in range(classes):
                among: Floats = sums.among_numbers[c][np.ix_(free_numbers, free_numbers)]
                with_numbers = sums.with_numbers[c, rows].compress(is_free, axis=0).take(free_numbers, axis=1)
                group = LevelGroup(
                    levels=places[slots] * classes + c,
                    term_sizes=np.array([np.count_nonzero(places[span] >= 0) for span in spans]),
                    numbers=numbers * classes + c,
                    among_numbers=among * per_unit * per_unit[:, None] / weight,
                    with_numbers=with_numbers * (per_unit / weight),
                    pairs=positions[pair_slots[:, own_pairs]],
                    pair_sums=pair_sums[c, own_pairs] / weight,
                )
                found.append(group)
        return found
