"""Long l1 paths, and candidates that take turns to stay inside the memory limit."""

import json
import subprocess
import sys

import numpy as np
import pytest
from reference import Problem, row_loss
from samples import job, one_hot, pieces, table, with_categories

import gddist

STRENGTHS = np.random.default_rng(0).permutation(np.geomspace(0.3, 0.003, 14)).tolist()
HELD_OUT = {"validation": {"where": ["part", "==", 0]}, "exclude": "part"}
SHAPES = {
    "logistic": ("logistic", table("logistic", 900, 150), {}),
    "more columns than rows": ("squared", table("squared", 150, 200), {}),
    "categories": ("poisson", with_categories(table("poisson", 1500), zone=80, kind=5), {}),
    "classes": ("multinomial", table("multinomial", 900, 40), {}),
    "elastic net": ("gamma", table("gamma", 600, 20), {"l2": [0.1, 0]}),
    "streamed": ("logistic", table("logistic", 900, 20), {"memory": "500MB"}),
    "two workers": ("logistic", table("logistic", 900, 20), {"workers": 2}),
}


def parted(frame):
    return frame.assign(part=frame.index % 3)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_path_reaches_each_optimum_and_saves_exact_zeros(fit, shape):
    loss, frame, settings = SHAPES[shape]
    run = fit(pieces(parted(frame), 2), loss, l1=STRENGTHS, **HELD_OUT, **settings)
    summary, (names, x, y, scales) = run.summary, one_hot(frame[frame.index % 3 > 0])
    candidates = summary["candidates"]
    assert bool(summary["streamed_rows"]) == (shape == "streamed")
    assert [one["l1"] for one in candidates] == np.repeat(STRENGTHS, len(settings.get("l2", [0]))).tolist()
    assert list(run.costs.groupby("candidate").last().cost) == [one["cost"] for one in candidates]
    assert {one["stopped_by"] for one in candidates} == {"tolerance", "path_tolerance"}
    for one in candidates[::3]:
        best = Problem(loss, x, y, one["l1"], one["l2"], scales=scales).best_cost()
        assert one["cost"] == pytest.approx(best, rel=1e-7)
    assert (summary["verdict"], summary["stopped_by"]) == ("converged", "tolerance")
    assert summary["validation_cost"] == min(one["validation_cost"] for one in candidates)
    problem = Problem(loss, x, y, summary["l1"], summary["l2"], scales=scales)
    assert problem.cost_of(run.model, names) <= problem.best_cost() * (1 + 1e-10)

    def numbers(value):
        return list(value.values()) if isinstance(value, dict) else value

    beta = np.array([numbers(run.model.coefficients[name]) for name in names])
    _, slopes = row_loss(loss, y, np.array(numbers(run.model.intercept)) + x @ beta, None)
    pull = np.abs(slopes.T @ x / len(y) / scales).T
    assert pull[beta == 0].max() <= summary["l1"] * (1 + 1e-3)
    assert (beta[pull < 0.99 * summary["l1"]] == 0).all()


def test_a_tolerance_of_the_jobs_own_holds_for_every_candidate(fit):
    frame = table("logistic", 600, 20)
    run = fit(parted(frame), "logistic", l1=[0, *STRENGTHS], tolerance=1e-11, **HELD_OUT)
    _, x, y, _ = one_hot(frame[frame.index % 3 > 0])
    for one in run.summary["candidates"]:
        assert one["stopped_by"] == "tolerance"
        assert one["cost"] <= Problem("logistic", x, y, one["l1"]).best_cost() * (1 + 1e-11)


def test_a_path_goes_on_when_its_limit_is_raised(fit):
    frame, settings = parted(table("logistic", 600, 20)), {"l1": STRENGTHS, **HELD_OUT}
    whole, cut = fit(frame, "logistic", **settings), fit(frame, "logistic", max_iterations=1, **settings)
    assert cut.summary["verdict"] == "slow"
    resumed = gddist.resume(cut.summary["run_dir"], ["stop.max_iterations=100"]).summary
    assert (resumed["verdict"], resumed["candidate"]) == ("converged", whole.summary["candidate"])
    assert resumed["cost"] == pytest.approx(whole.summary["cost"], rel=1e-10)


_PEAK = """import gddist, json, re, sys
summary = gddist.submit(json.loads(sys.argv[1])).summary
print(json.dumps([int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024, summary]))"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("listed", "settings"),
    [
        ("l2", {"l2": np.geomspace(1, 0.1, 30).tolist(), "tolerance": 1e-6}),
        ("l1", {"l1": np.geomspace(0.05, 0.001, 100).tolist()}),
        (
            "learning_rate",
            {"method": "gd", "learning_rate": np.geomspace(0.01, 1, 100).tolist(), "l2": 0.1, "max_iterations": 3},
        ),
    ],
)
def test_many_wide_candidates_stay_inside_the_memory_limit(fit, folder, tmp_path, listed, settings):
    data = folder(with_categories(table("logistic", 20_000), **{f"id{n}": 20_000 for n in range(10)}))
    settings = settings | {"features": ["x1", "x2", *(f"id{n}" for n in range(10))], "validation": 0.2, "threads": 1}
    alone = fit(data, "logistic", **{key: value[20] if key == listed else value for key, value in settings.items()})
    limited = json.dumps(job(str(data), "logistic", str(tmp_path), memory="600MB", **settings))
    peak, summary = json.loads(subprocess.check_output([sys.executable, "-c", _PEAK, limited]))
    assert summary["free_coefficients"] > 100_000
    assert peak < 600e6
    assert [one[listed] for one in summary["candidates"]] == settings[listed]
    assert summary["candidates"][20]["cost"] == pytest.approx(alone.summary["cost"], rel=2e-6)
    assert summary["candidates"][20]["nonzero"] == alone.summary["nonzero"]
    assert summary["verdict"] == ("slow" if listed == "learning_rate" else "converged")
