"""What every Penalty must satisfy, checked from its `value` alone. A new penalty adds a line to PENALTIES."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from gddist.optim.penalty import ElasticNet

STRENGTHS, NONE = np.array([0, 0.3, 2, 0.01, 1, 5]), np.zeros(6)
PENALTIES = {
    "none": ElasticNet(NONE, NONE),
    "ridge": ElasticNet(NONE, STRENGTHS),
    "lasso": ElasticNet(STRENGTHS, NONE),
    "elastic net": ElasticNet(STRENGTHS, STRENGTHS[::-1]),
}
AXES, NUDGE = np.eye(6), 1e-6


@pytest.fixture(params=PENALTIES)
def penalty(request):
    return PENALTIES[request.param]


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def with_zeros(rng):
    return rng.normal(size=6) * rng.permutation([0, 0, 0, 1, 1, 1])


def smooth_part(penalty, theta):
    return penalty.value(theta) - penalty.nonsmooth_change(NONE, theta)


def test_the_gradient_and_curvature_match_finite_differences(penalty, rng):
    theta, loss_gradient = with_zeros(rng), rng.normal(size=6)
    ahead, behind = (np.array([smooth_part(penalty, theta + by * axis) for axis in AXES]) for by in (1e-3, -1e-3))
    assert penalty.smooth_gradient(theta, loss_gradient) == pytest.approx(loss_gradient + (ahead - behind) / 2e-3)
    second = (ahead - 2 * smooth_part(penalty, theta) + behind) / 1e-6
    assert penalty.curvature == pytest.approx(second, abs=1e-6)


def test_the_shortest_subgradient_is_the_steepest_one_sided_slope(penalty, rng):
    theta, loss_gradient = with_zeros(rng), rng.normal(size=6)
    left, right = (
        loss_gradient + np.array([penalty.value(theta + by * axis) - penalty.value(theta) for axis in AXES]) / by
        for by in (-NUDGE, NUDGE)
    )
    found = penalty.shortest_subgradient(theta, penalty.smooth_gradient(theta, loss_gradient))
    assert found == pytest.approx(np.clip(0, left, right), abs=1e-5)


def test_it_is_smooth_unless_it_has_a_kink_of_the_size_it_declares(penalty):
    kinks = np.array([penalty.value(NUDGE * axis) + penalty.value(-NUDGE * axis) for axis in AXES]) / (2 * NUDGE)
    assert penalty.l1 == pytest.approx(kinks, abs=1e-5)
    assert penalty.is_smooth == (kinks.max() < 1e-5)


@pytest.mark.parametrize("rate", [0.05, 2])
def test_the_proximal_step_minimises_the_nonsmooth_part_plus_the_distance(penalty, rng, rate):
    theta = rng.normal(size=6)

    def along(x, j):
        return penalty.nonsmooth_change(NONE, x * AXES[j]) + (x - theta[j]) ** 2 / (2 * rate)

    best = [minimize_scalar(along, args=(j,), bounds=(-9, 9), options={"xatol": 1e-9}).x for j in range(6)]
    assert penalty.proximal(theta, rate) == pytest.approx(best, abs=1e-6)


def test_rescaling_keeps_the_value(penalty, rng):
    phi, stretch = rng.normal(size=6), rng.uniform(0.1, 10, 6)
    assert penalty.rescaled(stretch).value(phi) == pytest.approx(penalty.value(stretch * phi))
