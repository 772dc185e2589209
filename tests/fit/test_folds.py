"""Cross-validation, the automatic lasso, and what the validation rows add to the verdict."""

import json
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import arrays, job, pieces, table, with_categories
from sklearn import linear_model, model_selection

import gddist
from gddist.design.levels import keys_of, uniform
from gddist.engine.training_data import TrainingData
from gddist.fit.memory_plan import MemoryPlan
from gddist.sources.text import TEXT


def grouped(frame, groups=150):
    """The frame with a group column, and each row's fold of five."""
    group = (np.arange(len(frame)) % groups).astype(str)
    return frame.assign(group=group), (5 * uniform(keys_of([pa.array(group, TEXT)]), 0)).astype(int)


@pytest.mark.parametrize("memory", [None, "500MB"])
def test_each_candidate_has_scikit_learns_out_of_fold_loss(fit, memory):
    plain = table("logistic", rows=900, columns=30)
    (frame, folds), (_, x, y), strengths = grouped(plain), arrays(plain), [0.003, 0.03, 0.3]
    run = fit(pieces(frame, 3), "logistic", l2=strengths, validation={"folds": 5, "group": "group"}, memory=memory)
    x, losses = (x - x.mean(axis=0)) / x.std(axis=0), np.zeros((3, len(y)))
    for n, l2 in enumerate(strengths):
        for kept, held in model_selection.PredefinedSplit(folds).split():
            model = linear_model.LogisticRegression(C=1 / (l2 * len(kept)), solver="newton-cholesky", tol=1e-10)
            eta = model.fit(x[kept], y[kept]).decision_function(x[held])
            losses[n, held] = np.logaddexp(0, eta) - y[held] * eta
    summary, best = run.summary, losses[losses.mean(axis=1).argmin()]
    assert [one["validation_cost"] for one in summary["candidates"]] == pytest.approx(losses.mean(axis=1), rel=3e-4)
    assert (summary["l2"], summary["rows"], summary["validation_metrics"]["rows"]) == (0.03, 900, 900)
    assert summary["validation_metrics"]["loss"] == pytest.approx(best.mean(), rel=3e-4)
    by_fold = pd.Series(best).groupby(folds).mean().sem()
    assert summary["validation_metrics"]["loss_error"] == pytest.approx(max(best.std() / 30, by_fold), rel=1e-2)
    assert summary["cost"] == pytest.approx(fit(plain, "logistic", l2=0.03).summary["cost"], rel=1e-9)


def test_folds_share_their_passes(fit):
    frame = table("logistic", rows=3000)
    one, many = (fit(frame, "logistic", validation=how).summary["passes"] for how in (None, {"folds": 10}))
    assert many <= 2.5 * one


@pytest.mark.parametrize(("loss", "l2"), [("squared", 0), ("squared", "auto"), ("logistic", 0), ("logistic", "auto")])
def test_a_fold_learns_nothing_from_the_rows_that_it_holds_out(fit, loss, l2):
    y = np.random.default_rng(0).integers(2, size=300)
    frame = pd.DataFrame({"row": np.arange(300), "y": y})
    metrics = fit(frame, loss, categorical="row", l2=l2, validation={"folds": 4}).summary["validation_metrics"]
    assert metrics["loss"] > 0.98 * metrics["baseline_loss"]


def test_folds_that_are_short_of_memory_give_the_same_metrics(fit, monkeypatch):
    frame, settings = table(rows=200, columns=40), {"l2": [0.01, 0.1, 0.3, 1, 3], "validation": {"folds": 5}}
    expected = fit(frame, **settings).summary["validation_metrics"]
    monkeypatch.setattr("gddist.fit.solver.plan_memory", lambda problem, sharing: MemoryPlan(at_once=1, pairs=5))
    assert fit(frame, **settings).summary["validation_metrics"] == pytest.approx(expected, rel=1e-3)


def test_a_failed_pass_ends_every_folds_thread(fit, monkeypatch):
    totals = TrainingData.totals

    def failing(self, requests, sample=False):
        if len(requests) > 1:
            raise gddist.GddistError("The pass failed.")
        return totals(self, requests, sample)

    monkeypatch.setattr(TrainingData, "totals", failing)
    with pytest.raises(gddist.GddistError, match="The pass failed"):
        fit(table(), validation={"folds": 3})
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gddist-fold")]


def test_the_automatic_lasso_starts_where_every_coefficient_is_zero(fit):
    frame = table(rows=300, columns=40)
    _, x, y = arrays(frame)
    summary = fit(frame, l1="auto").summary
    path = [one["l1"] for one in summary["candidates"]]
    largest = np.abs((y - y.mean()) @ (x / x.std(axis=0))).max() / len(y)
    assert path == pytest.approx(np.geomspace(largest, largest / 100, 50), rel=2e-3)
    assert summary["candidates"][0]["nonzero"] <= 2 < summary["nonzero"] < summary["candidates"][-1]["nonzero"]
    assert summary["cost"] == pytest.approx(fit(frame, l1=summary["l1"]).summary["cost"], rel=1e-9)
    assert summary["validation_cost"] == min(one["validation_cost"] for one in summary["candidates"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"validation": 5}, "or {folds: 5} for cross-validation"),
        ({"validation": {"folds": 1}}, "greater than or equal to 2"),
        ({"validation": {"folds": 5, "fraction": 0.1}}, "should be a fraction, {folds: 5}"),
        ({"validation": {"folds": 5}, "patience": 3}, "folds leave none"),
        ({"l1": "auto", "method": "sgd"}, "model.l1 needs folds"),
        ({"validation": {"folds": 5, "group": "one"}}, "too few groups"),
    ],
)
def test_folds_that_cannot_work_are_refused(refusal, settings, expected):
    assert expected in refusal(table().assign(one="a"), **settings)


@pytest.fixture
def mended(folder, tmp_path):
    """The summaries of a run, and of one with its suggestions."""

    def both(frame, loss, **settings):
        made = job(folder(frame), loss, tmp_path, **settings)
        first = gddist.submit(made).summary
        return first, gddist.submit(
            made, [f"{key}={json.dumps(value)}" for key, value in first["suggested"].items()]
        ).summary

    return both


@pytest.mark.parametrize("l2", [[1e-4, 1e-3], [30, 100]])
def test_a_choice_at_the_edge_of_a_list_is_widened(mended, l2):
    first, second = mended(table(rows=400, columns=60), "squared", l2=l2, validation={"folds": 5})
    assert [notice["kind"] for notice in first["notices"]] == ["edge_of_list"]
    assert second["validation_cost"] < first["validation_cost"]


@pytest.mark.parametrize(
    ("frame", "loss", "settings", "fix"),
    [
        (with_categories(table("logistic", 2000), shop=500), "logistic", {"l2": 0}, "Shrink the rare levels of shop"),
        (with_categories(table("poisson", 900), shop=300), "poisson", {"standard_errors": True}, "no standard errors"),
        (table(rows=300, columns=200), "squared", {}, "choose a penalty"),
    ],
)
def test_overfitting_is_named_and_mended(mended, frame, loss, settings, fix):
    first, second = mended(frame, loss, validation=0.3, **settings)
    assert (first["verdict"], second["verdict"]) == ("worse_than_constant", "converged")
    assert "overfits" in first["advice"]
    assert fix in first["advice"]
    assert second["validation_metrics"]["loss"] < second["validation_metrics"]["baseline_loss"]


def test_drift_is_told_from_overfitting(mended):
    frame = table(rows=4000).assign(late=np.arange(4000) >= 3000)
    frame["y"] += 3 * frame.x0 / frame.x0.std() - 6
    frame.loc[frame.late, "x0"] *= 100  # a change of unit
    first, second = mended(frame, "squared", exclude="late", validation={"where": ["late", "=", True]})
    assert first["verdict"] == "worse_than_constant"
    assert "drifted" in first["advice"]
    assert "'x0'" in first["advice"]
    assert second["validation_cost"] < first["validation_cost"] / 100


def test_a_run_that_overfits_as_it_goes_is_not_told_to_go_on(mended):
    frame = with_categories(table("logistic", 6000), shop=150)
    frame["y"] = (np.random.default_rng(1).logistic(size=6000) < frame.x1 - 2).astype(int)
    first, second = mended(frame, "logistic", l2=0, validation=0.3, method="gd", learning_rate=1, max_iterations=50)
    assert (first["verdict"], first["suggested"]["model.l2"]) == ("slow", "auto")
    assert first["advice"].startswith("More iterations would raise the validation cost")
    assert second["verdict"] == "converged"
    assert second["validation_cost"] < 1.001 * first["validation_cost"]
