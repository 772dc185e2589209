"""Sentinels, wild targets and partial separation: the optimum is reached, and what has none is named."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import notices, pieces, spark_vectors, table

from benchmarks import dirty

KINDS = "sentinels wild_targets heavy_tails rare_flags separation uneven_weights huge_count huge_offset year_powers"
KINDS += " epoch_times nearly_constant wide_poisson"


@pytest.mark.parametrize("kind", KINDS.split())
def test_seeded_dirty_tables_converge_to_the_optimum(tmp_path, kind):
    for seed in range(3):
        summary, is_optimal = dirty.run_one(tmp_path, getattr(dirty, kind), seed)
        assert (summary["verdict"], is_optimal) == ("converged", True), seed


def slopes(run, names=("x1", "x2", "x3", "x4")):
    return [run.model.coefficients[name] for name in names]


def with_sentinel(value, rows=2000, label=1):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    frame["y"] = (rng.logistic(size=rows) < 2 * frame.x + frame.z) * 1
    frame.loc[1, ["x", "y"]] = value, label
    return frame


@pytest.mark.parametrize("settings", [{}, {"l1": 1e-4, "standardize": False}], ids=str)
@pytest.mark.parametrize(("value", "label"), [(9_999_999_999, 1), (-1e20, 0), (3.4e38, 1)])
def test_a_sentinel_that_agrees_with_the_slope_leaves_it_alone(fit, value, label, settings):
    frame = with_sentinel(value, label=label)
    run, clean = fit(frame, "logistic", **settings), fit(frame.drop(1), "logistic", **settings)
    assert (run.summary["verdict"], notices(run, "separation")) == ("converged", {})
    assert slopes(run, "xz") == pytest.approx(slopes(clean, "xz"), rel=1e-4)
    assert run.summary["passes"] <= clean.summary["passes"] + 12


def test_a_sentinel_in_a_sparse_vector(fit):
    def fitted(frame):
        vectors = spark_vectors(frame[["x", "z"]].to_numpy(), np.ones(len(frame), bool))
        return list(fit(pa.table({"v": vectors, "y": frame.y}), "logistic", l2=0).model.coefficients.values())

    frame = with_sentinel(1e20)
    assert fitted(frame) == pytest.approx(fitted(frame.drop(1)), rel=1e-4)


def test_a_sentinel_outside_the_sample(fit):
    frame = with_sentinel(1e20, rows=110_000)
    run = fit(pieces(frame, 3), "logistic")
    assert slopes(run, "xz") == pytest.approx(slopes(fit(frame.drop(1), "logistic"), "xz"), rel=1e-4)


@pytest.mark.parametrize("method", ["lbfgs", "gd", "sgd"])
@pytest.mark.parametrize("dirt", ["sentinel", "wild target"])
def test_other_methods_are_not_called_converged_short_of_the_optimum(fit, method, dirt):
    frame, loss = with_sentinel(1e20), "logistic"
    if dirt == "wild target":
        frame, loss = with_sentinel(0).assign(y=lambda f: (f.y + f.x).mask(f.index < 5, 1e20)), "huber"
    run = fit(frame, loss, method=method, max_iterations=50)
    is_optimal = slopes(run, "x") == pytest.approx(slopes(fit(frame, loss), "x"), rel=0.05)
    assert is_optimal or run.summary["verdict"] != "converged"


@pytest.mark.parametrize("loss", dirty.KINKED)
def test_wild_targets_count_in_the_cost_but_not_in_the_model(fit, loss):
    frame = table()
    mild, wild = (fit(frame.assign(y=frame.y.mask(frame.index < 12, value)), loss) for value in (30, 1e20))
    assert slopes(wild) == pytest.approx(slopes(mild), rel=0.02)
    slope = {"huber": 0.7, "absolute": 1, "quantile": 0.8}[loss]
    assert [wild.summary["cost"], *wild.costs.cost] == pytest.approx([slope * 2e18] * (1 + len(wild.costs)))


@pytest.mark.parametrize("loss", dirty.KINKED)
def test_wild_targets_that_a_flag_explains_are_fitted(fit, loss):
    frame = table().assign(flag=lambda f: f.index < 12).assign(y=lambda f: f.y + 1e6 * f.flag)
    run = fit(frame, loss)
    assert run.summary["verdict"] == "converged"
    assert run.model.coefficients["flag"] == pytest.approx(1e6, abs=2)


@pytest.mark.parametrize("heavy", ["count", "weight"])
def test_heavy_rows_do_not_hide_a_light_level(fit, heavy):
    frame = pd.DataFrame({"level": list("aaaabbbccc"), "y": [1.0, 2, 3, 4, 0, 1, 1, 30, 40, 50], "w": 1.0})
    frame.loc[0, "y" if heavy == "count" else "w"] = 1e12
    frame.loc[1, "w"] = frame.w[0]
    found = fit(frame, "poisson", weight="w", l2=0).model.coefficients
    assert found["level=c"] - found["level=b"] == pytest.approx(np.log(60), abs=0.01)


@pytest.mark.parametrize("kind", [True, "robust"])
@pytest.mark.parametrize("values", ["flag", "number"])
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_column_that_separates_part_of_the_rows(fit, loss, values, kind):
    frame = table(loss)
    part = frame.index % 10 == 0
    leak = part if values == "flag" else part * (1 + frame.index % 7)
    run = fit(frame.assign(leak=leak, y=frame.y * ~part), loss, standard_errors=kind)
    assert (run.summary["verdict"], notices(run, "separation")) == ("converged", {"leak": 1})
    found, rest = (
        pd.read_csv(io.BytesIO(one.folder.read("coefficients.csv")), index_col="name")
        for one in (run, fit(frame[~part], loss, standard_errors=kind))
    )
    assert found.note.dropna().to_dict() == {"leak": "separation"}
    assert found.standard_error.dropna().to_dict() == pytest.approx(rest.standard_error.to_dict(), rel=1e-3)


def test_one_class_that_a_level_never_has(fit):
    frame = table("multinomial").assign(town=lambda f: np.where((f.index % 5 == 0) & (f.y != 2), "small", "big"))
    run = fit(frame, "multinomial", standard_errors=True)
    found = pd.read_csv(io.BytesIO(run.folder.read("coefficients.csv"))).query("label > 0 and name != 'town=big'")
    assert notices(run, "separation") == {"town": 1}
    assert found[found.standard_error.isna()][["name", "label"]].to_numpy().tolist() == [["town=small", 2]]


def test_a_strong_signal_is_not_separation(fit):
    frame = with_sentinel(0).assign(y=lambda f: (10 * f.x + np.random.default_rng(0).logistic(size=len(f)) > 0) * 1)
    assert not fit(frame, "logistic").summary["notices"]


def test_validation_figures_are_those_of_the_saved_coefficients(fit):
    rng = np.random.default_rng(0)
    town = rng.choice(list("aaabcd"), 600)
    frame = pd.DataFrame({"town": town, "y": 5.0 * (town == "a") + rng.normal(size=600), "late": np.arange(600) >= 500})
    frame.loc[frame.late & (frame.town == "b"), "town"] = "new"
    validation = {"where": [["late", "==", True]]}
    runs = [fit(frame, l2=l2, validation=validation, features=["town"]) for l2 in (0, 0.01, [0, 0.01], [0, 1e9])]
    for run in runs:
        model, late = run.model, frame[frame.late]
        predicted = model.intercept + np.array([model.coefficients.get(f"town={town}", 0) for town in late.town])
        figures = [run.summary["validation_cost"], run.summary["validation_metrics"]["loss"]]
        assert figures == pytest.approx([np.mean((late.y - predicted) ** 2) / 2] * 2)
    assert runs[2].summary["validation_cost"] == pytest.approx(min(one.summary["validation_cost"] for one in runs[:2]))
    assert runs[3].summary["l2"] == 0


@pytest.mark.parametrize("kind", [True, "robust"])
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_rows_with_no_exposure_change_no_standard_error(fit, loss, kind):
    frame = table(loss, rows=100).assign(years=lambda f: np.where(f.index < 10, 0, 1 + f.index % 3))
    frame.loc[frame.years == 0, "y"] = 0
    whole, exposed = (
        pd.read_csv(io.BytesIO(fit(rows, loss, exposure="years", standard_errors=kind).folder.read("coefficients.csv")))
        for rows in (frame, frame[frame.years > 0])
    )
    assert list(whole.standard_error) == pytest.approx(list(exposed.standard_error), rel=1e-4)


def with_twin_sentinels(value, labels, dtype="float64"):
    frame = with_sentinel(0)
    frame.loc[: len(labels) - 1, ["x", "z"]], frame.loc[: len(labels) - 1, "y"] = value, labels
    return frame.astype({"x": dtype, "z": dtype})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("value", [9_999_999_999, 1e20])
def test_two_columns_with_a_sentinel_in_the_same_rows(fit, value, dtype):
    frame = with_twin_sentinels(value, [1, 1], dtype)
    run, clean = fit(frame, "logistic", l2=0), fit(frame[2:], "logistic", l2=0)
    assert (run.summary["verdict"], notices(run, "aliased")) == ("converged", {})
    assert slopes(run, "xz") == pytest.approx(slopes(clean, "xz"), rel=1e-4)


def test_an_optimum_that_floats_cannot_hold_is_not_claimed(fit):
    """It needs slopes near ±0.4 whose sum is about 1e-20."""
    assert fit(with_twin_sentinels(1e20, [1, 1, 0]), "logistic", l2=0, max_passes=100).summary["verdict"] == "slow"


def test_a_sum_of_a_column_with_a_sentinel_is_aliased(fit):
    frame = with_sentinel(9_999_999_999).assign(total=lambda f: f.x + f.z)
    assert notices(fit(frame, "logistic", l2=0), "aliased") == {"total": 1}


@pytest.mark.parametrize("seed", [20335, 20355])
def test_levels_whose_long_steps_cancel_a_numbers(tmp_path, seed):
    summary, is_optimal = dirty.run_one(tmp_path, dirty.wide_logistic, seed)
    assert (summary["verdict"], is_optimal) == ("converged", True)
