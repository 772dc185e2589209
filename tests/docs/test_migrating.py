"""The scikit-learn rows of docs/migrating.md."""

import numpy as np
import pytest
from samples import arrays, table
from sklearn import linear_model as sk
from sklearn.preprocessing import StandardScaler

ROWS, ALPHA, C, R = 200, 0.05, 0.1, 0.3
WEIGHTS = np.random.default_rng(0).integers(1, 4, ROWS).astype(float)
N = WEIGHTS.sum()
TIGHT = {"tol": 1e-10, "max_iter": 100_000}
BY_ALPHA, BY_C = {"l1": ALPHA * R, "l2": ALPHA * (1 - R)}, {"l1": R / (C * N), "l2": (1 - R) / (C * N)}
SAGA = sk.LogisticRegression(C=C, l1_ratio=R, solver="saga", random_state=0, **TIGHT)
SGD = {"penalty": "elasticnet", "alpha": ALPHA, "l1_ratio": R, "random_state": 0, "tol": None, "max_iter": 3000}
SGD |= {"learning_rate": "constant", "eta0": 2e-4}

CASES = {
    "LinearRegression": (sk.LinearRegression(), "squared", {}),
    "Ridge": (sk.Ridge(30), "squared", {"l2": 30 / N}),
    "Lasso": (sk.Lasso(ALPHA, **TIGHT), "squared", {"l1": ALPHA}),
    "ElasticNet": (sk.ElasticNet(ALPHA, l1_ratio=R, **TIGHT), "squared", BY_ALPHA),
    "LogisticRegression": (SAGA, "logistic", BY_C),
    "multinomial": (SAGA, "multinomial", BY_C),
    "PoissonRegressor": (sk.PoissonRegressor(alpha=ALPHA, **TIGHT), "poisson", {"l2": ALPHA}),
    "GammaRegressor": (sk.GammaRegressor(alpha=ALPHA, **TIGHT), "gamma", {"l2": ALPHA}),
    "TweedieRegressor": (sk.TweedieRegressor(power=1.3, alpha=ALPHA, **TIGHT), "tweedie", {"l2": ALPHA, "power": 1.3}),
    "QuantileRegressor": (sk.QuantileRegressor(quantile=0.7, alpha=ALPHA), "quantile", {"l1": ALPHA, "quantile": 0.7}),
}


def rows(loss):
    """On scales that differ enough for `standardize` to matter, and little enough for scikit-learn's solvers."""
    frame = table(loss, ROWS, columns=3)
    return frame.assign(x0=frame.x0 * 5 - 1, x1=frame.x1 - 2, x2=frame.x2 / 5 - 4)


def coefficients(run, names):
    values = [run.model.coefficients[name] for name in names]
    return np.array([list(value.values()) if isinstance(value, dict) else value for value in values]).T


@pytest.mark.parametrize("case", CASES)
def test_a_converted_penalty_gives_the_same_coefficients(fit, case):
    theirs, loss, settings = CASES[case]
    names, x, y = arrays(frame := rows(loss))
    run = fit(frame.assign(w=WEIGHTS), loss, weight="w", standardize=False, **settings)
    assert coefficients(run, names) == pytest.approx(theirs.fit(x, y, WEIGHTS).coef_.squeeze(), abs=2e-4)


@pytest.mark.parametrize(
    ("theirs", "loss"), [(sk.SGDRegressor(**SGD), "squared"), (sk.SGDClassifier("log_loss", **SGD), "logistic")]
)
def test_the_sgd_classes(fit, theirs, loss):
    names, x, y = arrays(frame := rows(loss))
    run = fit(frame, loss, standardize=False, **BY_ALPHA)
    assert coefficients(run, names) == pytest.approx(theirs.fit(x, y).coef_.squeeze(), abs=2e-3)


def test_huber_takes_the_learned_scale(fit):
    names, x, y = arrays(frame := rows("squared"))
    theirs = sk.HuberRegressor(epsilon=1.5, alpha=30, **TIGHT).fit(x, y)
    run = fit(frame, "huber", standardize=False, delta=1.5 * theirs.scale_, l2=30 * theirs.scale_ / ROWS)
    assert coefficients(run, names) == pytest.approx(theirs.coef_, abs=2e-4)


def test_standardize_is_a_standard_scaler(fit):
    names, x, y = arrays(frame := rows("squared"))
    scaler = StandardScaler().fit(x)
    theirs = sk.ElasticNet(ALPHA, l1_ratio=R, **TIGHT).fit(scaler.transform(x), y)
    assert coefficients(fit(frame, **BY_ALPHA), names) == pytest.approx(theirs.coef_ / scaler.scale_, abs=1e-5)
