"""The names in a checkpoint. Once they are released, changing one takes a new format and a migration."""

import io
import json
import zipfile

import numpy as np
import pytest

from gddist.optim.adaptive import AdaptiveDescent, Scales
from gddist.optim.gradient_descent import GradientDescent
from gddist.optim.hessians import Hessians
from gddist.optim.loop import descend
from gddist.optim.objective import Hessian, Measured
from gddist.optim.penalty import ElasticNet
from gddist.optim.quasi_newton import QuasiNewton
from gddist.optim.rates import SCHEDULES
from gddist.optim.reference_levels import ReferenceLevels
from gddist.optim.reference_optimum import ReferenceOptimum
from gddist.optim.reparametrization import Reparametrization
from gddist.optim.state import RECORDS
from gddist.optim.stochastic import StochasticDescent
from gddist.optim.stopping import Descent, StopRules
from gddist.optim.tolerance import Tolerance
from gddist.runs.checkpoint import packed

FORMAT_2 = {
    "descent": "first last best best_iteration costs stopped_by learned checks asked optimum rises",
    "hessian_cache": "last l1_needs_basis",
    "reference_optimum": "best sure separable optimum",
    "gd": "rate control stalled theta phi velocity before now steps retries used_rate step_norm first_cost",
    "sgd": "rate control travel kept kept_weight phi velocity rounds next_check unchecked best cost_after_pass",
    "adaptive": "rate stalled theta rounds is_checked is_warm unchecked anchor anchor_gradient loss sums last_sums "
    "noise_sums",
    "quasi_newton": "stalled points now guess restarted extra_steps curvature line_search gap smoothing probes",
    "probes": "next moves gain cleared",
    "curvature": "matrix exact stride own_hessian age refreshes unresolved cutting_planes",
    "cutting_planes": "normals",
    "line_search": "direction length backtracks failures",
    "gap": "expected least_expected idle_steps gains",
    "smoothing": "wider_solution",
    "$iterate": "theta cost validation_cost gradient_norm step_norm learning_rate rounding distance settled exact "
    "running_cost ordinary_cost",
    "$hessian": "head matrix diagonal exact low_rank stride basis groups may_hide_flat_direction unresolved",
    "$gradient_point": "phi cost gradient steepest",
    "$evaluation": "theta width cost smooth_cost gradient loss validation_loss rounding wild_change whole_cost",
    "$lbfgs_matrix": "base low_rank_pairs pairs",
    "$head_and_diagonal": "head matrix diagonal frozen complete",
}
WIDE_FORMAT_2 = {
    "basis": "features replaced combinations",
    "level_group": "levels term_sizes numbers among_numbers with_numbers pairs pair_sums",
    "structured": "hessian ridge frozen",
}
START, PENALTY, TOLERANCE = np.zeros(3), ElasticNet(np.zeros(3), np.full(3, 0.1)), Tolerance(1e-10, 1.0)


class Bowl:
    """The objective Σ cosh(θ − centre)."""

    centre, mean_squares, leeway = np.array([1.0, -2.0, 3.0]), np.ones(3), np.ones(3)
    constant_curvature = refinable = needs_nystrom = uneven = False
    least_width, hessian_cost, passes, most_pairs = None, 1.0, 0, 30
    is_number, classes, safe_move, ordinary_shares = np.ones(3, bool), 1, 1.0, np.ones(3)
    feature_shares = ordinary_shares

    def measure(self, points):
        self.passes += 1
        errors = [theta - self.centre for theta, _ in points]
        return [Measured(np.cosh(e).sum(), np.cosh(e).sum(), np.sinh(e), np.nan, 1e-15) for e in errors]

    def hessian(self, point, exact=False, basis=None, linked=True):
        diagonal = np.cosh(point[0] - self.centre)
        return Hessian(np.arange(3), np.diag(diagonal), diagonal, exact=True)

    def sample_hessian(self, point):
        return None


def quasi_newton(bowl, hessians):
    return QuasiNewton(bowl, PENALTY, TOLERANCE, np.zeros(3, bool), START, 0.0, hessians)


def key_sets(stored, name):
    """The keys of each object in the JSON, under its own key, or its type's name if it is a record."""
    if isinstance(stored, list):
        for item in stored:
            yield from key_sets(item, name)
    elif isinstance(stored, dict) and "$" in stored:
        yield from key_sets(stored["value"], "$" + stored["$"])
    elif isinstance(stored, dict):
        yield name, set(stored)
        for key, item in stored.items():
            yield from key_sets(item, key)


def test_the_stored_names_are_those_of_format_2():
    bowl, rules = Bowl(), StopRules(TOLERANCE, max_iterations=2)
    hessians = Hessians(bowl)
    stepping = PENALTY, Reparametrization(np.ones(3), np.zeros(3), 0, same=True), START, 0.1, SCHEDULES["constant"]
    newton, gd = Descent(quasi_newton(bowl, hessians), rules), Descent(GradientDescent(*stepping, 0.0), rules)
    descend(bowl, [newton, gd])
    objects = {
        "descent": newton,
        "hessian_cache": hessians,
        "reference_optimum": ReferenceOptimum(bowl, rules, None),
        "quasi_newton": newton.method,
        "gd": gd.method,
        "sgd": StochasticDescent(*stepping, average=True, rounds_per_pass=8, steps_per_round=1.0, guess=None),
        "adaptive": AdaptiveDescent(PENALTY, Scales(1, np.ones(3), *[None] * 8, ReferenceLevels([], 1)), START, None),
    }
    with zipfile.ZipFile(io.BytesIO(packed({}, {name: one.state() for name, one in objects.items()}))) as archive:
        stored = json.loads(archive.read("state.json"))
    found = dict(pair for name, state in stored.items() for pair in key_sets(state, name))
    assert found == {name: set(keys.split()) for name, keys in FORMAT_2.items()}
    others = {name: " ".join(record.fields) for name, record in RECORDS.items() if f"${name}" not in FORMAT_2}
    assert others == WIDE_FORMAT_2


def test_a_restart_from_a_point_alone_does_not_log_that_point_again():
    """If it did, `cost_change` would stop the run at once."""
    bowl = Bowl()
    early = Descent(quasi_newton(bowl, Hessians(bowl)), StopRules(TOLERANCE, cost_change=1e-14))
    descend(bowl, [early], pause_at=1)
    resumed = Descent(quasi_newton(bowl, Hessians(bowl)), early.rules)
    resumed.restore(early.state())
    resumed.method.restore({"restart_at": (early.last.theta, 0.0)})
    descend(bowl, [resumed])
    assert resumed.stopped_by == "tolerance"
    assert (np.diff(resumed.costs) < 0).all()
    theta = resumed.last.theta
    assert np.sinh(theta - bowl.centre) + 0.1 * theta == pytest.approx(0, abs=1e-4)
