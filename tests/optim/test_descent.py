"""Gradient descent's steps, the starts, the stopping rules and the verdicts."""

import numpy as np
import pandas as pd
import pytest
from samples import arrays, pieces, table, with_categories


def textbook(x, y, rate, iterations, l1=0, l2=0, momentum=0, schedule="constant"):
    x, theta, costs = np.c_[np.ones(len(y)), x], np.zeros(x.shape[1] + 1), []
    velocity = 0
    for t in range(1, iterations + 2):
        error, w = x @ theta - y, np.r_[0, theta[1:]]
        costs.append(error @ error / 2 / len(y) + l2 / 2 * w @ w + l1 * np.abs(w).sum())
        step = rate / t ** {"constant": 0, "inverse_sqrt": 0.5, "inverse": 1}[schedule]
        velocity = momentum * velocity + x.T @ error / len(y) + l2 * w
        theta = theta - step * velocity
        theta[1:] = np.sign(theta[1:]) * np.maximum(np.abs(theta[1:]) - step * l1, 0)
    return costs


@pytest.mark.parametrize(
    "penalty",
    [{}, {"l1": 0.05, "l2": 0.3}, {"momentum": 0.5, "schedule": "inverse_sqrt"}, {"schedule": "inverse"}],
    ids=str,
)
@pytest.mark.parametrize(("standardize", "rate"), [(True, 0.2), (False, 0.001)])
def test_gd_is_the_textbook_update(fit, standardize, rate, penalty):
    frame = table()
    _, x, y = arrays(frame)
    x = (x - x.mean(axis=0)) / x.std(axis=0) if standardize else x
    run = fit(pieces(frame, 4), method="gd", learning_rate=rate, max_iterations=15, standardize=standardize, **penalty)
    assert list(run.costs.cost) == pytest.approx(textbook(x, y, rate, 15, **penalty), rel=1e-12)


@pytest.mark.parametrize(
    ("rule", "value", "column"),
    [
        ("cost_change", 1e-3, "change"),
        ("gradient_norm", 0.05, "gradient_norm"),
        ("parameter_change", 0.01, "step_norm"),
    ],
)
def test_a_threshold_rule_fires_at_the_first_iteration_below_it(fit, rule, value, column):
    run = fit(table(), method="gd", learning_rate=0.1, **{rule: value})
    watched = run.costs.assign(change=lambda log: -log.cost.diff())[column]
    assert (run.summary["stopped_by"], run.summary["verdict"]) == (rule, "slow")
    assert list(watched < value) == [False] * run.summary["iterations"] + [True]


@pytest.mark.parametrize(
    ("rule", "value", "iterations"), [("max_iterations", 7, 7), ("max_passes", 7, 7), ("max_iterations", 0, 0)]
)
def test_a_count_ends_the_run(fit, rule, value, iterations):
    summary = fit(table(), method="gd", learning_rate=0.01, **{rule: value}).summary
    assert (summary["stopped_by"], summary["iterations"]) == (rule, iterations)


def test_max_time_ends_the_run(fit):
    run = fit(table(), method="gd", learning_rate=1e-9, max_iterations=10**9, max_time="0.2s")
    assert run.summary["stopped_by"] == "max_time"


@pytest.mark.parametrize(
    "method", [{}, {"method": "lbfgs"}, {"method": "gd", "learning_rate": 1, "max_iterations": 400}]
)
def test_with_the_tolerance_off_a_run_goes_on_and_is_still_judged(fit, method):
    summary = fit(table("logistic"), "logistic", tolerance=0, **method).summary
    assert summary["stopped_by"] in ("no_progress", "max_iterations")
    assert summary["verdict"] == "converged"


@pytest.mark.parametrize(
    "method", [{"max_iterations": 1}, {"method": "gd", "learning_rate": 1e-5, "cost_change": 1e-4}]
)
def test_a_run_that_stops_short_is_slow_and_knows_its_gap(fit, method):
    frame = table("poisson")
    summary = fit(frame, "poisson", **method).summary
    assert summary["verdict"] == "slow"
    assert summary["estimated_gap"] == pytest.approx(
        1 - fit(frame, "poisson").summary["cost"] / summary["cost"], rel=0.05
    )


@pytest.mark.parametrize(("loss", "rate"), [("squared", 1.05), ("squared", 1e200), ("poisson", 1e3)])
def test_a_diverging_run_fails_early_with_no_model(fit, loss, rate):
    run = fit(table(loss), loss, method="gd", learning_rate=rate)
    assert (run.summary["state"], run.summary["verdict"]) == ("failed", "diverged")
    assert run.summary["iterations"] < 20
    assert not run.folder.has("model.json")
    assert run.folder.has("report.html")


@pytest.mark.parametrize("method", [{}, {"method": "gd", "learning_rate": 1, "max_iterations": 50}])
@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_separable_labels(fit, loss, method):
    x = np.random.default_rng(0).normal(size=200)
    frame = pd.DataFrame({"x": x, "y": np.digitize(x, [0] if loss == "logistic" else [0, 1])})
    summary = fit(frame, loss, **method).summary
    assert (summary["state"], summary["verdict"]) == ("succeeded", "separable")
    assert fit(frame, loss, l2=summary["suggested"]["model.l2"]).summary["verdict"] == "converged"


def test_patience_keeps_the_best_model_on_the_validation_rows(fit):
    frame = table(rows=80, columns=30).assign(part=lambda f: f.index % 2)
    settings = {"validation": {"where": ["part", "==", 1]}, "exclude": "part"}
    run = fit(frame, method="gd", learning_rate=0.05, patience=5, **settings)
    held_out, log = frame[frame.part == 1], run.costs
    assert (run.summary["verdict"], run.summary["iterations"]) == ("early_stopped", log.validation_cost.idxmin() + 5)
    assert np.mean((run.model.predict(held_out) - held_out.y) ** 2) / 2 == pytest.approx(log.validation_cost.min())
    assert run.summary["cost"] == log.cost[log.validation_cost.idxmin()]


def test_a_random_start_follows_the_seed(fit):
    first, again, other = (fit(table(), init="random", seed=seed).costs.cost for seed in (1, 1, 2))
    assert list(first) == list(again)
    assert first[0] != other[0]
    assert first.iloc[-1] == pytest.approx(other.iloc[-1], rel=1e-12)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_an_earlier_run_is_matched_by_name(fit, evaluate, loss):
    frame = with_categories(table(loss), zone=3)
    earlier = fit(frame, loss, name="nightly")
    # The columns come in another order, and another level is now the reference.
    rarest = frame.zone.value_counts().idxmin()
    tonight = pd.concat([frame, frame[frame.zone == rarest]])[frame.columns[::-1]].assign(new=lambda f: np.sin(f.x1))
    run = fit(tonight, loss, init=earlier.folder.run_id)
    assert run.costs.cost[0] == pytest.approx(evaluate(earlier, tonight)["loss"], rel=1e-10)
    assert run.summary["verdict"] == "converged"
    assert earlier.folder.url in run.folder.read("job.yaml").decode()


def test_an_earlier_run_with_nothing_in_common_is_refused(fit, refusal):
    earlier = fit(table().rename(columns=lambda name: name.replace("x", "z")))
    assert "optimizer.init" in refusal(table(), init=earlier.folder.url)
