"""A round of sgd reads its blocks by raw address."""

import gc
import weakref

import numpy as np
import pytest
from samples import table

from gddist.core.errors import Stopped
from gddist.engine import block_cache, loading
from gddist.engine.coordinates import Coordinates
from gddist.engine.lane import Lane
from gddist.engine.objective import MeanLoss
from gddist.engine.rounds import Rounds
from gddist.engine.training_data import TrainingData
from gddist.execution.local import LocalExecutor
from gddist.execution.workspace import Workspace
from gddist.job.sources import open_sources
from gddist.optim.stochastic import Round
from gddist.options.sections import FitOptions


def watch_blocks(workspace):
    (found,) = block_cache.over_blocks(workspace, lambda blocks: [weakref.ref(block.doubles) for block, _ in blocks])
    return found


@pytest.mark.parametrize("memory", [1 << 34, 1 << 20], ids=["in memory", "on disk"])
def test_closing_a_workspace_in_mid_round_frees_no_block(folder, tmp_path, monkeypatch, memory):
    data = {"path": str(folder(table())), "target": "y"}
    sgd = {"method": "sgd", "learning_rate": 0.01}
    options = FitOptions.model_validate({"data": data, "model": {"loss": "squared"}, "optimizer": sgd})
    executor = LocalExecutor(Workspace("test", 1, memory, str(tmp_path)))
    plan = loading.plan(executor, options, open_sources(executor, options))
    rows = TrainingData(executor, loading.load(executor, options, plan))
    coordinates = Coordinates(rows.dataset, options.model)
    rounds = Rounds(rows, MeanLoss(rows, coordinates, options.model.family), coordinates, options.optimizer, True)
    zeros = np.zeros(coordinates.size)
    request = Round(0, zeros, zeros, 0.01, coordinates.penalty(0, 0), False)
    (expected,), (blocks,), round_runs = rounds.measure([request]), executor.each(watch_blocks), Lane.round_runs

    def close_first(lane, number):
        executor.close()
        gc.collect()
        assert all(block() is not None for block in blocks)
        return round_runs(lane, number)

    monkeypatch.setattr(Lane, "round_runs", close_first)
    np.testing.assert_array_equal(rounds.measure([request])[0].phi, expected.phi)
    gc.collect()
    assert [block() for block in blocks] == [None]
    with pytest.raises(Stopped):
        rounds.measure([request])
