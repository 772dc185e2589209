"""The sweep, the verdicts on gd and sgd, and whether their advice works."""

import numpy as np
import pytest
from samples import arrays, table, with_categories

from gddist.core import limits
from gddist.optim.rates import grid_index, grid_rate


def limit_of(frame, standardize=True):
    _, x, y = arrays(frame)
    x = np.c_[np.ones(len(y)), (x - x.mean(axis=0)) / x.std(axis=0) if standardize else x]
    return 2 / np.linalg.eigvalsh(x.T @ x / len(y))[-1]


def test_the_ladder():
    assert [grid_rate(rung) for rung in range(-6, 1)] == [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
    assert all(
        grid_index(grid_rate(rung)) == rung == grid_index(grid_rate(rung + 1) * 0.999) for rung in range(-60, 60)
    )


@pytest.mark.parametrize("scale", [1e-5, 1, 1e4])
@pytest.mark.parametrize("columns", [2, 60])
def test_the_sweep_brackets_the_largest_stable_rate(fit, scale, columns):
    frame = table(columns=columns, shared=0.1)
    frame = (frame - frame.mean()) / frame.std() * scale
    run = fit(frame, method="gd", standardize=False, intercept=False)
    limit = 2 / np.linalg.eigvalsh(np.cov(arrays(frame)[1].T, ddof=0))[-1]
    assert run.summary["verdict"] == "converged"
    assert limit / 4 < run.summary["learning_rate"] < limit
    assert {"rate_too_small", "rate_too_large"} < {one["stopped_by"] for one in run.summary["candidates"]}
    assert run.summary["passes"] < run.summary["iterations"] + 25


def test_a_rate_that_turns_unstable_is_stepped_back_from(fit):
    frame = table(shared=3)
    _, x, y = arrays(frame)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    steepest = x @ np.linalg.eigh(x.T @ x)[1][:, -1]
    # With almost nothing to gain in the steepest direction, too large a rate looks stable at first.
    run = fit(
        frame.assign(y=y - y.mean() - (1 - 1e-5) * steepest * (steepest @ y) / (steepest @ steepest)), method="gd"
    )
    log = run.costs[run.costs.candidate == run.summary["candidate"]]
    assert run.summary["verdict"] == "converged"
    assert log.learning_rate.iloc[-1] < log.learning_rate.iloc[1]
    assert (log.cost.diff()[1:] < 1e-12).all()


def test_a_list_of_rates_shares_passes_and_drops_the_diverged(fit):
    summary = fit(table(), method="gd", learning_rate=[0.001, 0.03, 30], max_iterations=40).summary
    assert [one["stopped_by"] for one in summary["candidates"]] == ["max_iterations", "max_iterations", "divergence"]
    assert (summary["learning_rate"], summary["verdict"]) == (0.03, "slow")
    assert summary["passes"] < 50


def test_each_penalty_gets_its_own_sweep(fit):
    settings = {"l2": [0.01, 100], "validation": 0.3}
    swept, exact = fit(table(), method="gd", **settings).summary, fit(table(), **settings).summary
    assert (swept["l2"], swept["cost"]) == (exact["l2"], pytest.approx(exact["cost"], rel=1e-9))


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_line_search_never_goes_uphill(fit, loss):
    run = fit(table(loss, shared=3), loss, method="gd", learning_rate="line_search")
    assert run.summary["verdict"] == "converged"
    assert (run.costs.cost.diff()[1:] < 1e-13).all()


GD, SGD = {"method": "gd", "max_iterations": 200}, {"method": "sgd", "max_passes": 10, "schedule": "constant"}
CASES = {
    "too small": ("squared", {}, 1e-3, GD, "slow", "too small"),
    "just under": ("squared", {}, 0.995, GD, "slow", "just under"),
    "just over": ("squared", {}, 1.01, GD, "diverged", "too large"),
    "swinging": ("logistic", {}, 30, GD, "oscillating", "too large"),
    "cut short": ("squared", {}, 0.7, GD | {"max_iterations": 3}, "slow", "rate is fine"),
    "decayed": ("squared", {}, 0.5, GD | {"schedule": "inverse"}, "slow", "schedule"),
    "momentum": ("squared", {}, 0.1, GD | {"momentum": 0.99}, "slow", ""),
    "correlated": ("squared", {"shared": 100}, 0.8, GD, "slow", "correlated"),
    "badly scaled": ("squared", {}, 0.8, GD | {"standardize": False}, "slow", "Standardise"),
    "kinked": ("absolute", {}, 1, GD, "oscillating", "kinks"),
    "sgd crawls": ("logistic", {"rows": 5000}, 1e-5, SGD, "slow", "add up"),
    "sgd jitters": ("squared", {"rows": 5000}, 0.03, SGD | {"average": False}, "noisy", "Decay"),
    "sgd swings": ("logistic", {"rows": 5000}, 20, SGD | {"average": False}, "oscillating", "too large"),
    "sgd blows up": ("squared", {"rows": 5000}, 2, SGD, "diverged", "too large"),
}


def mended(fit, frame, loss, settings, summary):
    return fit(
        frame, loss, **settings | {key.split(".")[1]: value for key, value in summary["suggested"].items()}
    ).summary


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_names_the_cause_and_its_settings_mend_the_run(fit, case):
    loss, shape, share, settings, verdict, words = CASES[case]
    frame = table(loss, **shape)
    settings = settings | {"learning_rate": share * limit_of(frame, settings.get("standardize", True))}
    summary = fit(frame, loss, **settings).summary
    assert (summary["verdict"], words in summary["advice"]) == (verdict, True), summary["advice"]
    assert mended(fit, frame, loss, settings, summary)["verdict"] == "converged"


def test_a_slow_run_knows_how_many_iterations_it_needs(fit):
    settings = {"method": "gd", "learning_rate": 0.01}
    needed = fit(table(), max_iterations=100, **settings).summary["iterations_needed"]
    assert 100 + needed == pytest.approx(fit(table(), **settings).summary["iterations"], rel=0.12)


def test_advice_on_a_model_too_wide_for_a_hessian(fit, monkeypatch):
    monkeypatch.setattr(limits, "DENSE_HESSIAN", 20)
    frame, settings = with_categories(table(), town=40), GD | {"learning_rate": 0.1, "l2": 0}
    summary = fit(frame, **settings).summary
    assert (summary["verdict"], mended(fit, frame, "squared", settings, summary)["verdict"]) == ("slow", "converged")


def test_what_is_suggested_is_always_accepted(fit):
    verdicts = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        loss, method = rng.choice(["logistic", "squared", "huber"]).item(), ["auto", "lbfgs", "gd", "sgd"][seed % 4]
        frame = table(loss, rows=200, seed=seed)
        if loss == "logistic" and rng.random() < 0.7:
            frame["y"] = frame.x0 > frame.x0.median()
        extras = [{"standard_errors": "robust"}, {"standardize": False}, {"l2": [0, 0.1], "validation": 0.2}]
        settings = {"method": method, "max_iterations": int(rng.choice([1, 30]))} | extras[seed % 3]
        if method in ("gd", "sgd"):
            steps = [{}, {"momentum": 0.5}, {"schedule": "inverse"}, {"schedule": "constant"}][rng.integers(4)]
            settings |= steps | {"learning_rate": float(10 ** rng.uniform(-3, 2))}
        summary = fit(frame, loss, **settings).summary
        verdicts.add(summary["verdict"])
        settings |= {key.split(".")[1]: value for key, value in summary["suggested"].items()}
        assert fit(frame, loss, **settings | {"max_iterations": 1}).summary["verdict"]
    assert verdicts >= {"separable", "slow", "diverged", "oscillating"}
