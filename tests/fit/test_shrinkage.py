"""l2: auto, and penalties by term."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.optimize
from samples import notices, one_hot, pieces, spark_vectors, table, targets, with_categories

import gddist
from gddist.families.registry import FAMILIES


def shops(loss="squared", rows=3000, levels=300, seed=0, spread=0.8):
    """A long-tailed id that matters, one that doesn't, a common category and a number."""
    rng = np.random.default_rng(seed)
    shop, x, zone = (levels ** rng.random(rows)).astype(int), rng.normal(size=rows), rng.integers(3, size=rows)
    eta = 0.5 * x + 0.3 * zone + rng.normal(0, spread, levels)[shop]
    ids = {"zone": zone, "shop": shop, "noise": rng.integers(levels // 2, size=rows)}
    return pd.DataFrame({"x": x} | {name: codes.astype(str) for name, codes in ids.items()}).assign(
        y=targets(loss, eta, rng)
    )


def restricted_likelihood_strengths(frame, terms):
    """REML, by direct search."""
    fixed = np.c_[np.ones(len(frame)), pd.get_dummies(frame.drop(columns=["y", *terms]), drop_first=True)]
    blocks = [pd.get_dummies(frame[term]).to_numpy(float) for term in terms]
    x, y, sizes = np.c_[fixed.astype(float), *blocks], frame.y.to_numpy(), [block.shape[1] for block in blocks]

    def criterion(logs):
        matrix = x.T @ x + np.diag(np.r_[np.zeros(fixed.shape[1]), np.repeat(np.exp(logs), sizes)])
        squares = y @ y - y @ x @ np.linalg.solve(matrix, x.T @ y)
        return (len(y) - fixed.shape[1]) * np.log(squares) + np.linalg.slogdet(matrix)[1] - logs @ sizes

    found = scipy.optimize.minimize(criterion, np.zeros(len(terms)), method="Nelder-Mead", options={"xatol": 1e-2})
    return dict(zip(terms, np.exp(found.x) / len(y), strict=True))


@pytest.mark.parametrize("dense_limit", [2500, 20])
def test_nested_terms_get_the_strengths_of_a_mixed_model(fit, monkeypatch, dense_limit):
    monkeypatch.setattr("gddist.core.limits.DENSE_HESSIAN", dense_limit)
    rng = np.random.default_rng(1)
    street = rng.integers(240, size=1200)
    y = rng.normal(0, 1, 60)[street // 4] + rng.normal(0, 0.7, 240)[street] + rng.normal(size=1200)
    frame = pd.DataFrame({"x": rng.normal(size=1200), "town": street // 4, "street": street, "y": y})
    frame = frame.astype({"town": str, "street": str})
    expected = restricted_likelihood_strengths(frame, ["town", "street"])
    assert fit(frame).summary["penalties"] == pytest.approx(expected, rel=0.06 if dense_limit > 20 else 0.25)


@pytest.mark.parametrize("loss", FAMILIES)
def test_the_default_is_as_good_as_the_best_single_strength(fit, loss):
    frame = shops(loss, rows=12_000)
    settings = {"validation": 0.75, "tolerance": 1e-4}
    default, searched = fit(frame, loss, **settings), fit(frame, loss, l2=[3e-4, 1e-3, 3e-3, 1e-2], **settings)
    assert default.summary["validation_cost"] < 1.002 * searched.summary["validation_cost"]
    penalties = default.summary["penalties"]
    assert set(penalties) == set(notices(default, "shrunk")) == {"shop", "noise"}
    assert penalties["noise"] > 5 * penalties["shop"]


def test_the_runs_job_repeats_it_and_the_report_says_what_was_shrunk(fit):
    run = fit(shops("logistic"), "logistic")
    again = gddist.submit(f"{run.folder.url}/job.yaml")
    assert again.summary["penalties"] == run.summary["penalties"]
    assert (again.summary["shrinkage"], again.summary["cost"]) == ([], pytest.approx(run.summary["cost"], rel=1e-9))
    assert run.costs.cost.is_monotonic_decreasing
    assert b"What was shrunk" in run.folder.read("report.html")


def test_only_the_unshrunk_category_keeps_a_reference_level(fit):
    coefficients = fit(shops()).model.coefficients
    assert [value for name, value in coefficients.items() if name.startswith("zone=")].count(0) == 1
    by_shop = [value for name, value in coefficients.items() if name.startswith("shop=")]
    assert all(by_shop)
    assert np.mean(by_shop) == pytest.approx(0, abs=1e-6)  # so an unseen shop is a typical one


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_strengths_do_not_depend_on_units_files_or_memory(fit, loss):
    frame = shops(loss).assign(w=np.random.default_rng(0).uniform(0.5, 2, 3000))
    expected = fit(frame, loss, weight="w").summary["penalties"]
    rescaled = frame.assign(w=1000 * frame.w, x=frame.x / 1000, y=frame.y * (1 if loss == "logistic" else 1e6))
    assert fit(pieces(rescaled, 5), loss, weight="w", memory="500MB").summary["penalties"] == expected


def test_a_category_that_gives_away_the_label_gets_finite_coefficients(fit):
    frame = table("logistic")
    run = fit(frame.assign(leak=frame.y.astype(str)), "logistic")
    assert notices(run, "one_outcome") == {"leak": 2}
    assert 3 < run.model.coefficients["leak=1"] < 30


def test_an_exact_fit_is_hardly_shrunk(fit):
    frame = with_categories(table(), shop=60)
    frame["y"] = frame.x1 + frame.shop.astype(int) % 7
    assert fit(frame).summary["metrics"]["rmse"] < 1e-5


def test_aliased_numbers_are_found_beside_a_shrunk_term(fit):
    run = fit(shops().assign(twice=lambda frame: 2 * frame.x))
    assert (run.summary["verdict"], notices(run, "aliased")) == ("converged", {"twice": 1})


@pytest.mark.parametrize("method", ["auto", "lbfgs", "gd"])
def test_penalties_by_term_give_the_ridge_solution(fit, method):
    frame = with_categories(table(), zone=3, shop=8)
    run = fit(frame, l2={"shop": 0.2, "x1": 0.5}, method=method)
    names, x, y, scales = one_hot(frame)
    ridge = np.array([0.2 * name.startswith("shop") + 0.5 * (name == "x1") for name in names]) * scales**2
    x = x - x.mean(axis=0)
    best = np.linalg.lstsq(np.r_[x / len(y) ** 0.5, np.diag(ridge**0.5)], np.r_[y / len(y) ** 0.5, 0 * ridge])[0]
    assert run.model.predict(frame) == pytest.approx(x @ best + y.mean(), abs=1e-4)


def test_a_lasso_on_one_term_spares_the_others(fit):
    frame = with_categories(table("multinomial"), zone=3, shop=8)
    run = fit(frame, "multinomial", l1={"shop": 1})
    assert not any(any(value.values()) for name, value in run.model.coefficients.items() if "shop" in name)
    assert run.summary["cost"] == pytest.approx(fit(frame.drop(columns="shop"), "multinomial").summary["cost"])


def test_sparse_entries_are_penalised_on_their_own_scale(fit):
    rng = np.random.default_rng(0)
    x = (rng.random((500, 80)) < 0.1 * 0.95 ** np.arange(80)) * rng.uniform(1, 2, (500, 80))
    y = x @ rng.normal(size=80) + rng.normal(size=500)
    run = fit(pa.table({"words": spark_vectors(x, [True] * 500), "y": y}))
    x, strength = x - x.mean(axis=0), run.summary["penalties"]["words"]
    assert strength == pytest.approx(1 / 500, rel=0.5)
    best = np.linalg.solve(x.T @ x / 500 + strength * np.eye(80), x.T @ y / 500)
    assert list(run.model.coefficients.values()) == pytest.approx(best, abs=1e-6)


def test_an_interaction_is_named_in_either_order_and_a_wrong_name_is_refused(fit, refusal):
    frame = with_categories(table(), zone=3)
    assert fit(frame, interactions=["x1", "zone"], l2={"x1:zone": "auto"}).summary["penalties"].keys() == {"zone:x1"}
    assert "Did you mean zone" in refusal(frame, l2={"zoen": 1}).replace("'", "")


@pytest.mark.parametrize("settings", [{"l1": 1e-3}, {"standard_errors": True}, {"l2": 0}])
def test_nothing_is_shrunk_beside_a_lasso_or_standard_errors(fit, settings):
    assert fit(shops(rows=600, levels=60), **settings).summary["penalties"] == {}
