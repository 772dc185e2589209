"""Decides what a Hessian holds and how many rows it takes, and builds it from the workers' sums."""

from typing import NamedTuple

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Ints
from gddist.engine.coordinates import Coordinates
from gddist.engine.hessian import Combinations, HessianPass, SecondOrder
from gddist.engine.level_plan import LevelPlan
from gddist.engine.level_sums import LevelSums
from gddist.engine.linkage import Group, linked_groups, matches
from gddist.engine.training_data import TrainingData
from gddist.execution.workspace import Workspace
from gddist.model.linear import Linear
from gddist.optim.factored import whitening
from gddist.optim.objective import Basis, Hessian, Weighting

_PARTIAL_HEAD = 600  # coefficients in the dense part of a Hessian that can't hold them all
_SKETCH_ROWS, _SKETCH_PRODUCTS, _ROWS_PER_COEFFICIENT = 100_000, 4e9, 20
# Pairs of levels: a Hessian with more of them than this share of the rows costs more to solve than passes do.
_USUAL_PAIRS, _LEAST_PAIRS = 0.4, 200_000
_MUCH_EXPLAINED = 0.85
_ORDINARY = 100  # spreads from the median
_BYTES_PER_PAIR, _BYTES_PER_SUM = 1_000, 40  # of the memory limit, with room for the copies that solving makes


class _Layout(NamedTuple):
    head: Ints  # the slots of the dense part
    levels: LevelPlan | None


class HessianBuilder:
    def __init__(self, data: TrainingData, coordinates: Coordinates, sample: bool, rough: bool) -> None:
        """`rough`: whether a sampled Hessian may take a quarter of its usual rows."""
        self._data, self._coordinates, self._sample, dataset = data, coordinates, sample, data.dataset
        self._count = dataset.sample_rows if sample else dataset.rows
        self._weight = dataset.sample_weight if sample else dataset.weight
        self._dense = len(coordinates.centres)
        self.is_complete = coordinates.size <= limits.DENSE_HESSIAN and self._dense <= 2 * limits.DENSE_HESSIAN
        self.has_head = self.is_complete or self._dense * coordinates.classes <= limits.DENSE_HESSIAN
        self._sketch_rows, self.cost = self._size_up(rough)
        self._categories = [span for term, span in dataset.encoding.spans.items() if term.is_indicators]
        self._layouts: dict[bool, _Layout] = {}

    def _size_up(self, rough: bool) -> tuple[int, float]:
        """How many rows a sampled Hessian takes, and its cost in passes. Counts stand in for times, so runs repeat."""
        classes, entries = self._coordinates.classes, self._data.dataset.encoding.design.sparse_entries
        dense, size = self._dense, len(self._head([])) * classes
        affordable = min(_SKETCH_ROWS, int(_SKETCH_PRODUCTS / (dense * classes) ** 2))
        rows = max(affordable, _ROWS_PER_COEFFICIENT * size) // (4 if rough else 1)
        rows = self._count if self._count <= 2 * rows else rows
        # In nanoseconds, roughly.
        one_pass = 2e6 + self._count * classes * (2 + 0.15 * dense + entries)
        one_row = 2 * dense + classes**2 * (0.03 * dense**2 + entries * (dense / 2 + entries)) if size else 0
        drawing = 50 if self._sample else 10  # the sample's blocks are small, so their overhead counts
        return rows, 1 + (self._count * drawing + rows * one_row + 0.01 * size**3) / one_pass

    def _head(self, left_out: list[slice]) -> Ints:
        """The slots of the dense part: all if they fit, else the dense ones and the smallest terms."""
        free, dense = self._coordinates.free, self._dense
        if self.is_complete:
            return np.concatenate([np.arange(dense), free[free >= dense]])
        if not self.has_head:
            return free[:0]
        head: list[Ints] = [np.arange(dense)]
        spans = self._data.dataset.encoding.spans.values()
        room = min(_PARTIAL_HEAD, limits.DENSE_HESSIAN) // self._coordinates.classes
        for span in sorted(spans, key=lambda span: span.stop - span.start):
            if span.start >= dense and span not in left_out and sum(map(len, head)) + span.stop - span.start <= room:
                head.append(free[slice(*np.searchsorted(free, [span.start, span.stop]))])
        return np.concatenate(head)

    @property
    def _memory(self) -> float:
        """Of a thread, for each class."""
        memory: float = min(self._data.once(self._data.executor.each, _memory_per_thread))
        return memory / self._coordinates.classes

    @property
    def _matches(self) -> Floats:
        data, count = self._data, len(self._categories)
        found = (
            data.once(data.executor.total, matches, self._coordinates.slots, count, self._sample) if count > 1 else None
        )
        return np.zeros((count, count)) if found is None else found

    def _groups(self, thorough: bool) -> list[Group]:
        dataset, most_pairs = self._data.dataset, self._memory / _BYTES_PER_PAIR
        if not thorough:
            most_pairs = min(most_pairs, max(_USUAL_PAIRS * self._count, _LEAST_PAIRS))
        shares = [dataset.statistics.rows[span] / dataset.rows for span in self._categories]
        return linked_groups(self._matches, shares, self._count, most_pairs)

    def _layout(self, thorough: bool) -> _Layout:
        """Small categories go in the head, unless they are linked to one that doesn't fit there."""
        if thorough not in self._layouts:
            head, spans = self._head([]), self._categories
            outside = [not np.isin(head, np.r_[span]).any() for span in spans] if not self.is_complete else []
            if not any(outside):
                return _Layout(head, None)
            groups = [group for group in self._groups(thorough) if any(outside[column] for column in group.columns)]
            left_out = [spans[column] for group in groups for column in group.columns]
            levels = sum(span.stop - span.start for span in left_out)
            affordable = self.has_head and levels * self._dense * _BYTES_PER_SUM <= self._memory
            plan = LevelPlan(self._coordinates, spans, groups, np.arange(self._dense if affordable else 1))
            self._layouts[thorough] = _Layout(self._head(left_out), plan)
        return self._layouts[thorough]

    def build(
        self, linear: Linear, width: float, exact: bool, weighting: Weighting, basis: Basis | None, linked: bool
    ) -> Hessian:
        """Takes one pass. `exact` asks for every row or, in a wide model, for every link that fits in memory."""
        coordinates, classes, free = self._coordinates, self._coordinates.classes, self._coordinates.free
        head, levels = self._layout(thorough=exact) if linked else _Layout(self._head([]), None)
        places = np.full(coordinates.slots, -1, np.int32)
        places[head] = np.arange(len(head))
        covered = places >= 0
        if levels:
            covered[levels.slots] = True
        all_rows = (exact and not levels) or self._sketch_rows == self._count
        task = HessianPass(
            linear=linear,
            width=width,
            places=places,
            size=len(head),
            diagonal=not covered[free].all(),
            inclusion=None if all_rows else self._inclusion(places),
            weighting=weighting,
            combinations=self._combinations(basis) if basis else None,
            levels=levels.task if levels else None,
            shrinkage=self._shrinkage() if weighting == "even rows" else None,
        )
        sums = self._data.total(SecondOrder, task, sample=self._sample)
        by_slots, by_slot = task.assembled(sums.products / self._weight)

        def by_class(positions: Ints) -> Ints:
            return (positions[:, None] * classes + np.arange(classes)).ravel()

        by_slot = by_slot if task.diagonal else np.zeros(coordinates.slots * classes)
        if levels and sums.levels:
            by_slot[by_class(levels.slots)] = sums.levels.with_numbers[:, :, 0].T.ravel() / self._weight
        in_head, to_theta = by_class(np.flatnonzero(places[free] >= 0)), np.repeat(1 / coordinates.scales, classes)
        kept = by_class(places[free][places[free] >= 0])
        matrix = by_slots[np.ix_(kept, kept)] * to_theta[in_head] * to_theta[in_head, None]
        diagonal = by_slot[by_class(free)] * to_theta**2
        diagonal[in_head] = matrix.diagonal()
        if not (levels and sums.levels):
            return Hessian(in_head, matrix, diagonal, all_rows, basis=basis)
        has_every_link = exact or self._groups(thorough=False) == self._groups(thorough=True)
        groups = levels.groups(sums.levels, self._weight)
        is_whole = len(groups) == classes and len(head) == self._dense == len(levels.task.numbers)
        may_hide = not is_whole and (basis is not None or self._explains_a_number(sums.levels, by_slots * self._weight))
        return Hessian(in_head, matrix, diagonal, has_every_link, None, 1.0, basis, groups, may_hide)

    def _explains_a_number(self, sums: LevelSums, head: Floats) -> bool:
        """Whether the categories, one by one, explain much of some combination of the numbers. By the first class."""
        dense, classes = self._dense, self._coordinates.classes
        if sums.among_numbers.shape[1] < dense:  # they weren't summed
            return True
        among, by_level = (
            sums.among_numbers[0],
            np.vstack([sums.with_numbers[0], head[::classes, ::classes][dense:, :dense]]),
        )
        if not (among[0, 0] > 0 and np.isfinite(among).all()):
            return True
        means, weights = among[0, 1:] / among[0, 0], np.maximum(by_level[:, :1], 1e-300)
        rotation = whitening(among[1:, 1:] - np.outer(means, among[0, 1:]), np.ones(dense - 1, bool))
        explained = (by_level[:, 1:] - weights * means) @ rotation / np.sqrt(weights)
        return bool(np.linalg.eigvalsh(explained.T @ explained).max(initial=0) > _MUCH_EXPLAINED)

    def _inclusion(self, places: Ints) -> Floats:
        squares = self._coordinates.mean_squares
        inclusion = np.divide(1, squares, out=np.zeros(len(squares)), where=(places >= 0) & (squares > 0))
        return np.asarray(inclusion * (self._sketch_rows / self._count / max(int(np.count_nonzero(inclusion)), 1)))

    def _shrinkage(self) -> Floats:
        outliers, shrinkage = self._data.dataset.outliers, np.zeros(self._coordinates.slots)
        shrinkage[outliers.slots] = np.hypot(_ORDINARY * outliers.spreads, outliers.medians) ** -2
        return shrinkage

    def _combinations(self, basis: Basis) -> Combinations:
        """In each replaced column's own units."""
        coordinates = self._coordinates
        beta = np.zeros((coordinates.slots, len(basis.replaced)))
        per_unit = coordinates.scales[basis.replaced] / coordinates.scales[basis.features, None]
        beta[coordinates.free[basis.features]] = basis.combinations * per_unit
        return Combinations(coordinates.free[basis.replaced], beta)


def _memory_per_thread(workspace: Workspace) -> float:
    return workspace.memory / workspace.threads
