"""On two million rows or more, sgd learns from the first ones before it loads the rest."""

import numpy as np
import pytest
from reference import Problem
from samples import arrays, job, pieces, table
from services import same

import gddist
from gddist.progress import Progress

ROWS = 2_000_000


def test_learning_starts_before_the_rows_are_loaded(folder, tmp_path):
    heard = []

    class Watcher(Progress):
        def phase(self, name, detail=""):
            heard.append(name)

        def iteration(self, *_):
            heard.append("iteration")

    frame = table("logistic", rows=ROWS, columns=2)
    made = job(folder(pieces(frame, 8)), "logistic", tmp_path, method="sgd", l2=0.01, max_passes=1, tolerance=1e-9)
    run, (names, x, y) = gddist.submit(made, progress=Watcher()), arrays(frame)
    assert heard[: heard.index("load")].count("iteration") > 20
    costs = run.costs[run.costs.candidate == run.summary["candidate"]]
    assert list(costs.iteration) == list(range(run.summary["iterations"] + 1))
    assert (costs.passes == 0).sum() > 20
    assert run.summary["cost"] == pytest.approx(Problem("logistic", x, y, l2=0.01).cost_of(run.model, names), rel=1e-10)
    assert run.summary["estimated_gap"] < 1e-4


def test_a_head_start_is_the_same_on_any_cluster_and_across_a_resume(fit, folder):
    frame = table("poisson", rows=ROWS, columns=2).assign(zone=np.random.default_rng(0).geometric(0.01, ROWS))
    data = folder(pieces(frame, 8))
    settings = {"method": "sgd", "l2": 1e-4, "validation": 0.1, "tolerance": 0, "lanes": 2, "categorical": "zone"}
    whole = fit(data, "poisson", max_passes=2, **settings)
    assert whole.costs.passes[0] == 0
    same(gddist.resume(fit(data, "poisson", max_passes=1, **settings), ["stop.max_passes=2"]), whole)
    spread = fit(data, "poisson", max_passes=2, workers=2, **settings)
    assert list(spread.costs.cost) == pytest.approx(list(whole.costs.cost), rel=1e-9)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_a_head_start_on_unlike_rows_is_dropped(fit, folder, loss):
    data = folder([part.sort_values("y") for part in pieces(table(loss, rows=ROWS, columns=2), 4)])
    run, plain = fit(data, loss, method="sgd"), fit(data, loss, method="sgd", max_iterations=10**6)  # which takes none
    assert (list(run.costs.cost), run.model.coefficients) == (list(plain.costs.cost), plain.model.coefficients)


def test_a_bad_value_among_the_first_rows_is_named(refusal):
    frame = table(rows=ROWS, columns=2)
    frame.loc[3, "x1"] = np.inf
    assert "'x1' is inf in row 4 of" in refusal(pieces(frame, 4), method="sgd")
