"""predict and evaluate."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import pieces, table, with_categories
from sklearn import metrics

import gddist
from gddist.options.sections import Cluster
from gddist.service import scoring


def predict(run, data, output, *args, **options):
    return scoring.predict(run.model, [str(data)], Cluster(), str(output), *args, **options)


def test_the_command_writes_a_row_for_each_row_in_order(fit, folder, command, tmp_path):
    frame = with_categories(table("logistic", rows=2000), zone=3).assign(id=lambda f: f.index)
    frame.loc[::9, "x1"] = np.nan
    run = fit(frame, "logistic", exclude="id", missing="drop", filter=["id", "<", 1000])
    new = frame.drop(columns="y").assign(zone=frame.zone.mask(frame.index == 1, "new"))
    data = folder(pieces(new, 23), row_group_size=40)
    args = "--keep", "id", "--keep", "zone", "--json", "--set", "cluster.workers=2"
    result = json.loads(command("predict", "latest", data, "--output", "out", *args).stdout)
    found, by_name = pd.read_parquet(tmp_path / "out"), run.model.coefficients
    eta = (
        run.model.intercept
        + sum(new[f"x{j}"] * by_name[f"x{j}"] for j in range(5))
        + ("zone=" + new.zone).map(by_name).fillna(0)
    )
    assert list(found) == ["id", "zone", "prediction"]
    assert list(found.id) == list(range(2000))
    np.testing.assert_allclose(found.prediction, 1 / (1 + np.exp(-eta)), rtol=1e-12)
    assert {(n["kind"], n["count"]) for n in result["notices"]} == {("unseen", 1), ("not_predicted", 223)}


def test_multinomial_predicts_the_label_in_its_own_type(fit, folder, tmp_path):
    frame = table("multinomial").assign(y=lambda f: f.y * 5)
    predict(fit(frame, "multinomial"), folder(frame), tmp_path / "out")
    found = pd.read_parquet(tmp_path / "out")
    probabilities = found[["probability_0", "probability_5", "probability_10"]].to_numpy()
    assert list(found.prediction) == list(5 * probabilities.argmax(axis=1))
    assert probabilities.mean(axis=0) == pytest.approx(np.bincount(frame.y // 5) / len(frame), abs=1e-5)


def test_nothing_is_overwritten_but_earlier_predictions(fit, folder, tmp_path):
    frame, out = table(), tmp_path / "out"
    run, data = fit(frame), folder(pieces(frame, 5))
    predict(run, data, out)
    with pytest.raises(gddist.InvalidInput, match="--overwrite"):
        predict(run, data, out)
    for precious in (data, tmp_path, data / "part-000.parquet", run.folder.url):
        with pytest.raises(gddist.InvalidInput, match="won't be overwritten"):
            predict(run, data, precious, overwrite=True)
    with pytest.raises(gddist.InvalidInput, match="inf"):
        predict(run, folder([frame, frame.assign(x1=np.inf)]), out, overwrite=True)
    assert len(pd.read_parquet(out)) == len(frame)
    predict(run, folder(frame[:0]), out, overwrite=True)
    assert pd.read_parquet(out).shape == (0, 1)
    assert not list(tmp_path.glob(".*"))


def test_regression_metrics(fit, evaluate):
    frame = table().assign(y=lambda f: f.y + 1e8, w=lambda f: f.index % 3 + 0.5)
    run, test = fit(frame[:300], weight="w"), frame[300:]
    found, pair = evaluate(run, pieces(test, 3)), (test.y, run.model.predict(test))
    constant = np.full(300, np.average(frame.y[:300], weights=frame.w[:300]))
    expected = {
        "rows": 300,
        "loss": metrics.mean_squared_error(*pair, sample_weight=test.w) / 2,
        "baseline_loss": metrics.mean_squared_error(test.y, constant, sample_weight=test.w) / 2,
        "rmse": metrics.root_mean_squared_error(*pair, sample_weight=test.w),
        "mae": metrics.mean_absolute_error(*pair, sample_weight=test.w),
        "r2": metrics.r2_score(*pair, sample_weight=test.w),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def test_the_baseline_of_a_quantile_is_that_quantile(fit):
    frame = table(rows=601)
    expected = metrics.mean_pinball_loss(frame.y, np.full(601, np.quantile(frame.y, 0.8)), alpha=0.8)
    assert fit(frame, "quantile").summary["metrics"]["baseline_loss"] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("settings", [{}, {"l2": 1e6}, {"features": "zone"}], ids=["plain", "barely tells", "ties"])
def test_classification_metrics(fit, evaluate, settings):
    frame = with_categories(table("logistic", rows=20_000), zone=4).assign(w=lambda f: f.index % 3 + 0.5)
    run = fit(frame, "logistic", weight="w", **settings)
    found, scores = evaluate(run, pieces(frame, 3)), run.model.predict(frame)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(frame.y, scores, sample_weight=frame.w), abs=1e-5)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(frame.y, scores > 0.5, sample_weight=frame.w))
    assert found["loss"] == pytest.approx(metrics.log_loss(frame.y, scores, sample_weight=frame.w))
    assert run.summary["metrics"]["auc"] == pytest.approx(found["auc"])


def test_deviance_metrics_and_the_filter_through_the_command(fit, folder, command):
    frame = table("poisson").assign(years=lambda f: f.index % 4 + 0.5)
    run, data = fit(frame, "poisson", exposure="years", filter=["years", "<", 3]), folder(frame)
    assert json.loads(command("evaluate", run.folder.url, data, "--json").stdout)[
        "actual_over_expected"
    ] == pytest.approx(1, rel=1e-4)
    found, test = (
        json.loads(command("evaluate", "latest", data, "--filter", "[years, '>', 3]", "--json").stdout),
        frame[3::4],
    )
    deviance = metrics.mean_poisson_deviance(test.y, run.model.predict(test))
    assert (found["rows"], found["deviance"], found["deviance_per_exposure"]) == pytest.approx(
        (150, deviance, deviance / 3.5)
    )


def test_evaluate_refuses_what_it_cannot_score(fit, evaluate):
    frame = table("logistic")
    run = fit(frame, "logistic")
    for data, expected in (
        (frame.assign(y=2), "label '2'"),
        (frame.drop(columns="y"), "no column 'y'"),
        (frame[:0], "no labelled"),
    ):
        with pytest.raises(gddist.InvalidInput, match=expected):
            evaluate(run, data)
