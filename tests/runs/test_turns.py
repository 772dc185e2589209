"""Candidates that take turns, on a path or for want of memory, take the same ones when they are saved and rebuilt."""

from contextlib import suppress

import numpy as np
import pytest
from samples import job, table, with_categories

from gddist.core import limits
from gddist.engine import loading
from gddist.engine.training_data import TrainingData
from gddist.execution.connect import connect
from gddist.fit.problem import Problem
from gddist.fit.result import conclude
from gddist.fit.solver import Solver
from gddist.job.load import load_job
from gddist.job.sources import open_sources
from gddist.optim.loop import Observer
from gddist.runs.checkpoint import Checkpoint, packed

HEADER = {"seconds": 0, "segments": [], "progress": {"iterations": 0, "candidate": 0, "candidates": []}}
LONG, SHORT = np.geomspace(1e-3, 0.1, 12).tolist(), [0.001, 1, 0.01, 0.1, 0]
# The loss, the settings, and how many candidates there is memory for.
DESCENTS = {
    "path": ("logistic", {"l1": [0, *LONG]}, 100),
    "elastic path": ("squared", {"l1": LONG[::2], "l2": [0, 0.1]}, 100),
    "path that outgrows its matrix": ("poisson", {"l1": LONG}, 100),
    "path in little memory": ("logistic", {"l1": LONG}, 2),
    "l2": ("logistic", {"l2": SHORT}, 2),
    "kinked": ("huber", {"l2": SHORT}, 2),
    "lbfgs": ("gamma", {"l2": SHORT, "method": "lbfgs"}, 2),
    "gd rates": ("squared", {"method": "gd", "learning_rate": [0.1, 9, 0.3, 0.2, 0.01], "max_iterations": 9}, 2),
    "gd sweep": ("logistic", {"l2": SHORT, "method": "gd", "max_iterations": 12}, 12),
    "sgd sweep": ("logistic", {"l2": SHORT[:3], "method": "sgd", "average": False, "max_passes": 3}, 2),
    "sgd": ("logistic", {"l2": SHORT[:3], "method": "sgd", "max_passes": 3}, 2),
}


class Pause(Exception):
    pass


class Notes(Observer):
    def __init__(self, pausing):
        self.pausing, self.rows = pausing, []

    def iteration(self, descent):
        self.rows.append(repr((descent.number, descent.last.theta.tolist(), *descent.last[1:])))

    def between_rounds(self):
        if self.pausing:
            raise Pause


@pytest.mark.parametrize("name", DESCENTS)
def test_rebuilding_after_every_round_changes_no_bit(folder, tmp_path, monkeypatch, name):
    loss, settings, at_once = DESCENTS[name]
    if "outgrows" in name:
        monkeypatch.setattr(limits, "DENSE_HESSIAN", 70)
    data = folder(with_categories(table(loss, rows=3000), zone=150 if "path" in name else 4))
    checked = load_job(job(data, loss, tmp_path, validation=0.2, **settings))
    with connect(checked.cluster) as executor:
        loaded = loading.load(executor, checked, loading.plan(executor, checked, open_sources(executor, checked)))

        def new_solver():
            return Solver(Problem(TrainingData(executor, loaded), checked), 0.0)

        unstarted, ends = packed(HEADER, new_solver().state() | {"memory_plan": (at_once, 5)}), []
        for notes in (Notes(pausing=False), Notes(pausing=True)):
            saved, rebuilds = unstarted, 0
            while True:
                (solver := new_solver()).restore(Checkpoint(saved, "").state())
                with suppress(Pause):
                    solver.run(notes)
                    break
                saved, rebuilds = packed(HEADER, solver.state()), rebuilds + 1
            ends.append((notes.rows, repr(conclude(solver).summary)))
    assert rebuilds > 5
    assert all(one.has_coefficients for one in solver.candidates) == (at_once == 100)
    assert ends[0] == ends[1]
