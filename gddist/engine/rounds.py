"""A round of SGD: every lane learns from its next rows, from the same start, and the lanes are averaged."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gddist.core.arrays import TILE_ROWS, Floats, Ints
from gddist.engine.block_cache import BlockCache
from gddist.engine.coordinates import Coordinates
from gddist.engine.kernels.gather import WEIGHT, Buffer, addresses, gather_rows, new_buffer
from gddist.engine.kernels.incremental import COUNTERS, STEPS, Learner, learn
from gddist.engine.lane import Lane, lanes_of
from gddist.engine.objective import MeanLoss, TrainingData
from gddist.execution.balancing import balance
from gddist.execution.executor import added, sets_up
from gddist.execution.workspace import Workspace
from gddist.families.family import Family
from gddist.families.kernels.rowwise import loss_address
from gddist.optim.stochastic import Learned, Round
from gddist.options.sections import Optimizer

_ROUNDS_PER_PASS, _ROUND_ROWS = 32, (2_048, 131_072)  # a lane's
_BUFFER_TILES, _BUFFER_VALUES = (16, 128), 1 << 21


@dataclass(frozen=True)
class _Setup:
    family: Family
    optimizer: Optimizer
    rounds: int  # in a pass
    free: Ints
    classes: int
    centres: Floats
    factors: Floats  # by slot: from a centred feature to the job's coordinates; 0 where the coefficient is held
    unit_weight: float
    label_shares: Floats | None  # for multinomial


class _Lanes:
    setup: _Setup
    table: Ints
    lanes: list[Lane]

    def __init__(self) -> None:
        self._buffers: dict[int, Buffer] = {}

    def buffer(self, rows: int, entries: int) -> Buffer:
        """This thread's. It is reused, because fresh pages are slow."""
        kept = self._buffers.get(thread := threading.get_ident())
        if not kept or len(kept.facts) < rows or len(kept.slots) < entries:
            kept = self._buffers[thread] = new_buffer(rows + TILE_ROWS, entries * 5 // 4, len(self.setup.centres))
        return kept


@sets_up
def _prepare(workspace: Workspace, setup: _Setup) -> None:
    dealt, kept = workspace.kept(BlockCache).dealt, workspace.kept(_Lanes)
    kept.setup, kept.table = setup, np.array([addresses(block) for block, _ in dealt], np.int64)
    kept.lanes = lanes_of(workspace.kept(BlockCache), setup.optimizer, setup.rounds, setup.label_shares)


def _learner(setup: _Setup, request: Round) -> Learner:
    slots, optimizer = len(setup.factors), setup.optimizer
    state, strengths = np.zeros((4, setup.classes, slots)), np.zeros((2, slots))
    state[:2, :, setup.free] = np.reshape([request.phi, request.velocity], (2, -1, setup.classes)).transpose(0, 2, 1)
    strengths[:, setup.free] = request.penalty.l1[:: setup.classes], request.penalty.l2[:: setup.classes]
    most_move = setup.family.link.safe_move if request.guarded else 0.0
    return Learner(
        state[0], state[1], state[2], state[3], strengths[0], strengths[1],
        np.zeros(slots, np.int64), np.empty(slots, np.uint32), np.zeros(COUNTERS, np.int64),
        np.zeros((4, setup.classes, 1)), len(setup.centres), request.penalty.has_l1,
        request.rate, optimizer.momentum, optimizer.batch_size, setup.unit_weight, most_move,
    )  # fmt: skip


def _run_lane(workspace: Workspace, lane: Lane, requests: Sequence[Round]) -> Floats | None:
    """For each request: the rows, their weight, their running loss, and rows times the end, velocity and mean."""
    kept = workspace.kept(_Lanes)
    setup, number = kept.setup, requests[0].number
    if not len(runs := lane.round_runs(number)):
        return None
    learners, running, weight = [_learner(setup, request) for request in requests], np.zeros(len(requests)), 0.0
    rng, dense_slots = np.random.default_rng([setup.optimizer.seed, lane.number, number, 0]), len(setup.centres)
    buffers = np.array_split(
        runs, -(-len(runs) // np.clip(_BUFFER_VALUES // (TILE_ROWS * dense_slots), *_BUFFER_TILES))
    )
    rows, entries = np.max([part[:, 2:].sum(axis=0) for part in buffers], axis=0)
    buffer = kept.buffer(rows, entries)
    mixed = (rng.permutation(rows) if setup.optimizer.shuffle else np.arange(rows)).astype(np.uint32)
    for part in buffers:
        gather_rows(kept.table, part, setup.centres, setup.factors, buffer)
        workspace.kept(BlockCache).release()
        order = mixed[mixed < int(part[:, 2].sum())]
        weight += buffer.facts[: len(order), WEIGHT].sum()
        loss = loss_address(setup.family), setup.family.setting
        running += [learn(learner, order, buffer, *loss, part is buffers[-1]) for learner in learners]
    count = runs[:, 2].sum()
    vectors = [np.array([m.theta, m.velocity, m.total / m.counters[STEPS]])[:, :, setup.free] for m in learners]
    return np.array(
        [
            np.r_[count, weight, loss, count * v.transpose(0, 2, 1).ravel()]
            for loss, v in zip(running, vectors, strict=True)
        ]
    )


def _run_round(workspace: Workspace, requests: Sequence[Round]) -> Floats | None:
    def run(lanes: Iterator[Lane]) -> Floats | None:
        with np.errstate(all="ignore"):
            return added([_run_lane(workspace, lane, requests) for lane in lanes])

    return added(
        workspace.map_threads(run, balance(workspace.kept(_Lanes).lanes, lambda lane: lane.rows, workspace.threads))
    )


class Rounds:
    """Serves SGD's requests: rounds, and exact measurements between them."""

    def __init__(
        self, rows: TrainingData, objective: MeanLoss, coordinates: Coordinates, optimizer: Optimizer, standardize: bool
    ) -> None:
        dataset = rows.dataset
        self._rows, self._objective = rows, objective
        lane_rows = dataset.rows / dataset.lanes
        self.per_pass = max(
            int(lane_rows / max(np.clip(lane_rows / _ROUNDS_PER_PASS, *_ROUND_ROWS), optimizer.batch_size) + 1e-9), 1
        )
        self.steps = lane_rows / self.per_pass / optimizer.batch_size  # of a lane, in a round
        factors = np.zeros(coordinates.slots)
        factors[coordinates.free] = 1 / coordinates.scales if standardize else 1
        centres, family = coordinates.centres * standardize, dataset.encoding.design.family
        setup = _Setup(
            family,
            optimizer,
            self.per_pass,
            coordinates.free,
            coordinates.classes,
            centres,
            factors,
            dataset.rows / dataset.weight,
            dataset.statistics.mean_target if coordinates.classes > 1 else None,
        )
        rows.executor.each(_prepare, setup)
        self.count = 0

    @property
    def passes(self) -> float:
        """Those that learn."""
        return self.count / self.per_pass

    def measure(self, requests: Sequence[Any]) -> list[Any]:
        """Candidates keep in step, unless a resume has restarted some that stopped at different rounds."""
        numbers = [request.number if isinstance(request, Round) else None for request in requests]
        if any(number is not None for number in numbers):
            self._rows.passes += self.count % self.per_pass == 0
            self.count += 1
        answers = {}
        for number in dict.fromkeys(numbers):
            alike = [request for request, own in zip(requests, numbers, strict=True) if own == number]
            answers[number] = iter(self._objective.measure(alike) if number is None else self._learn(alike))
        return [next(answers[number]) for number in numbers]

    def _learn(self, requests: Sequence[Round]) -> list[Learned]:
        sums = self._rows.executor.total(_run_round, requests)
        if sums is None:  # a lane with fewer batches than a pass has rounds
            return [Learned(math.nan, request.phi, request.velocity, request.phi) for request in requests]
        return [Learned(row[2] / row[1], *(row[3:] / row[0]).reshape(3, -1)) for row in sums]
