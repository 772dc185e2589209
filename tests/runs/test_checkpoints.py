"""A descent that is saved and rebuilt is the same descent."""

import io
import json
import signal
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
from samples import job, pieces, table, with_categories
from services import same

import gddist
from gddist.core import limits
from gddist.engine import loading
from gddist.engine.training_data import TrainingData
from gddist.execution.connect import connect
from gddist.fit.fit import Resumption, new_solver, resumed_solver
from gddist.fit.monitor import Monitor
from gddist.fit.problem import Problem
from gddist.fit.result import conclude
from gddist.job.load import load_job
from gddist.job.sources import open_sources
from gddist.optim.loop import Observer
from gddist.progress import Progress
from gddist.runs.checkpoint import Checkpoint, packed

PATH = {"l2": [0, 0.01], "validation": 0.2}
HEADER = {"seconds": 0, "segments": [], "progress": {"iterations": 0, "candidate": 0, "candidates": []}}
DESCENTS = {
    "auto": ("logistic", {}),
    "refining": ("squared", {}),
    "l1 path": ("poisson", PATH | {"l1": [0.001, 0.1]}),
    "smoothing": ("quantile", {}),
    "partial Hessian": ("multinomial", {"l2": 1e-3}),
    "partial, with spikes": ("logistic", {"l2": 1e-3}),
    "shrunk": ("poisson", {}),
    "shrunk, with folds": ("logistic", {"validation": {"folds": 3}}),
    "a path with folds": ("logistic", {"l1": "auto"}),
    "sentinel": ("multinomial", {}),
    "wild target": ("huber", {}),
    "lbfgs": ("gamma", {"method": "lbfgs"}),
    "gd sweep": ("logistic", PATH | {"method": "gd", "max_iterations": 40}),
    "gd rates": ("squared", {"method": "gd", "learning_rate": [0.1, 0.3, 9], "momentum": 0.5, "max_iterations": 60}),
    "line search": ("poisson", {"method": "gd", "learning_rate": "line_search", "schedule": "constant"}),
    "sgd": ("logistic", PATH | {"method": "sgd", "tolerance": 1e-9, "max_passes": 3}),
    "sgd, shrunk": ("poisson", {"method": "sgd", "lanes": 2, "tolerance": 0, "max_passes": 2}),
    "sgd sweep": ("logistic", PATH | {"method": "sgd", "average": False, "tolerance": 1e-6, "max_passes": 12}),
    "sgd rate": ("huber", {"method": "sgd", "learning_rate": 0.01, "momentum": 0.5, "lanes": 3, "max_passes": 9}),
}


class Pause(Exception):
    pass


class Notes(Observer):
    def __init__(self, pausing):
        self.pausing, self.rows = pausing, []

    def iteration(self, candidate):
        now = candidate.last
        self.rows.append(repr((candidate.number, self.solver.problem.data.passes, now.theta.tolist(), *now[1:])))

    def between_rounds(self):
        if self.pausing:
            raise Pause


@pytest.mark.parametrize("name", DESCENTS)
def test_rebuilding_after_every_round_changes_no_bit(folder, tmp_path, monkeypatch, name):
    loss, settings = DESCENTS[name]
    if "partial" in name:
        monkeypatch.setattr(limits, "DENSE_HESSIAN", 4 if "spikes" in name else 20)
    frame = with_categories(table(loss, rows=5000), zone=300 if "partial" in name or "shrunk" in name else 4)
    if name == "sentinel":
        frame.loc[0, "x1"] = frame.loc[1, "x2"] = frame.loc[2, "x3"] = 1e20
    if name == "wild target":
        frame.loc[0, "y"] = 1e20
    checked = load_job(job(folder(frame), loss, tmp_path, **settings))
    with connect(checked.cluster) as executor:
        plan = loading.plan(executor, checked, open_sources(executor, checked))
        loaded, ends = loading.load(executor, checked, plan), []
        for notes in (Notes(pausing=False), Notes(pausing=True)):
            saved, rebuilds = None, 0
            while True:
                problem = Problem(TrainingData(executor, loaded), checked)
                resumption = saved and Resumption(0.0, Checkpoint(saved, "").state(), nullcontext)
                solver = resumed_solver(problem, 0.0, resumption) if saved else new_solver(problem, 0.0, Monitor())
                notes.solver = solver
                try:
                    solver.run(notes)
                    break
                except Pause:
                    saved, rebuilds = packed(HEADER, solver.state()), rebuilds + 1
            ends.append((notes.rows, repr(conclude(solver).summary)))
    keys = ["passes", "hessian_cache", "reference_optima", "candidates", "estimates", "memory_plan", "paths"]
    assert list(solver.state()) == keys + ["folds"] * ("folds" in name)
    assert rebuilds > 2
    assert ends[0] == ends[1]


class Interrupt(Progress):
    def __init__(self, after):
        self.left = after

    def iteration(self, *_):
        self.left -= 1
        if not self.left:
            signal.raise_signal(signal.SIGINT)


def interrupted(settings, after, **options):
    with pytest.raises(KeyboardInterrupt) as caught:
        gddist.submit(settings, progress=Interrupt(after), **options)
    return gddist.Run(caught.value.folder)


@pytest.mark.parametrize("name", ["l1 path", "a path with folds", "gd sweep", "sgd", "sgd sweep"])
@pytest.mark.parametrize("in_memory", [True, False])
def test_ctrl_c_twice_and_resume_give_the_same_run(folder, tmp_path, name, in_memory):
    loss, settings = DESCENTS[name]
    made = job(
        folder(pieces(table(loss, rows=5000), 4)), loss, tmp_path, memory=None if in_memory else "500MB", **settings
    )
    run = interrupted(made, after=10)
    assert (run.summary["state"], run.summary["checkpoint"]["attempt"]) == ("cancelled", 1)
    early = run.costs
    with pytest.raises(KeyboardInterrupt):
        gddist.resume(run, progress=Interrupt(3))
    same(gddist.resume(run), gddist.submit(made))
    assert run.costs.seconds.is_monotonic_increasing
    assert run.costs.seconds[: len(early)].equals(early.seconds)


@pytest.mark.parametrize(
    ("settings", "limit", "low", "high"),
    [
        ({"method": "gd", "learning_rate": [0.01, 0.1]}, "max_iterations", 7, 30),
        ({"method": "sgd", "tolerance": 0}, "max_passes", 2, 5),
        ({"method": "lbfgs"}, "max_iterations", 2, 500),
    ],
)
def test_raising_a_limit_equals_having_set_it(fit, folder, settings, limit, low, high):
    data = folder(table("logistic", rows=5000))
    run = fit(data, "logistic", **settings, **{limit: low})
    before = run.summary
    assert before["stopped_by"] == limit
    assert gddist.resume(run).summary == before
    raised, whole = gddist.resume(run, [f"stop.{limit}={high}"]), fit(data, "logistic", **settings, **{limit: high})
    same(raised, whole)
    assert raised.folder.read("job.yaml") == whole.folder.read("job.yaml")
    with pytest.raises(gddist.InvalidInput, match=r"optimizer\.init"):
        gddist.resume(run, ["model.l2=1"])


def test_sgd_candidates_that_stopped_at_different_rounds_go_on(fit, folder):
    data, settings = folder(table(rows=60, columns=30)), {"method": "sgd", "validation": 0.3, "tolerance": 0}
    settings |= {"learning_rate": [0.001, 0.01], "max_passes": 300}
    run = fit(data, patience=2, **settings)
    assert len({one["iterations"] for one in run.summary["candidates"]}) == 2
    ends = [
        [(one["iterations"], one["cost"]) for one in ended.summary["candidates"]]
        for ended in (gddist.resume(run, ["stop.patience=30"]), fit(data, patience=30, **settings))
    ]
    assert ends[0] == ends[1]


@pytest.mark.parametrize("change", ["changed", "new", "gone"])
def test_resume_refuses_other_inputs_and_leaves_the_run_alone(fit, folder, change):
    data = folder(pieces(table(), 3))
    run = fit(data, method="gd", learning_rate=0.01, max_iterations=3)
    before = run.summary
    if change == "gone":
        (data / "part-001.parquet").unlink()
    else:
        table(seed=1).to_parquet(data / ("part-001.parquet" if change == "changed" else "part-001b.parquet"))
    with pytest.raises(gddist.InvalidInput, match=f"{change}: .*part-001"):
        gddist.resume(run, ["stop.max_iterations=9"])
    assert run.summary == before


def test_a_checkpoint_is_plain_arrays_and_json_and_damage_is_named(fit):
    run = fit(table("logistic"), "logistic", max_iterations=2)
    content = run.folder.read("_state/checkpoint.npz")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        texts = [json.loads(archive.read(name)) for name in archive.namelist() if name.endswith(".json")]
        kinds = {np.load(archive.open(name)).dtype.kind for name in archive.namelist() if not name.endswith(".json")}
    assert (texts[0]["format"], kinds) == (2, set("fib"))
    run.folder.write("_state/checkpoint.npz", content[:-99])
    with pytest.raises(gddist.InvalidInput, match="damaged"):
        gddist.resume(run, ["stop.max_iterations=99"])
    assert run.summary["state"] == "succeeded"
    run.folder.remove("_state/checkpoint.npz")
    assert gddist.resume(run, ["stop.max_iterations=99"]).summary["verdict"] == "converged"
    assert run.folder.names("_state") == ["attempt-000001.json", "attempt-000002.json", "inputs.json"]
