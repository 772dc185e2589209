"""Real worker processes and a real scheduler."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from conftest import BIN
from distributed import Client, get_client
from samples import job, pieces, table, with_categories

from gddist.cluster.connect import connect
from gddist.job.schema import Cluster

ENDLESS = {"method": "gd", "learning_rate": 1e-9, "max_iterations": 10**9, "max_time": "60s"}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.mark.parametrize("workers", [None, 2])
def test_nothing_listens_beyond_loopback_and_processes_use_tls(workers):
    with connect(Cluster(workers=workers)):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        hosts = {c.laddr.ip for process in family for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
        addresses = [get_client().scheduler.address, *get_client().nthreads()]
    assert hosts == {"127.0.0.1"}
    assert {address.partition(":")[0] for address in addresses} == {"tls" if workers else "inproc"}


def test_worker_processes_from_a_script_with_no_main_guard(fit, folder, tmp_path):
    data = folder(pieces(with_categories(table("logistic", rows=3000), zone=9), 5))
    settings = {"bins": {"x0": 4}, "validation": 0.2, "standard_errors": True}
    spread = job(str(data), "logistic", str(tmp_path / "runs"), workers=3, **settings)
    (tmp_path / "script.py").write_text(f"import gddist, json\nprint(json.dumps(gddist.submit({spread!r}).summary))")
    summary = json.loads(subprocess.check_output([sys.executable, tmp_path / "script.py"]))
    assert summary["workers"] == 3
    assert summary["validation_metrics"] == pytest.approx(
        fit(data, "logistic", **settings).summary["validation_metrics"]
    )


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--scheduler-file", file]
    commands = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [subprocess.Popen([BIN / "dask", *words, *local], stderr=subprocess.DEVNULL) for words in commands]
    try:
        with Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def workspaces(client):
    def count():
        from gddist.cluster.actors import _in_this_process

        return len(_in_this_process)

    return sum(client.run(count).values())


def test_a_scheduler_gives_the_local_answer_and_gets_its_memory_back(scheduler, fit, refusal, job_file, command):
    (client, _), frame = scheduler, pieces(table("poisson"), 4)
    address = client.scheduler.address
    run = fit(frame, "poisson", address=address)
    assert run.summary["workers"] == 2
    assert run.model.coefficients == pytest.approx(fit(frame, "poisson").model.coefficients, rel=1e-9)
    assert "'y' is -1" in refusal([*frame, frame[0].assign(y=-1)], "poisson", address=address)
    by_variable = command("submit", job_file(frame), "--json", env={"DASK_SCHEDULER_ADDRESS": address})
    assert json.loads(by_variable.stdout)["workers"] == 2
    eventually(lambda: not workspaces(client))


def started(job_path):
    process = subprocess.Popen([BIN / "gddist", "submit", job_path], stderr=subprocess.PIPE, text=True)
    assert any(line.startswith("iteration") for line in process.stderr)
    return process


def test_a_lost_worker_fails_the_run_with_a_message(scheduler, job_file, tmp_path):
    client, workers = scheduler
    process = started(job_file(pieces(table(), 4), address=client.scheduler.address, **ENDLESS))
    workers[0].kill()
    message = process.communicate(timeout=50)[1]
    assert (process.returncode, "was lost" in message, "Traceback" in message) == (1, True, False)
    assert json.loads(next(tmp_path.glob("runs/*/summary.json")).read_text())["state"] == "failed"


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_cancelled_and_keeps_its_log(job_file, tmp_path, interruption):
    process = started(job_file(table(), **ENDLESS))
    os.kill(process.pid, interruption)
    assert "Traceback" not in process.communicate(timeout=50)[1]
    assert process.returncode == 130
    (folder,) = tmp_path.glob("runs/*")
    assert json.loads((folder / "summary.json").read_text())["state"] == "cancelled"
    assert {path.name for path in folder.iterdir()} == {"job.yaml", "costs.parquet", "summary.json", "report.html"}
