"""Every method, loss and penalty reaches the optimum that an independent solver finds."""

import functools

import numpy as np
import pandas as pd
import pytest
from reference import LOSSES, Problem
from samples import arrays, least_squares, notices, one_hot, pieces, table, targets, with_categories
from sklearn.linear_model import ElasticNet, LassoLars

from gddist.core import limits

PENALTIES = {"none": {}, "l2": {"l2": 0.05}, "l1": {"l1": 0.02}, "both": {"l1": 0.02, "l2": 0.05}}
KINKED = ("absolute", "quantile")


def assert_optimal(run, problem, names, best=None):
    tolerance = 1e-6 if problem.loss in KINKED else 1e-10
    cost = problem.cost_of(run.model, names)
    assert run.summary["verdict"] == "converged"
    assert run.summary["cost"] == pytest.approx(cost, rel=1e-11)
    assert cost == pytest.approx(best or problem.best_cost(), rel=1.5 * tolerance)
    assert 0 <= run.summary["estimated_gap"] <= tolerance


@functools.cache
def solved(loss, penalty):
    frame = table(loss, rows=250)
    names, x, y = arrays(frame)
    problem = Problem(loss, x, y, **PENALTIES[penalty])
    return frame, names, problem, problem.best_cost()


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("method", ["auto", "lbfgs", "gd"])
def test_method_loss_and_penalty(fit, method, loss, penalty):
    frame, names, problem, best = solved(loss, penalty)
    if method == "gd" and loss in KINKED:  # a constant rate circles a kink, within a distance that the rate sets
        run = fit(frame, loss, method=method, learning_rate=0.005, max_iterations=6000, **PENALTIES[penalty])
        gap = 1 - best / problem.cost_of(run.model, names)
        assert gap < 1e-3
        assert run.summary["estimated_gap"] == pytest.approx(gap, abs=1e-6, rel=0.1)
        return
    rate = {"learning_rate": 0.25} if method == "gd" and penalty == "none" else {}
    assert_optimal(fit(pieces(frame, 2), loss, method=method, **rate, **PENALTIES[penalty]), problem, names, best)


@pytest.mark.parametrize("loss", LOSSES)
def test_weights_offsets_and_categories_together(fit, loss):
    rng, frame = np.random.default_rng(2), with_categories(table(loss), zone=4)
    names, x, y, scales = one_hot(frame)
    weight, offset = rng.uniform(0.1, 3, len(y)), rng.normal(0, 0.3, len(y))
    roles = {"weight": "w"} | ({} if loss == "multinomial" else {"offset": "o"})
    problem = Problem(loss, x, y, 0.005, 0, weight, offset if "offset" in roles else 0)
    problem.scales = np.where(scales == 1, 1, problem.deviations)
    assert_optimal(
        fit(frame.assign(w=weight, o=offset), loss, l1=0.005, features=["x*", "zone"], **roles), problem, names
    )


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "multinomial", "huber"])
def test_large_data_takes_a_handful_of_passes(fit, loss):
    frame = table(loss, rows=210_000, columns=4).sort_values("y")
    names, x, y = arrays(frame)
    run = fit(pieces(frame, 3), loss)
    assert_optimal(run, Problem(loss, x, y), names)
    assert run.summary["passes"] <= 9


AWKWARD = {
    "huge mean": lambda f: f.assign(x1=f.x1 + 1e5),
    "outliers": lambda f: f.assign(x1=f.x1.mask(f.index % 199 == 0, 3e3)),
    "skewed": lambda f: f.assign(x2=np.exp(f.x2 / 4)),
    "nearly collinear": lambda f: f.assign(x0=f.x1 + f.x0 / 30),
    "tiny units": lambda f: f.assign(x3=f.x3 * 1e-40),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("loss", ["logistic", "poisson", "gamma", "quantile"])
def test_awkward_columns(fit, loss, case):
    frame = AWKWARD[case](table(loss))
    names, x, y = arrays(frame)
    assert_optimal(fit(frame, loss), Problem(loss, x, y), names)


@pytest.mark.parametrize("factor", [1e-6, 1e7])
@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "tweedie", "absolute"])
def test_the_units_of_the_target_do_not_matter(fit, loss, factor):
    frame = table(loss)
    plain, scaled = fit(frame, loss), fit(frame.assign(y=frame.y * factor), loss)
    power = {"squared": 2, "gamma": 0, "tweedie": 0.7}.get(loss, 1)
    assert scaled.summary["verdict"] == "converged"
    assert scaled.summary["cost"] / factor**power == pytest.approx(plain.summary["cost"], rel=2e-6)


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "quantile", "gamma"])
@pytest.mark.parametrize("slope", [0, 0.5])
def test_an_exact_fit_converges(fit, loss, slope):
    frame = table()
    line = 1.1 + slope * frame.x1
    run = fit(frame.assign(y=np.exp(line) if loss == "gamma" else line), loss)
    assert run.summary["verdict"] == "converged"
    assert (run.model.intercept, run.model.coefficients["x1"]) == pytest.approx((1.1, slope), abs=1e-9)


def test_least_squares_keeps_nine_digits_on_a_raw_polynomial(fit):
    x = np.arange(21.0)
    frame = pd.DataFrame({f"x{power}": x**power for power in range(1, 5)})
    run = fit(frame.assign(y=1 + frame.sum(axis=1)))
    assert [run.model.intercept, *run.model.coefficients.values()] == pytest.approx([1] * 5, rel=1e-9)


def test_more_columns_than_rows(fit):
    frame = table(rows=20, columns=50)
    run = fit(frame)
    assert len(notices(run, "aliased")) == 31
    assert run.model.predict(frame) == pytest.approx(frame.y, abs=1e-8)


@pytest.mark.parametrize("method", [{}, {"method": "lbfgs"}, {"method": "gd", "learning_rate": 0.2}])
def test_l1_gives_exact_zeros(fit, method):
    frame = table(columns=12)
    _, x, y = arrays(frame)
    peer = ElasticNet(alpha=0.2, l1_ratio=0.5, tol=1e-13).fit((x - x.mean(axis=0)) / x.std(axis=0), y)
    found = np.array(list(fit(frame, l1=0.1, l2=0.1, **method).model.coefficients.values()))
    assert 0 < np.count_nonzero(found) < 12
    assert list(found == 0) == list(peer.coef_ == 0)


def test_lasso_on_strongly_correlated_columns(fit):
    frame = table(columns=20, shared=100)
    names, x, y = arrays(frame)
    problem = Problem("squared", x, y, l1=1e-4)
    peer = LassoLars(alpha=1e-4).fit(x / x.std(axis=0), y)
    assert_optimal(fit(frame, l1=1e-4), problem, names, problem.cost(peer.intercept_, peer.coef_ / x.std(axis=0)))


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
def test_without_standardising_the_penalty_is_on_raw_coefficients(fit, method):
    frame = table("logistic")
    names, x, y = arrays(frame)
    run = fit(frame, "logistic", l1=0.01, l2=0.1, standardize=False, method=method)
    assert_optimal(run, Problem("logistic", x, y, 0.01, 0.1, scales=np.ones(5)), names)


def test_without_an_intercept(fit):
    frame = table().assign(one=0.5)
    _, x, y = arrays(frame)
    model = fit(frame, intercept=False).model
    assert model.intercept == 0
    assert list(model.coefficients.values()) == pytest.approx(np.linalg.lstsq(x, y)[0], rel=1e-9)


@pytest.mark.parametrize("penalty", [{}, {"l2": 1e-6}, {"l1": 1e-3}], ids=str)
@pytest.mark.parametrize("loss", ["squared", "poisson", "multinomial", "quantile"])
def test_a_model_too_wide_for_a_hessian_reaches_the_same_optimum(fit, monkeypatch, loss, penalty):
    rng = np.random.default_rng(3)
    town = rng.integers(0, 90, 6000)
    frame = table(loss, rows=6000).assign(town=town.astype(str), county=(town % 9).astype(str))
    frame["y"] = targets(loss, rng.normal(size=90)[town] / 2 + frame.x1.to_numpy() / 2 - 1, rng)
    dense = fit(frame, loss, **penalty).summary
    monkeypatch.setattr(limits, "DENSE_HESSIAN", 50)
    wide = fit(frame, loss, **penalty).summary
    assert wide["verdict"] == "converged"
    assert wide["cost"] == pytest.approx(dense["cost"], rel=1e-6 if loss == "quantile" else 1e-10)


def test_constant_and_aliased_columns_are_held_at_zero(fit):
    frame = table()
    frame = frame.assign(tenth=0.1, total=frame.x1 + frame.x2, narrow=(frame.x1 - frame.x3).astype("float32"))
    run = fit(pieces(frame, 3))
    assert (list(notices(run, "constant")), list(notices(run, "aliased"))) == (["tenth"], ["total", "narrow"])
    assert [run.model.coefficients[name] for name in ("tenth", "total", "narrow")] == [0, 0, 0]
    assert run.model.predict(frame) == pytest.approx(least_squares(*arrays(table())[1:]))


def test_a_column_that_differs_in_a_few_rows_is_not_aliased(fit):
    frame = table(rows=250_000, columns=2)
    frame["nearly"] = frame.x1 + (frame.index == 1234)
    run = fit(frame)
    assert not notices(run, "aliased")
    assert run.model.predict(frame)[1234] == pytest.approx(frame.y[1234], abs=1e-5)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_levels_with_one_outcome_get_a_notice_and_the_run_converges(fit, loss):
    frame = with_categories(table(loss), zone=3)
    frame.loc[frame.index[frame.y == 0][:4], "zone"] = "rare"
    run = fit(frame, loss, l2=0)
    rest = fit(frame[frame.zone != "rare"], loss)
    assert (run.summary["verdict"], notices(run, "one_outcome")) == ("converged", {"zone": 1})
    assert run.summary["cost"] * 600 == pytest.approx(rest.summary["cost"] * 596, rel=1e-9)


def test_a_path_saves_the_best_candidate_and_logs_all(fit):
    frame, strengths = table("logistic", rows=300, columns=30), [1e-4, 1e-3, 0.01, 0.1]
    frame["part"] = frame.index % 3
    settings = {"validation": {"where": ["part", "==", 0]}, "exclude": "part", "l2": 1e-3}
    run, alone = (
        fit(frame, "logistic", l1=strengths, **settings),
        [fit(frame, "logistic", l1=l1, **settings) for l1 in strengths],
    )
    final = run.costs.groupby("candidate").last()
    assert list(final.cost) == pytest.approx([one.summary["cost"] for one in alone], rel=1e-9)
    best = int(np.argmin([one.summary["validation_cost"] for one in alone]))
    assert (run.summary["candidate"], run.summary["l1"]) == (best, strengths[best])
    assert run.model.predict(frame) == pytest.approx(alone[best].model.predict(frame), abs=1e-4)
    assert run.summary["passes"] < sum(one.summary["passes"] for one in alone) / 2


@pytest.mark.parametrize(("loss", "penalty"), [("logistic", {}), ("poisson", {"l2": 1e-3}), ("squared", {"l1": 1e-3})])
def test_correlated_columns_too_many_for_a_hessian_take_few_passes(fit, folder, monkeypatch, loss, penalty):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3)) @ rng.normal(size=(3, 150)) + rng.normal(size=(4000, 150)) * rng.uniform(
        0.05, 1, 150
    )
    data = folder(pd.DataFrame(x).add_prefix("x").assign(y=targets(loss, x @ rng.normal(0, 0.04, 150), rng)))
    best = fit(data, loss, **penalty).summary["cost"]
    monkeypatch.setattr("gddist.core.limits.DENSE_HESSIAN", 100)
    summary = fit(data, loss, **penalty).summary
    assert (summary["verdict"], summary["cost"]) == ("converged", pytest.approx(best, rel=1e-10))
    assert summary["passes"] < 45


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize("case", ["fair", "outlier in it", "outlier not in it", "column missed", "heavy", "light"])
def test_a_sample_that_misleads_about_the_curvature(fit, loss, case):
    rng, rows = np.random.default_rng(3), 150_000
    sampled, odd = np.arange(rows) % 7 == 0, rng.normal(size=rows)
    odd[7 if case == "outlier in it" else 8] *= 3000 if "outlier" in case else 1
    odd *= ~sampled & (rng.random(rows) < 0.001) if case == "column missed" else 1
    weight = np.where(sampled, {"heavy": 50, "light": 0.001}.get(case, 1), 1.0)
    frame = table(loss, rows, columns=3).assign(odd=odd * np.where(weight == 1, 1, 20))
    names, x, y = arrays(frame)
    run = fit(frame.assign(w=weight), loss, weight="w")
    assert_optimal(run, Problem(loss, x, y, weight=weight), names)
    assert run.summary["passes"] <= (7 if case == "fair" else 30)
