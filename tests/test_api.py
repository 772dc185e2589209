"""The Python API, as a notebook or a program meets it."""

import asyncio
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from distributed import Client, get_client
from samples import job, table

import gddist


def test_submit_works_inside_an_event_loop_and_from_threads(fit, folder):
    data = folder(table())

    async def as_a_notebook_does():
        return fit(data)

    with ThreadPoolExecutor(3) as pool:
        runs = [asyncio.run(as_a_notebook_does()), *pool.map(fit, [data] * 3)]
    assert len({run.folder.url for run in runs}) == 4
    assert len({run.folder.read("model.json") for run in runs}) == 1


def test_a_users_client_is_used_and_left_as_it_was(fit, folder, tmp_path):
    data = folder(table())
    with Client(n_workers=2, threads_per_worker=1, processes=False, dashboard_address="127.0.0.1:0") as client:
        run = gddist.submit(job(data, "squared", tmp_path / "runs", workers=5), client=client)
        assert (run.summary["workers"], get_client(), client.submit(abs, -1).result()) == (2, client, 1)
    assert run.model.coefficients == pytest.approx(fit(data).model.coefficients)
    with pytest.raises(gddist.InvalidInput, match="closed"):
        gddist.submit(job(data, "squared", tmp_path), client=client)


@pytest.mark.parametrize(("rate", "verdict"), [(0.3, "converged"), (50, "diverged")])
def test_a_run_shows_its_verdict_and_curve(fit, rate, verdict):
    run = fit(table(), name="<script>", method="gd", learning_rate=rate)
    card = ElementTree.fromstring(run._repr_html_())
    assert (card.find(".//strong").text, card.find(".//script")) == (verdict, None)
    heights = [1 - float(point.split(",")[1]) for point in card.find(".//polyline").get("points").split()]
    costs = run.costs.cost
    assert heights == pytest.approx(list((costs - costs.min()) / np.ptp(costs)), abs=1e-4)


def test_a_saved_model_predicts_without_dask(fit):
    run = fit(table())
    script = "import gddist, sys, json, pyarrow as pa\nrows = pa.table({f'x{j}': [1.0] for j in range(5)})\n"
    script += "print(json.dumps([gddist.Run.open(sys.argv[1]).model.predict(rows)[0], list(sys.modules)]))"
    prediction, modules = json.loads(subprocess.check_output([sys.executable, "-c", script, run.folder.url]))
    assert prediction == pytest.approx(run.model.intercept + sum(run.model.coefficients.values()))
    assert not {"dask", "distributed"} & set(modules)


def test_version_examples_and_completion(command):
    assert re.fullmatch(r"gddist \d+\.\d+\S*\n", command("--version").stdout)
    asking = {"_GDDIST_COMPLETE": "complete_bash", "COMP_WORDS": "gddist ", "COMP_CWORD": "1"}
    names = command(env=asking).stdout.split()
    assert {"init", "submit", "list", "resume", "predict"} < set(names)
    for name in names:
        assert f"Example: gddist {name}" in command(name, "--help").stdout


def test_overlapping_calls_leave_the_process_as_it_was(folder, tmp_path):
    jobs = [job(str(folder(table())), "squared", str(tmp_path / "runs"), workers=n) for n in (None, 1, None, 1)]
    (tmp_path / "script.py").write_text(f"""
import copy, gc, logging, os, __main__, dask, distributed, gddist, numpy, threadpoolctl
from concurrent.futures import ThreadPoolExecutor

def state():
    threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if "numpy" in pool["filepath"]]
    levels = [handler.level for handler in logging.getLogger("distributed").handlers]
    return copy.deepcopy(dask.config.config), threads, levels, gc.get_threshold(), __main__.__file__, dict(os.environ)

threadpoolctl.threadpool_limits(2, "blas")
before = state()
with ThreadPoolExecutor(4) as pool:
    assert all(run.summary["verdict"] == "converged" for run in pool.map(gddist.submit, {jobs!r}))
for was, now in zip(before, state()):
    assert was == now, [item for item in now.items() if item not in was.items()] if isinstance(now, dict) else now
""")
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
