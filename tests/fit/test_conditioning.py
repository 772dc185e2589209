"""Nearly dependent columns are fitted, and only those that are dependent to their own rounding are aliased."""

import io
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from samples import notices, table, targets


def start_and_end(loss, rows, scale=60):
    rng = np.random.default_rng(1)
    start, seconds = np.round(1.7e9 + rng.uniform(0, 3e8, rows)), np.round(rng.exponential(scale, rows))
    return pd.DataFrame({"start": start, "end": start + seconds, "y": targets(loss, seconds / scale - 1, rng)})


@pytest.mark.parametrize("rows", [600, 300_000])
@pytest.mark.parametrize("scale", [60, 2])
@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "quantile"])
def test_start_and_end_times_fit_as_start_and_duration_do(fit, loss, scale, rows):
    frame = start_and_end(loss, rows, scale)
    run, plain = fit(frame, loss), fit(frame.assign(end=frame.end - frame.start), loss)
    assert (run.summary["verdict"], notices(run, "aliased")) == ("converged", {})
    assert run.summary["cost"] == pytest.approx(plain.summary["cost"], rel=3e-6 if loss == "quantile" else 1e-7)


@pytest.mark.parametrize("degree", [3, 4, 5])
def test_powers_of_a_year(fit, degree):
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2025, 2000)
    centred = np.polynomial.legendre.legvander((year - 2007) / 17, degree)
    y = centred.sum(axis=1) + rng.normal(size=len(year))
    powers = {f"p{n}": [float(Fraction(int(value)) ** n) for value in year] for n in range(1, degree + 1)}
    summary = fit(pd.DataFrame(powers).assign(y=y)).summary
    best = np.mean((y - centred @ np.linalg.lstsq(centred, y)[0]) ** 2) / 2
    assert (summary["verdict"], summary["cost"]) == ("converged", pytest.approx(best, rel=1e-4))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("levels", [3, 4000])
def test_a_sum_that_was_rounded_is_aliased(fit, dtype, levels):
    frame = table(rows=20_000).astype(dict.fromkeys(("x1", "x2", "x3"), dtype))
    frame = frame.assign(x2=frame.x2 + 1e4, shop=(frame.index % levels).astype(str))
    run = fit(frame.assign(total=frame.x1 + frame.x2 - frame.x3 / 7), l2=0)
    assert list(notices(run, "aliased")) == ["total"]
    assert run.summary["cost"] == pytest.approx(fit(frame, l2=0).summary["cost"], rel=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_column_that_is_constant_but_for_rounding(fit, dtype):
    third = np.dtype(dtype).type(0.3)
    run = fit(table().assign(c=np.array([third, np.nextafter(third, 1)] * 300, dtype), d=2**24 + np.arange(600) % 2))
    assert (list(notices(run, "constant")), run.model.coefficients["c"]) == (["c"], 0)


def errors_of(run):
    found = pd.read_csv(io.BytesIO(run.folder.read("coefficients.csv")), index_col="name")
    return found.standard_error.dropna()


@pytest.mark.parametrize("kind", [True, "robust"])
@pytest.mark.parametrize("loss", ["squared", "gamma", "multinomial"])
def test_standard_errors_of_start_and_end_times(fit, loss, kind):
    frame = start_and_end(loss, 600, scale=5)
    run, plain = (
        errors_of(fit(rows, loss, l2=0, standard_errors=kind))
        for rows in (frame, frame.assign(end=frame.end - frame.start))
    )
    assert list(run.index) == list(plain.index)
    assert list(run.drop("start")) == pytest.approx(list(plain.drop("start")), rel=1e-4)
    assert list(run[["start"]]) == pytest.approx(list(plain[["end"]]), rel=1e-4)


def test_standard_errors_of_powers_of_a_year(fit):
    rng = np.random.default_rng(0)
    year, y = rng.integers(1990, 2025, 500).astype(float), rng.normal(size=500)
    run = fit(pd.DataFrame({f"p{n}": year**n for n in range(1, 5)}).assign(y=y), l2=0, standard_errors=True)
    centred = np.vander(year - 2007, 5, increasing=True)
    to_powers = np.array([[math.comb(k, n) * (-2007.0) ** (k - n) for k in range(5)] for n in range(5)])
    variance = np.linalg.lstsq(centred, y)[1][0] / (500 - 5)
    expected = np.linalg.norm(to_powers @ np.linalg.pinv(centred), axis=1) * np.sqrt(variance)
    assert list(errors_of(run)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("path", [False, True])
@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial"])
def test_start_and_end_times_under_a_slight_l1(fit, loss, path):
    frame = start_and_end(loss, 600).assign(late=lambda f: f.index >= 500)
    settings = {"l2": 0, "standardize": False, "validation": {"where": [["late", "==", True]]}, "exclude": ["late"]}
    run = fit(frame, loss, l1=np.geomspace(1e-7, 1e-9, 12).tolist() if path else 1e-8, **settings)
    plain = fit(frame.assign(end=frame.end - frame.start), loss, **settings)
    assert (run.summary["verdict"], run.summary["cost"]) == (
        "converged",
        pytest.approx(plain.summary["cost"], rel=1e-7),
    )


def test_a_hessian_is_refined_again_for_a_weaker_penalty(fit):
    frame = start_and_end("squared", 600, scale=2).assign(late=lambda f: f.index >= 500)
    settings = {"validation": {"where": [["late", "==", True]]}, "exclude": ["late"]}
    run, alone = (fit(frame, l2=l2, **settings).summary for l2 in ([1, 0], 0))
    assert run["passes"] <= alone["passes"] + 4
    assert (run["verdict"], run["l2"], run["cost"]) == ("converged", 0, pytest.approx(alone["cost"], rel=1e-7))
