"""The runs that each release stored (see freeze.py) still open, predict, report and resume.

Only the documented interface is used, so that nothing here has to change with the code.
"""

import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import gddist

RELEASES = {path.parent: json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("*/expected.json"))}
SUBFOLDERS = {"months": "month=01", "depts": "dept=01"}  # the first of each
# Their stored models are fixed, but what their job files mean for a new run isn't: how exposure enters the Tweedie
# cost, and what type a key such as month=01 has.
MAY_TRAIN_DIFFERENTLY = {"tweedie-exposure", "month-category", "month-number"}


def digest(settings):
    """Of a job, as format 1 stores it to recognise a retry."""
    kept = {key: value for key, value in settings.items() if key not in ("cluster", "output")}
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()


class Frozen:
    """A release's folder, as it would be had the release written it at `root`."""

    def __init__(self, release, root):
        self.expected, self.store, self.data = RELEASES[release], root / "store", root / "data"
        self.jobs = shutil.copytree(release, root) / "jobs"
        for path in self.data.rglob("*.parquet"):
            os.utime(path, (self.expected["modified"],) * 2)
        for path in self.store.rglob("*"):
            if path.suffix in (".json", ".yaml", ".txt"):
                path.write_bytes(path.read_bytes().replace(self.expected["root"].encode(), bytes(root)))
        for path in self.store.glob("*/_state/attempt-*.json"):
            original = json.loads((release / path.relative_to(root)).read_bytes())["order"]
            assert digest(original["job"]) == original["digest"]  # so this is the formula that the release used
            claim = json.loads(path.read_bytes())
            claim["order"]["digest"] = digest(claim["order"]["job"])
            path.write_text(json.dumps(claim))

    def open(self, name):
        return gddist.Run.open(name, self.store)

    def runs(self):
        return self.expected["finished"] | self.expected["unfinished"]


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def frozen(request, tmp_path):
    return Frozen(request.param, tmp_path / "frozen")


def each(kind, where=lambda answers: True):
    cases = [
        pytest.param(release, name, expected[kind][name], id=f"{release.name}-{name}")
        for release, expected in RELEASES.items()
        for name in expected[kind]
        if where(expected[kind][name])
    ]
    return pytest.mark.parametrize(("frozen", "name", "answers"), cases, indirect=["frozen"])


def side_by_side(function, items):
    """Most of a command's time is its start."""
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(items, pool.map(function, items), strict=True))


def assert_predicted(table, predictions, rows=None):
    assert table.column_names == list(predictions)
    for column, values in predictions.items():
        wanted = [pytest.approx(value, rel=1e-12, abs=1e-12) if isinstance(value, float) else value for value in values]
        assert table[column].to_pylist() == wanted[:rows]


def test_runs_open(frozen):
    for name, answers in frozen.runs().items():
        run = frozen.open(name)
        assert {key: run.summary[key] for key in answers["summary"]} == answers["summary"], name
        assert run.costs["cost"].tolist() == answers["costs"], name


@each("finished")
def test_a_model_opens(frozen, name, answers):
    model = frozen.open(name).model
    for key in ("intercept", "coefficients", "standard_errors"):
        assert json.dumps(getattr(model, key)) == json.dumps(answers[key])  # as text, NaN equals NaN


@each("finished", lambda answers: answers["scored"] not in SUBFOLDERS)
def test_a_model_predicts_a_table(frozen, name, answers):
    rows = pq.read_table(frozen.data / answers["scored"])
    assert_predicted(frozen.open(name).model.predict_table(rows), answers["predictions"])


def test_models_predict_partitioned_folders(frozen, command, tmp_path):
    finished = frozen.expected["finished"]

    def predict(name):
        data = frozen.data / finished[name]["scored"]
        command("predict", frozen.store / name, data, "--output", tmp_path / name)
        return pq.read_table(tmp_path / name)

    for name, table in side_by_side(predict, [n for n in finished if finished[n]["scored"] in SUBFOLDERS]).items():
        assert_predicted(table, finished[name]["predictions"])


@each("finished", lambda answers: answers["scored"] in SUBFOLDERS)
def test_a_model_predicts_one_partition(frozen, name, answers, command, tmp_path):
    partition = frozen.data / answers["scored"] / SUBFOLDERS[answers["scored"]]
    command("predict", frozen.store / name, partition, "--output", tmp_path / "scores")
    rows = pq.read_metadata(partition / "part-0.parquet").num_rows
    assert_predicted(pq.read_table(tmp_path / "scores"), answers["predictions"], rows)


def test_models_evaluate(frozen, command):
    finished = frozen.expected["finished"]

    def evaluate(name):
        return json.loads(
            command("evaluate", frozen.store / name, frozen.data / finished[name]["scored"], "--json").stdout
        )

    for name, metrics in side_by_side(evaluate, finished).items():
        expected = finished[name]["metrics"]
        assert {key: metrics[key] for key in expected} == pytest.approx(expected, rel=1e-10), name


def test_runs_are_listed_and_shown(frozen, command):
    listed = json.loads(command("list", "--store", frozen.store, "--json").stdout)
    states = {name: answers["summary"]["state"] for name, answers in frozen.runs().items()}
    assert {summary["run_id"]: summary["state"] for summary in listed} == states
    assert "converged" in command("status", "numbers", "--store", frozen.store).stdout
    assert "lost" in command("status", "lbfgs", "--store", frozen.store).stdout
    assert command("logs", frozen.store / "numbers").stdout == (frozen.store / "numbers" / "log.txt").read_text()


def test_runs_are_reported(frozen, command):
    side_by_side(lambda name: command("report", frozen.store / name), frozen.runs())
    for name, answers in frozen.runs().items():
        page = (frozen.store / name / "report.html").read_text(encoding="utf-8")
        assert str(answers["summary"]["cost"])[:6] in page, name


@each("finished")
def test_a_stored_job_runs_again_and_can_start_from_its_model(frozen, name, answers):
    job = frozen.store / name / "job.yaml"
    again = gddist.submit(job)
    started = gddist.submit(job, [f"optimizer.init={frozen.store / name}"])
    assert again.summary["verdict"] == started.summary["verdict"] == "converged"
    first_cost = started.costs.query("iteration == 0")["cost"]
    assert first_cost.min() < again.costs["cost"][0]
    if name not in MAY_TRAIN_DIFFERENTLY:
        optimum = pytest.approx(answers["summary"]["cost"], rel=1e-8)
        assert again.summary["cost"] == optimum
        assert any(cost == optimum for cost in first_cost)


def assert_went_on(before, run, answers):
    costs = run.costs
    pd.testing.assert_frame_equal(costs[before.columns][: len(before)], before, check_exact=True)
    for _, iterations in costs.groupby("candidate")["iteration"]:
        assert iterations.tolist() == list(range(len(iterations)))

    # A run that started afresh would come back to the cost of its start, or of its first step.
    resumed = costs[len(before) :].groupby("candidate")["cost"].first()
    leader = resumed[resumed.index.isin(before["candidate"])].idxmin()
    _, first_step, *_, last = before.query(f"candidate == {leader}")["cost"]
    assert resumed[leader] < (first_step + last) / 2

    summary = run.summary
    assert (summary["state"], summary["verdict"]) == ("succeeded", "converged")
    gap = 1e-3 if summary["method"] == "sgd" else 1e-6 if summary["loss"] == "quantile" else 1e-9
    assert summary["cost"] == pytest.approx(answers["optimum"], rel=gap)


@each("unfinished")
def test_a_checkpoint_resumes(frozen, name, answers):
    before = frozen.open(name).costs
    raised = ["stop.max_iterations=5000"] if answers["summary"]["stopped_by"] else []
    assert_went_on(before, gddist.resume(name, raised, store=frozen.store), answers)


def test_a_retry_is_known_as_the_same_job(frozen):
    job, before = frozen.jobs / "retried.yaml", frozen.open("retried").costs
    with pytest.raises(gddist.InvalidInput, match="different job"):
        gddist.submit(job, ["model.l2=0.5"], store=frozen.store, run_id="retried")
    run = gddist.submit(job, store=frozen.store, run_id="retried")
    assert_went_on(before, run, frozen.expected["unfinished"]["retried"])
    ended = run.summary["ended"]
    assert gddist.submit(job, store=frozen.store, run_id="retried").summary["ended"] == ended
