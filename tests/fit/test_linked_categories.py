"""Models too wide for a dense Hessian reach the optimum in few passes, however their categories are linked."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.sparse.linalg
from reference import row_loss
from samples import pieces, targets

ROWS = 40_000


def nearby(rng, home, count, reach):
    return (home + (rng.random(ROWS) < 0.1) * rng.integers(-reach, reach + 1, ROWS)) % count


def crossed(rng):
    customer = rng.integers(3000, size=ROWS)
    return {"customer": customer, "store": nearby(rng, rng.integers(800, size=3000)[customer], 800, 3)}


def with_a_hub(rng):
    columns = crossed(rng)
    return columns | {"store": np.where(rng.random(ROWS) < 0.01, 800, columns["store"])}


def mixed(rng):
    customer = rng.integers(4000, size=ROWS)
    return {"customer": customer, "store": nearby(rng, rng.integers(3000, size=4000)[customer], 3000, 1500)}


def nested(rng):
    code = (rng.random(ROWS) ** 2 * 4000).astype(int)
    return {"region": code // 400, "district": code // 8, "postcode": code}


def three(rng):
    columns = crossed(rng)
    return columns | {"clerk": nearby(rng, columns["store"] * 2 + rng.integers(2, size=ROWS), 1600, 4)}


def independent(rng):
    return {name: (size ** rng.random(ROWS)).astype(int) for name, size in {"a": 5000, "b": 3000, "c": 9}.items()}


def sample(shape, loss, seed=0):
    rng = np.random.default_rng(seed)
    columns = shape(rng)
    x = rng.normal(size=ROWS)
    eta = 0.3 * x + sum(
        rng.normal(0, 0.3, codes.max() + 1)[codes] + np.sin(codes / 90) / 3 for codes in columns.values()
    )
    return pd.DataFrame(columns | {"x": x, "y": targets(loss, eta, rng)}), list(columns)


def best_cost(frame, categories, loss, l2):
    """By Newton's method on the sparse design matrix."""
    numbers = frame.drop(columns=[*categories, "y"])
    blocks = [np.ones((ROWS, 1)), ((numbers - numbers.mean()) / numbers.std(ddof=0)).to_numpy()]
    blocks += [scipy.sparse.coo_array((np.ones(ROWS), (np.arange(ROWS), frame[name]))) for name in categories]
    x, y = scipy.sparse.hstack([scipy.sparse.coo_array(block) for block in blocks]).tocsr(), frame.y.to_numpy(float)
    w, ridge = np.zeros(x.shape[1]), np.r_[0, np.full(x.shape[1] - 1, l2)]
    for _ in range(3 if loss == "squared" else 12):
        slope = row_loss(loss, y, x @ w, None)[1]
        curvature = {"squared": np.ones(ROWS), "poisson": slope + y, "logistic": (slope + y) * (1 - slope - y)}[loss]
        hessian = (x.T * curvature) @ x / ROWS + scipy.sparse.diags_array(ridge + 1e-14)
        step = scipy.sparse.linalg.spsolve(hessian.tocsc(), x.T @ slope / ROWS + ridge * w, "MMD_AT_PLUS_A")
        w -= step / max(np.abs(x @ step).max() / 3, 1)
    return row_loss(loss, y, x @ w, None)[0].mean() + ridge @ w**2 / 2


@pytest.mark.parametrize(
    ("shape", "loss", "l2"),
    [
        (crossed, "squared", 0),
        (crossed, "poisson", 1e-5),
        (with_a_hub, "squared", 1e-9),
        (mixed, "squared", 0),
        (nested, "squared", 0),
        (nested, "squared", 1e-12),
        (nested, "logistic", 1e-5),
        (three, "squared", 1e-8),
        (independent, "logistic", 1e-5),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_few_passes_reach_the_optimum(fit, shape, loss, l2):
    frame, categories = sample(shape, loss)
    summary = fit(pieces(frame, 4), loss, categorical=categories, l2=l2).summary
    assert (summary["verdict"], summary["passes"] <= 30) == ("converged", True), summary["passes"]
    assert summary["cost"] == pytest.approx(best_cost(frame, categories, loss, l2), rel=1e-9)


@pytest.mark.parametrize("setting", [{"workers": 2}, {"memory": "500MB"}, {"intercept": False}], ids=str)
def test_on_worker_processes_streamed_and_without_an_intercept(fit, folder, setting):
    frame, categories = sample(three, "squared")
    summary = fit(pieces(frame, 4), categorical=categories, l2=0, **setting).summary
    assert (summary["verdict"], summary["passes"] <= 30) == ("converged", True), summary["passes"]
    assert summary["cost"] == pytest.approx(best_cost(frame, categories, "squared", 0), rel=1e-9)


@pytest.mark.parametrize("size", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("explained_by", [["a"], ["a", "b"]], ids=str)
def test_a_number_that_categories_nearly_explain(fit, explained_by, size):
    frame, categories = sample(independent, "squared")
    rng = np.random.default_rng(1)
    explained = sum(rng.normal(size=5001)[frame[name]] for name in explained_by)
    summary = fit(frame.assign(x=explained + size * frame.x), categorical=categories, l2=0).summary
    best = fit(frame, categorical=categories, l2=0).summary["cost"]
    assert (summary["verdict"], summary["cost"]) == ("converged", pytest.approx(best, rel=1e-8))
