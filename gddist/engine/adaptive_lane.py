"""One lane's round of adaptive SGD. It copies in, and sends back, only the coefficients that its rows have."""

from collections.abc import Sequence

import numpy as np

from gddist.core.arrays import Ints
from gddist.engine.kernels import adaptive as kernel
from gddist.engine.kernels.adaptive import AdaptiveLearner, learn_adaptively, renumber
from gddist.engine.kernels.gather import WEIGHT
from gddist.engine.lane import Lane
from gddist.engine.worker_lanes import Setup, WorkerLanes
from gddist.families.kernels.rowwise import loss_address
from gddist.optim.adaptive import AdaptiveRound, LaneUpdate


def run_lane(own: WorkerLanes, lane: Lane, requests: Sequence[AdaptiveRound]) -> list[list[LaneUpdate]] | None:
    """Gives a list of one item, which has an update for each request, so that lanes add up by joining."""
    setup, number = own.setup, requests[0].number
    if not len(runs := lane.round_runs(number)):
        return None
    slots, count = len(setup.factors), len(setup.centres)
    capacity = min(slots, count + int(runs[:, 3].sum()))
    places, occurred = np.zeros(slots, np.uint32), np.arange(capacity, dtype=np.uint32)
    learners = [_learner(setup, request, capacity) for request in requests]
    copied, weight = 0, 0.0
    for buffer, order, _ in own.shuffled(lane, number, runs):
        count = renumber(buffer.slots[: buffer.starts[len(order)]], places, occurred, count)
        weight += buffer.facts[: len(order), WEIGHT].sum()
        coordinates = _coordinates(setup, occurred[copied:count])
        for learner, request in zip(learners, requests, strict=True):
            _copy_in(learner, request, slice(copied, count), coordinates)
            learn_adaptively(learner, order, buffer, loss_address(setup.family), setup.family.setting)
        copied = count
    coordinates, updates = _coordinates(setup, occurred[:count]), []
    free = np.flatnonzero(coordinates[0] >= 0)
    changed = coordinates.take(free, axis=1).ravel()
    for learner, request in zip(learners, requests, strict=True):
        learner.table[kernel.VISITS, :, : len(setup.centres)] = runs[:, 2].sum()
        fields = kernel.THETA, kernel.RIDGE, *range(kernel.INFORMATION, kernel.FIELDS)
        theta, ridge, information, curvature, squares, visits = (
            learner.table[field, :, :count].take(free, axis=1).ravel() for field in fields
        )
        sums = theta - request.theta[changed], information + ridge * visits, information, curvature, squares
        updates.append(LaneUpdate(lane.number, np.r_[weight, learner.totals], changed, np.array(sums)))
    return [updates]


def _coordinates(setup: Setup, slots: Ints) -> Ints:
    """(classes, slots). They are negative for a fixed slot, whose feature is 0 and whose fields don't matter."""
    return setup.positions[slots] * setup.classes + np.arange(setup.classes, dtype=np.int32)[:, None]


def _learner(setup: Setup, request: AdaptiveRound, capacity: int) -> AdaptiveLearner:
    return AdaptiveLearner(
        table=np.zeros((kernel.FIELDS, setup.classes, capacity)),
        totals=np.zeros(3),
        steps=np.empty(len(setup.centres)),
        scratch=np.zeros((5, setup.classes, 2)),
        growth=float(request.precision_grows),
        is_anchored=request.anchor is not None,
        has_l1=request.lasso is not None,
        fixed_curvature=float(request.fixed_curvature),
        unit_weight=setup.unit_weight,
        most_move=setup.family.link.safe_move,
    )


def _copy_in(learner: AdaptiveLearner, request: AdaptiveRound, places: slice, coordinates: Ints) -> None:
    given = request.theta, request.precision, request.ridge, request.lasso, request.anchor, request.drift
    for field, values in enumerate(given):
        if values is not None:
            learner.table[field, :, places] = values[coordinates]
