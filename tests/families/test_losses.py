import numpy as np
import pytest
from reference import LOSSES, SETTINGS, row_loss
from samples import targets

from gddist.families.labels import Logistic
from gddist.families.registry import FAMILIES
from gddist.families.tweedie import Poisson
from gddist.model.linear import row_terms


def case(name, rows=301):
    rng = np.random.default_rng(1)
    loss = FAMILIES[name](*SETTINGS.get(name, {}).values())
    y = targets(name, rng.normal(size=rows), rng).astype(float)
    return loss, y, rng.normal(0, 2, (3 if name == "multinomial" else 1, rows))


@pytest.mark.parametrize("name", LOSSES)
def test_value_and_slope_follow_the_definition(name):
    loss, y, eta = case(name)
    value, slope, _ = row_terms(loss, y, eta)
    expected, expected_slope = row_loss(name, y, eta.T.squeeze(), loss.setting)
    assert value == pytest.approx(expected, rel=1e-12, abs=1e-13)
    assert slope.T.squeeze() == pytest.approx(expected_slope, rel=1e-12, abs=1e-13)


@pytest.mark.parametrize("name", LOSSES)
def test_slope_and_curvature_match_finite_differences(name):
    loss, y, eta = case(name)
    width, step = 0.3 * (name in ("absolute", "quantile")), np.zeros_like(eta)
    step[0] = 1e-6
    _, slope, curvature = row_terms(loss, y, eta, width)
    above, below = row_terms(loss, y, eta + step, width), row_terms(loss, y, eta - step, width)
    own = curvature[0] * (1 - curvature[0]) if name == "multinomial" else curvature[0]
    assert slope[0] == pytest.approx((above[0] - below[0]) / 2e-6, rel=1e-6, abs=1e-7)
    assert own == pytest.approx((above[1][0] - below[1][0]) / 2e-6, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("size", [40, 800, 1e6, 1e30])
def test_extreme_predictors_give_finite_terms_that_point_back(name, size):
    loss, y, eta = case(name)
    value, slope, curvature = row_terms(loss, y, eta * size)
    assert np.isfinite([value, *slope, *curvature]).all()
    assert (value >= 0).all()
    assert (curvature >= 0).all()
    assert (slope * eta).sum() > 0


def test_logistic_keeps_its_relative_accuracy_far_into_the_tail():
    eta = np.linspace(-690, 690, 100_001)
    value, slope, _ = row_terms(Logistic(), np.zeros(len(eta)), eta[None])
    np.testing.assert_allclose(value, np.logaddexp(0, eta), rtol=2e-15)
    np.testing.assert_allclose(slope[0], 1 / (1 + np.exp(-eta)), rtol=2e-15)


def test_poisson_keeps_its_digits_for_huge_counts():
    y, error = np.full(3, 1e12), np.array([-1e-6, 1e-6, 1e-5])
    value, _, _ = row_terms(Poisson(), y, (np.log(y) + error)[None])
    assert value == pytest.approx(y * (error**2 / 2 + error**3 / 6), rel=1e-7)
