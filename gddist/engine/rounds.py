"""A round of SGD: every lane learns from its next rows, from the same start, and the lanes are merged."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gddist.core.arrays import Floats
from gddist.core.errors import Stopped
from gddist.engine import adaptive_lane
from gddist.engine.block_cache import BlockCache
from gddist.engine.coordinates import Coordinates
from gddist.engine.kernels.gather import WEIGHT
from gddist.engine.kernels.incremental import COUNTERS, STEPS, Learner, learn
from gddist.engine.lane import Lane
from gddist.engine.objective import MeanLoss
from gddist.engine.training_data import TrainingData
from gddist.engine.worker_lanes import Setup, WorkerLanes
from gddist.execution.balancing import balance
from gddist.execution.executor import added, sets_up
from gddist.execution.workspace import Workspace
from gddist.families.kernels.rowwise import loss_address
from gddist.optim.adaptive import AdaptiveRound, LaneUpdate
from gddist.optim.stochastic import Learned, Round
from gddist.options.sections import Optimizer

_ROUNDS_PER_PASS, _ROUND_ROWS = 32, (2_048, 131_072)  # a lane's
_FEWEST_ADAPTIVE_ROWS = 128
_FEWEST_WIDE_ROUNDS, _ENTRIES_PER_COEFFICIENT = 16, 4  # in a round, so that learning outweighs merging


@sets_up
def _prepare(workspace: Workspace, setup: Setup) -> None:
    cache = workspace.kept(BlockCache)
    cache.lanes = WorkerLanes(setup, cache.lane_blocks, cache.scratches)


def _learner(setup: Setup, request: Round) -> Learner:
    slots, optimizer = len(setup.factors), setup.optimizer
    state, strengths = np.zeros((4, setup.classes, slots)), np.zeros((2, slots))
    state[:2, :, setup.free] = np.reshape([request.phi, request.velocity], (2, -1, setup.classes)).transpose(0, 2, 1)
    strengths[:, setup.free] = request.penalty.l1[:: setup.classes], request.penalty.l2[:: setup.classes]
    most_move = setup.family.link.safe_move if request.guarded else 0.0
    return Learner(
        theta=state[0],
        velocity=state[1],
        gradient=state[2],
        total=state[3],
        l1=strengths[0],
        l2=strengths[1],
        stamps=np.zeros(slots, np.int64),
        touched=np.empty(slots, np.uint32),
        counters=np.zeros(COUNTERS, np.int64),
        scratch=np.zeros((4, setup.classes, 1)),
        dense_slots=len(setup.centres),
        has_l1=request.penalty.has_l1,
        rate=request.rate,
        momentum=optimizer.momentum,
        batch_size=optimizer.batch_size,
        unit_weight=setup.unit_weight,
        most_move=most_move,
    )


def _run_lane(own: WorkerLanes, lane: Lane, requests: Sequence[Round]) -> Floats | None:
    """Runs one lane's round.

    Gives for each request: the rows, their weight, their running loss, and rows times the end, velocity and mean.
    """
    setup, number = own.setup, requests[0].number
    if not len(runs := lane.round_runs(number)):
        return None
    learners, running, weight = [_learner(setup, request) for request in requests], np.zeros(len(requests)), 0.0
    for buffer, order, is_last in own.shuffled(lane, number, runs):
        weight += buffer.facts[: len(order), WEIGHT].sum()
        loss = loss_address(setup.family), setup.family.setting
        running += [learn(learner, order, buffer, *loss, is_last) for learner in learners]
    count = runs[:, 2].sum()
    vectors = [np.array([m.theta, m.velocity, m.total / m.counters[STEPS]])[:, :, setup.free] for m in learners]
    return np.array(
        [
            np.r_[count, weight, loss, count * v.transpose(0, 2, 1).ravel()]
            for loss, v in zip(running, vectors, strict=True)
        ]
    )


def _run_round(workspace: Workspace, run_lane: Callable[..., Any], requests: Sequence[Any]) -> Any:
    own = workspace.kept(BlockCache).lanes
    if own is None:  # the workspace has been closed
        raise Stopped

    def run(lanes: Iterator[Lane]) -> Any:
        with np.errstate(all="ignore"):
            return added([run_lane(own, lane, requests) for lane in lanes])

    return added(workspace.map_threads(run, balance(own.lanes, lambda lane: lane.rows, workspace.threads)))


class Rounds:
    """Serves SGD's requests: rounds, and exact measurements between them."""

    def __init__(
        self, rows: TrainingData, objective: MeanLoss, coordinates: Coordinates, optimizer: Optimizer, standardize: bool
    ) -> None:
        dataset = rows.dataset
        self._rows, self._objective = rows, objective
        lane_rows = dataset.rows / dataset.lanes
        rounds, (fewest, most) = float(_ROUNDS_PER_PASS), _ROUND_ROWS
        if optimizer.is_adaptive:
            merges = dataset.statistics.rows.sum() / (_ENTRIES_PER_COEFFICIENT * coordinates.slots)
            rounds, fewest, standardize = np.clip(merges, _FEWEST_WIDE_ROUNDS, rounds), _FEWEST_ADAPTIVE_ROWS, True
        self.per_pass = max(
            int(lane_rows / max(np.clip(lane_rows / rounds, fewest, most), optimizer.batch_size) + 1e-9), 1
        )
        self.steps = lane_rows / self.per_pass / optimizer.batch_size  # of a lane, in a round
        factors = np.zeros(coordinates.slots)
        factors[coordinates.free] = 1 / coordinates.scales if standardize else 1
        references = list(coordinates.reference_levels()) if optimizer.is_adaptive else []
        factors[references] = 1
        self.stepped = np.r_[coordinates.free, np.array(references, int)]  # the slots, in their coordinates' order
        positions = np.full(coordinates.slots, -1, np.int32)
        positions[self.stepped] = np.arange(len(self.stepped))
        setup = Setup(
            family=dataset.encoding.design.family,
            optimizer=optimizer,
            rounds=self.per_pass,
            free=coordinates.free,
            positions=positions,
            classes=coordinates.classes,
            centres=coordinates.centres if standardize else np.zeros_like(coordinates.centres),
            factors=factors,
            unit_weight=dataset.rows / dataset.weight,
            class_proportions=dataset.statistics.mean_target if coordinates.classes > 1 else None,
        )
        rows.executor.each(_prepare, setup)
        self.count = 0
        self._learn: Callable[..., list[Any]] = self._updates if optimizer.is_adaptive else self._averages

    @property
    def passes(self) -> float:
        """How many passes over the rows the rounds so far amount to."""
        return self.count / self.per_pass

    def measure(self, requests: Sequence[Any]) -> list[Any]:
        """Answers the requests, by round. Those differ only if a resume restarts candidates that stopped apart."""
        numbers = [request.number if isinstance(request, Round | AdaptiveRound) else None for request in requests]
        if any(number is not None for number in numbers):
            self._rows.passes += self.count % self.per_pass == 0
            self.count += 1
        answers = {}
        for number in dict.fromkeys(numbers):
            alike = [request for request, own in zip(requests, numbers, strict=True) if own == number]
            answers[number] = iter(self._objective.measure(alike) if number is None else self._learn(alike))
        return [next(answers[number]) for number in numbers]

    def _updates(self, requests: Sequence[AdaptiveRound]) -> list[Sequence[LaneUpdate]]:
        by_lane = self._rows.executor.total(_run_round, adaptive_lane.run_lane, requests)
        assert by_lane
        return list(zip(*by_lane, strict=True))

    def _averages(self, requests: Sequence[Round]) -> list[Learned]:
        sums = self._rows.executor.total(_run_round, _run_lane, requests)
        if sums is None:  # a lane with fewer batches than a pass has rounds
            return [Learned(math.nan, request.phi, request.velocity, request.phi) for request in requests]
        return [Learned(row[2] / row[1], *(row[3:] / row[0]).reshape(3, -1)) for row in sums]
