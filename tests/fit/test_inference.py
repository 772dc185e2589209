"""Standard errors against statsmodels, and the coefficient table."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from samples import one_hot, pieces, table, with_categories

from gddist.core import limits

LOG = sm.families.links.Log()
FAMILIES = {
    "squared": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, var_power=1.3),
}


def coefficient_table(run):
    return pd.read_csv(io.BytesIO(run.folder.read("coefficients.csv")), index_col="name")


def without_reference(frame):
    names, x, y, _ = one_hot(frame)
    kept = [n for n, name in enumerate(names) if name != f"zone={frame.zone.value_counts().idxmax()}"]
    return ["(intercept)", *(names[n] for n in kept)], sm.add_constant(x[:, kept]), y


@pytest.mark.parametrize("kind", [True, "robust"])
@pytest.mark.parametrize("loss", FAMILIES)
def test_weighted_errors_match_statsmodels_on_repeated_rows(fit, loss, kind):
    frame = with_categories(table(loss), zone=3)
    weight, offset = frame.index.to_numpy() % 3 + 1, np.sin(frame.index.to_numpy()) / 4
    names, x, y = without_reference(frame.loc[frame.index.repeat(weight)])
    peer = sm.GLM(y, x, FAMILIES[loss], offset=offset.repeat(weight))
    peer = peer.fit(tol=1e-13, cov_type="HC0" if kind == "robust" else "nonrobust")
    run = fit(pieces(frame.assign(w=weight, o=offset), 2), loss, weight="w", offset="o", standard_errors=kind)
    found = coefficient_table(run).loc[names]
    assert list(found.standard_error) == pytest.approx(peer.bse, rel=1e-4)
    assert (np.abs(found.value - peer.params) < 1e-3 * peer.bse).all()
    assert run.folder.read_json("model.json")["dispersion"] == pytest.approx(peer.scale, rel=1e-4)


@pytest.mark.parametrize("kind", [True, "robust"])
def test_multinomial_errors_are_against_the_first_label(fit, kind):
    frame = with_categories(table("multinomial"), zone=3)
    names, x, y = without_reference(frame)
    peer = sm.MNLogit(y, x).fit(disp=False, cov_type="HC0" if kind == "robust" else "nonrobust")
    found = coefficient_table(fit(frame, "multinomial", standard_errors=kind)).pivot(columns="label").loc[names]
    np.testing.assert_allclose(found.standard_error[[1, 2]], peer.bse, rtol=1e-4)
    np.testing.assert_allclose(found.value[[1, 2]], peer.params, atol=1e-3)
    assert found.standard_error[0].isna().all()


def test_huber_has_the_sandwich_errors(fit):
    frame = table("huber")
    run = fit(frame, "huber", standard_errors="robust")
    x, error = sm.add_constant(frame.drop(columns="y").to_numpy()), run.model.predict(frame) - frame.y.to_numpy()
    bread = np.linalg.inv(x.T * (np.abs(error) <= 0.7) @ x)
    expected = np.sqrt(np.diag(bread @ (x.T * error.clip(-0.7, 0.7) ** 2 @ x) @ bread))
    assert list(coefficient_table(run).standard_error) == pytest.approx(expected, rel=1e-8)


def test_what_the_data_cannot_determine_has_no_error(fit):
    frame = with_categories(table("poisson"), zone=3).assign(twice=lambda f: 2 * f.x1, same=3)
    frame.loc[frame.index[frame.y == 0][:3], "zone"] = "rare"
    run = fit(frame, "poisson", standard_errors=True)
    found, saved = coefficient_table(run), run.folder.read_json("model.json")["standard_errors"]
    reference = f"zone={frame.zone.value_counts().idxmax()}"
    notes = {reference: "reference", "zone=rare": "one outcome", "twice": "aliased", "same": "constant"}
    assert found.note.dropna().to_dict() == notes
    assert {name for name, value in saved.items() if value is None} == set(notes)
    assert list(found.exp_value) == pytest.approx(np.exp(found.value))
    clean = fit(frame[frame.zone != "rare"].drop(columns=["twice", "same"]), "poisson", standard_errors=True)
    assert saved["x1"] == pytest.approx(clean.model.standard_errors["x1"], rel=1e-4)


def test_gd_has_the_same_errors_unless_a_column_is_aliased(fit, refusal):
    frame, settings = table("logistic"), {"standard_errors": True, "method": "gd"}
    expected = fit(frame, "logistic", standard_errors=True).model.standard_errors
    assert fit(frame, "logistic", **settings).model.standard_errors == pytest.approx(expected, rel=1e-4)
    assert "'twice'" in refusal(frame.assign(twice=2 * frame.x1), "logistic", **settings)


def test_too_many_coefficients_are_refused_before_training(refusal):
    frame = table(rows=2 * limits.DENSE_HESSIAN).assign(town=lambda f: (f.index // 2).astype(str))
    assert f"{limits.DENSE_HESSIAN:,}" in refusal(frame, standard_errors=True)


def test_a_name_never_becomes_a_formula(fit):
    names = ["=1+1", "+cmd", "-x", "@SUM(A1)", "\t=2", " =3", "\uff1d4", 'a",=5', "b\n=6"]
    frame = table(columns=len(names)).set_axis([*names, "y"], axis=1)
    run = fit(frame.assign(y=np.where(frame.y > 0, "=up", np.where(frame.y < -1, "-down", "flat"))), "multinomial")
    found = coefficient_table(run)
    assert list(found.index[3::3]) == [f"'{name}" for name in names[:-2]] + names[-2:]
    assert set(found.label) == {"'=up", "'-down", "flat"}
    assert list(run.model.coefficients) == names
