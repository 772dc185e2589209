"""SGD against a plain loop, and its defaults against the optimum."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from reference import LOSSES, SETTINGS, Problem, row_loss
from samples import arrays, one_hot, pieces, spark_vectors, table, with_categories

from gddist.core import limits
from gddist.engine.lane_assignment import assign_lanes

IN_ORDER = {"method": "sgd", "lanes": 1, "shuffle": False, "average": False, "schedule": "constant", "tolerance": 1e-15}
SCHEDULES = {"constant": lambda t: 1, "inverse": lambda t: 1 / t, "inverse_sqrt": lambda t: t**-0.5}


def plain_loop(
    loss, x, y, weight, passes, rate, schedule="constant", momentum=0, batch_size=1, l1=0, l2=0, average=False
):
    """Every coefficient steps at every batch. A pass over so few rows is one iteration."""
    x, weight, setting = (
        np.c_[np.ones(len(y)), x],
        weight / weight.mean(),
        next(iter(SETTINGS.get(loss, {}).values()), None),
    )
    theta = np.zeros((x.shape[1], 3) if loss == "multinomial" else x.shape[1])
    velocity, penalised, means = 0, (np.ones_like(theta).T * (np.arange(len(theta)) > 0)).T, []
    for t in range(1, passes + 1):
        step, seen = rate * SCHEDULES[schedule](t), []
        for rows in (slice(first, first + batch_size) for first in range(0, len(y), batch_size)):
            slopes = row_loss(loss, y[rows], x[rows] @ theta, setting)[1]
            velocity = momentum * velocity + x[rows].T * weight[rows] @ slopes / len(slopes) + l2 * penalised * theta
            theta = theta - step * velocity
            theta = np.sign(theta) * np.maximum(np.abs(theta) - step * l1 * penalised / (1 - momentum), 0)
            seen.append(theta)
        means.append(np.mean(seen, axis=0))
    return x @ (np.average(means, axis=0, weights=np.arange(1, passes + 1) ** 2) if average else theta)


VARIANTS = [
    {"l2": 0.3, "average": True, "schedule": "inverse"},
    {"l2": 1e-6, "l1": 0.003, "average": True},
    {"l1": 0.02, "l2": 0.5, "average": True, "batch_size": 2},
    {"l1": 0.02, "schedule": "inverse_sqrt"},
    {"momentum": 0.6, "average": True, "batch_size": 7},
    {"momentum": 0.5, "l1": 0.01, "l2": 0.1, "average": True},
]


@pytest.mark.parametrize(
    ("loss", "variant"),
    [(loss, {}) for loss in LOSSES] + [(loss, v) for loss in ("squared", "multinomial") for v in VARIANTS],
    ids=str,
)
def test_one_lane_in_order_is_the_textbook_loop(fit, loss, variant):
    frame = with_categories(table(loss, rows=300), zone=3, town=25)
    names, x, y, _ = one_hot(frame)
    weight = frame.index.to_numpy() % 3 + 1.0
    numbers = x[:, :5] - np.average(x[:, :5], axis=0, weights=weight)
    x[:, :5] = numbers / np.sqrt(np.average(numbers**2, axis=0, weights=weight))
    if not (variant.get("l1") or variant.get("l2")):
        references = [f"{c}={frame.assign(w=weight).groupby(c).w.sum().idxmax()}" for c in ("zone", "town")]
        x = x[:, ~np.isin(names, references)]
    run = fit(
        pieces(frame.assign(w=weight), 3),
        loss,
        weight="w",
        learning_rate=0.01,
        max_passes=3,
        **IN_ORDER | {"l2": 0} | variant,
    )
    expected, found = plain_loop(loss, x, y, weight, 3, 0.01, **variant), run.model.predict_table(frame)
    if loss == "multinomial":
        found, expected = np.log(np.divide(*found.columns[2:])), expected[:, 1] - expected[:, 2]
    else:
        mean = found["prediction"].to_numpy()
        found = (
            np.log(mean / (1 - mean))
            if loss == "logistic"
            else np.log(mean)
            if loss in ("poisson", "gamma", "tweedie")
            else mean
        )
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_sparse_vectors_and_interactions_step_like_plain_columns(fit):
    frame = with_categories(table(columns=1), zone=3)
    matrix = np.random.default_rng(0).normal(size=(600, 20)) * (np.random.default_rng(1).random((600, 20)) < 0.1)
    data = pa.Table.from_pandas(frame).append_column("v", spark_vectors(matrix, [True] * 600))
    settings = {"learning_rate": 0.02, "max_passes": 2, "l2": 0.1, "standardize": False}
    run = fit([data[:250], data[250:]], interactions=["zone", "x0"], **IN_ORDER | settings)
    _, x, y, _ = one_hot(frame)
    expected = plain_loop("squared", np.c_[x, x[:, 1:] * x[:, :1], matrix], y, np.ones(600), 2, 0.02, l2=0.1)
    np.testing.assert_allclose(run.model.predict(data), expected, atol=1e-9)


def test_rounds_do_not_cut_batches_or_reorder_rows(fit):
    frame = table(rows=9001, columns=2)
    _, x, y = arrays(frame)
    run = fit(pieces(frame, 5), learning_rate=0.02, max_passes=2, batch_size=37, standardize=False, **IN_ORDER)
    assert run.summary["iterations"] == 8
    np.testing.assert_allclose(
        run.model.predict(frame), plain_loop("squared", x, y, np.ones(len(y)), 2, 0.02, batch_size=37)
    )


@pytest.mark.parametrize("penalty", [{}, {"l2": 0.05}, {"l1": 0.02}, {"l1": 0.02, "l2": 0.05}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_defaults_near_the_optimum_in_three_passes_on_sorted_rows(fit, folder, loss, penalty):
    frame = table(loss, rows=60_000).sort_values("y")
    data, (names, x, y) = folder(pieces(frame, 4)), arrays(frame)
    run, problem = fit(data, loss, method="sgd", lanes=2, max_passes=3, **penalty), Problem(loss, x, y, **penalty)
    cost, best = problem.cost_of(run.model, names), fit(data, loss, **penalty).summary["cost"]
    assert run.summary["cost"] == pytest.approx(cost, rel=1e-10)
    assert cost / best - 1 < 1e-3
    assert run.summary["estimated_gap"] == pytest.approx(1 - best / cost, abs=2e-5)


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson"])
def test_a_rare_outcome_sorted_together_is_learned_in_three_passes(fit, folder, loss):
    frame, rng = table(rows=400_000), np.random.default_rng(0)
    rare = rng.random(len(frame)) < np.exp(frame.x1 - 8.7)
    common = rng.integers(0, 2, len(frame)) if loss == "multinomial" else 0
    data = folder(pieces(frame.assign(y=np.where(rare, 2, common)).sort_values("y"), 8))
    found = fit(data, loss, method="sgd", max_passes=3, tolerance=0).summary["cost"]
    assert found / fit(data, loss).summary["cost"] - 1 < 1e-3


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma"])
def test_heavy_tails_and_weights_give_no_nan(fit, folder, loss):
    frame = table(loss, rows=100_000)
    data = folder(frame.assign(x0=np.random.default_rng(0).standard_cauchy(len(frame)), w=np.exp(frame.x1 * 2)))
    found = fit(data, loss, method="sgd", weight="w", max_passes=5).summary["cost"]
    assert found / fit(data, loss, weight="w").summary["cost"] - 1 < 0.02


def test_the_seed_fixes_the_result_on_any_cluster_and_in_any_memory(fit, folder, monkeypatch):
    data = folder(pieces(with_categories(table("logistic", rows=30_000), zone=9), 7))
    settings = {
        "method": "sgd",
        "lanes": 4,
        "max_passes": 2,
        "tolerance": 0,
        "validation": 0.1,
        "filter": ["x1", ">", 0.5],
    }
    first = fit(data, "logistic", threads=1, **settings)
    others = [fit(data, "logistic", threads=3, **settings), fit(data, "logistic", workers=3, **settings)]
    others.append(fit(data, "logistic", memory="500MB", **settings))
    assert others[-1].summary["streamed_rows"] == 30_000
    for other in others:
        assert other.model.coefficients == pytest.approx(first.model.coefficients, rel=1e-9)
        assert list(other.costs.cost) == pytest.approx(list(first.costs.cost), rel=1e-9)
        assert other.summary["notices"] == first.summary["notices"]
    assert fit(data, "logistic", seed=1, **settings).summary["cost"] != pytest.approx(first.summary["cost"], rel=1e-9)


def test_lanes_cover_every_row_once(fit):
    frame = table(rows=8000)
    run = fit(pieces(frame, 16), method="sgd", lanes=6, learning_rate=1e-300, max_passes=1, workers=2)
    assert (run.summary["rows"], run.costs.cost[1]) == (8000, pytest.approx(np.mean(frame.y**2) / 2))


@pytest.mark.parametrize(("count", "must_be_alike"), [(8, False), (14, False), (1100, True)])
def test_each_shard_is_read_by_one_worker(count, must_be_alike):
    assigned = assign_lanes([SimpleNamespace(number=number) for number in range(count)], 8, [1] * 4, must_be_alike)
    assert sorted(shard.number for own, _ in assigned for shard in own) == list(range(count))
    assert all(own for own, _ in assigned)


def test_a_large_pass_logs_tens_of_points(fit):
    run = fit(table(rows=150_000, columns=2), method="sgd", learning_rate=0.01, max_passes=1, tolerance=0)
    assert run.summary["iterations"] == 32


@pytest.mark.parametrize(("rows", "settings"), [(3, {}), (100, {"lanes": 7}), (600, {"batch_size": 10_000})], ids=str)
def test_few_rows(fit, rows, settings):
    run = fit(table(rows=rows, columns=1), method="sgd", **settings)
    assert run.summary["cost"] < run.costs.cost[0]
    assert run.costs.cost.notna().all()


def test_patience_keeps_the_best_checked_model(fit):
    frame = table(rows=160, columns=60)
    run = fit(frame, method="sgd", learning_rate=0.003, validation=0.5, patience=3, tolerance=0)
    assert run.summary["verdict"] == "early_stopped"
    assert run.summary["validation_metrics"]["loss"] == pytest.approx(run.costs.validation_cost.min())


def test_momentum_with_a_penalty_on_many_levels_is_refused(refusal):
    frame = with_categories(table(rows=9000), town=2 * limits.EAGER_LEVELS)
    assert "optimizer.momentum" in refusal(frame, method="sgd", momentum=0.5, l2=0.1)
