"""Adaptive sgd against method auto, and against the effects that made the data."""

import numpy as np
import pandas as pd
import pytest
import yaml
from samples import pieces, table, with_categories
from services import same

import gddist
from gddist.cli.terminal import summary_text

SPREAD = 0.7


def shops(rows, seed=0):
    """A long-tailed id that matters, and one that doesn't."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(0, SPREAD, 4000)
    shop, x = (len(effects) ** rng.random(rows)).astype(int), rng.normal(size=rows)
    y = rng.random(rows) < 1 / (1 + np.exp(1 - x - effects[shop]))
    return pd.DataFrame({"x": x, "shop": shop.astype(str), "idle": rng.integers(9000, size=rows).astype(str), "y": y})


@pytest.mark.filterwarnings("ignore:.*never saw")
def test_one_pass_learns_rare_levels_and_their_strengths(fit, folder):
    data, later = folder(pieces(shops(200_000), 4)), shops(100_000, seed=1)
    run, best = fit(data, "logistic", method="sgd", lanes=4, max_passes=1), fit(data, "logistic")
    ours, theirs = (-np.log(np.abs(~later.y - one.model.predict(later))).mean() for one in (run, best))
    assert ours < 1.002 * theirs
    penalties = run.summary["penalties"]
    assert penalties["shop"] * 200_000 == pytest.approx(SPREAD**-2, rel=0.25)
    assert penalties["idle"] > 10 * penalties["shop"]
    assert yaml.safe_load(run.folder.read("job.yaml"))["model"]["l2"] == penalties
    assert {one["term"]: one["strength"] for one in run.summary["shrinkage"]} == penalties


@pytest.mark.parametrize("tolerance", [1e-6, 1e-2])
def test_a_wide_model_is_judged_truly_in_a_few_passes(fit, folder, tolerance):
    data = folder(shops(60_000))
    summary = fit(data, "logistic", method="sgd", max_passes=1, tolerance=tolerance).summary
    gap = 1 - fit(data, "logistic", l2=summary["penalties"]).summary["cost"] / summary["cost"]
    assert 1e-6 < gap < 1e-2
    assert summary["verdict"] == ("converged" if gap < tolerance else "slow")
    assert (summary["estimated_gap"] >= gap) == (gap < tolerance)
    assert summary["passes"] <= 15
    assert f"(1 to learn, {summary['passes'] - 1} to check)" in summary_text(summary)


def test_the_default_tolerance_is_tight_on_few_rows_and_many_levels(fit, folder):
    data = folder(shops(20_000))
    summary = fit(data, "logistic", method="sgd").summary
    assert summary["verdict"] == "converged"
    assert 1 - fit(data, "logistic", l2=summary["penalties"]).summary["cost"] / summary["cost"] < 1e-3


def test_a_resume_in_the_first_pass_goes_on_estimating(fit, folder):
    data, settings = folder(shops(20_000)), {"method": "sgd", "tolerance": 0, "max_passes": 2}
    early, whole = (fit(data, "logistic", max_iterations=count, **settings) for count in (3, 1000))
    assert early.summary["penalties"] != whole.summary["penalties"]
    resumed = gddist.resume(early, ["stop.max_iterations=1000"])
    same(resumed, whole)
    assert resumed.folder.read("job.yaml") == whole.folder.read("job.yaml")


@pytest.mark.parametrize("order", ["y", "x1", "zone"])
def test_lanes_that_each_have_a_slice_of_sorted_rows_reach_the_optimum(fit, folder, order):
    data = folder(pieces(with_categories(table("poisson", rows=80_000), zone=30).sort_values(order), 8))
    found = fit(data, "poisson", method="sgd", lanes=8, max_passes=3, tolerance=0).summary["cost"]
    assert found == pytest.approx(fit(data, "poisson").summary["cost"], rel=1e-5)


def test_many_lanes_do_not_overshoot_along_correlated_columns(fit, folder):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200_000, 1)) + rng.normal(size=(200_000, 20))).add_prefix("x")
    data = folder(frame.assign(y=frame.x0 - frame.x1 + frame.x2 + rng.normal(size=len(frame))))
    found = fit(data, method="sgd", lanes=8, max_passes=1, tolerance=0).summary["cost"]
    assert found == pytest.approx(fit(data).summary["cost"], rel=2e-3)


def test_l1_leaves_exact_zeros(fit, folder):
    data = folder(table(rows=20_000, columns=20))
    run, best = fit(data, method="sgd", l1=0.3, lanes=4, max_passes=5, tolerance=0), fit(data, l1=0.3)
    assert run.summary["nonzero"] == best.summary["nonzero"] < 20


def test_a_start_from_a_fitted_model_is_not_lost(fit, folder):
    data = folder(with_categories(table("logistic", rows=20_000), zone=30))
    best = fit(data, "logistic").summary
    run = fit(data, "logistic", method="sgd", init=best["run_dir"], max_iterations=5, tolerance=0)
    assert run.summary["cost"] == pytest.approx(best["cost"], rel=1e-8)


def test_the_sweep_keeps_the_rate_with_the_least_cost(fit):
    summary = fit(table("logistic", rows=40_000), "logistic", method="sgd", batch_size=2, max_passes=1).summary
    trial_costs = [one["checks"][1][1] for one in summary["candidates"]]
    assert len(trial_costs) >= 4
    assert summary["candidate"] == np.argmin(trial_costs)
