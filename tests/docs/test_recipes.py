"""The architecture page's examples of a new loss, term and source work as they are written."""

import importlib.util
import re
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import scipy.optimize
from samples import arrays, table

from gddist.design import roles
from gddist.design.terms.registry import TERMS, term_of
from gddist.execution.connect import connect
from gddist.families.registry import FAMILIES
from gddist.fit.fit import fit
from gddist.options.sections import Cluster, FitOptions
from gddist.sources.source import Sources

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text()


@pytest.fixture
def example(tmp_path, monkeypatch):
    def imported(heading):
        code = re.search(rf"### {heading}\n.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
        (path := tmp_path / "example.py").write_text(code)
        spec = importlib.util.spec_from_file_location("example", path)
        monkeypatch.setitem(sys.modules, "example", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    return imported


def test_a_new_loss(example, fit, monkeypatch):
    monkeypatch.setitem(FAMILIES, "pseudo_huber", example("A loss").PseudoHuber)
    frame = table(columns=2).assign(y=lambda f: np.exp(f.y))  # skewed, so that the mean is not the best constant
    _, x, y = arrays(frame)

    def least(design):
        def cost(w):
            return np.mean(np.sqrt(1 + (design @ w - y) ** 2) - 1)

        return scipy.optimize.minimize(cost, np.zeros(design.shape[1]), tol=1e-10).fun

    summary, ones = fit(frame, "pseudo_huber").summary, np.ones((len(y), 1))
    assert (summary["verdict"], summary["cost"]) == ("converged", pytest.approx(least(np.c_[ones, x])))
    assert summary["metrics"]["baseline_loss"] == pytest.approx(least(ones))


def test_a_new_term(example, fit, monkeypatch):
    angle = example("A term").Angle
    monkeypatch.setitem(TERMS, angle.kind, angle)
    monkeypatch.setattr(roles, "term_of", lambda *parts: angle("wind") if parts == ("wind",) else term_of(*parts))
    frame = table(columns=1).assign(wind=np.arange(600) * 7.0)
    frame["y"] = 2 * np.sin(np.radians(frame.wind)) - np.cos(np.radians(frame.wind)) + frame.x0
    model = fit(frame).model
    assert model.coefficients == pytest.approx({"x0": 1, "sin(wind)": 2, "cos(wind)": -1})
    assert model.predict(frame) == pytest.approx(frame.y.to_numpy())


def test_a_new_source_is_fitted_with_no_job_file_or_run_folder(example, tmp_path, monkeypatch):
    frame = table()
    source = example("A source").TableSource(pa.Table.from_pandas(frame))
    options = FitOptions.model_validate({"data": {"path": "unused", "target": "y"}, "model": {"loss": "squared"}})
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    with connect(Cluster()) as executor:
        result = fit(Sources(source), options, executor)
    _, x, y = arrays(frame)
    assert list(result.model.coefficients.values()) == pytest.approx(np.linalg.lstsq(np.c_[x, y * 0 + 1], y)[0][:-1])
    assert (result.summary["verdict"], list(empty.iterdir())) == ("converged", [])
