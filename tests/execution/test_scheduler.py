"""A real `dask scheduler` and `dask worker`s, over mutual TLS."""

import json
import signal

import pytest
from distributed import Security
from samples import job, pieces, table
from services import ENDLESS, QUICK, Servers, eventually, free_port, same, summary_of, training

import gddist


def tls_settings(folder, security, *roles):
    folder.mkdir(exist_ok=True)
    (folder / "cert.pem").write_text(security.tls_ca_file)
    (folder / "key.pem").write_text(security.tls_client_key)
    prefix = "DASK_DISTRIBUTED__COMM__"
    settings = {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": str(folder / "cert.pem")}
    for role in roles:
        settings |= {f"{prefix}TLS__{role}__{part.upper()}": str(folder / f"{part}.pem") for part in ("cert", "key")}
    return settings


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder, security = tmp_path_factory.mktemp("dask"), Security.temporary()
    settings = tls_settings(folder, security, "SCHEDULER", "WORKER")
    with Servers(folder, workers=2, threads=2, env=settings, security=security) as servers:
        servers.client_settings = tls_settings(folder, security, "CLIENT")
        yield servers


@pytest.fixture
def servers(started, monkeypatch):
    for variable, value in QUICK.items():
        monkeypatch.setenv(variable, value)
    return started.mend()


@pytest.fixture
def submit(servers, folder, tmp_path):
    runs = []

    def on_cluster(data, loss="squared", detach=False, **settings):
        made = job(folder(data), loss, tmp_path / "runs", **settings)
        runs.append(gddist.submit(made, client=servers.client, detach=detach))
        return runs[-1]

    yield on_cluster
    for run in runs:
        run.cancel()


def held_by_workers(client):
    def count():
        import gc

        from gddist.execution.workspace import Workspace

        return sum(type(one) is Workspace and bool(one._kept) for one in gc.get_objects())

    return sum(client.run(count).values())


def test_a_scheduler_gives_the_local_answer_and_gets_its_memory_back(servers, submit, fit, folder):
    frame = pieces(table("poisson"), 4)
    data = folder(frame)
    attached, detached = submit(data, "poisson"), submit(data, "poisson", detach=True).wait()
    same(attached, detached)
    assert (attached.summary["workers"], attached.summary["threads"]) == (2, 4)
    assert attached.model.coefficients == pytest.approx(fit(data, "poisson").model.coefficients, rel=1e-9)
    with pytest.raises(gddist.InvalidInput, match="'y' is -1"):
        submit([*frame, frame[0].assign(y=-1)], "poisson")
    endless = submit(data, detach=True, **ENDLESS)
    training(endless.folder.url)
    assert held_by_workers(servers.client) == 4
    endless.cancel()
    eventually(lambda: not held_by_workers(servers.client))


def test_only_a_client_with_the_certificate_gets_in(servers, job_file, command, tmp_path):
    path, address = job_file(table()), {"DASK_SCHEDULER_ADDRESS": servers.address}
    assert json.loads(command("submit", path, "--json", env=address | servers.client_settings).stdout)["workers"] == 2
    assert "client.cert" in command("submit", path, "--detach", env=address, status=2).stderr
    other = tls_settings(tmp_path / "other", Security.temporary(), "CLIENT")
    trusting = other | {key: value for key, value in servers.client_settings.items() if key.endswith("CA_FILE")}
    assert "accepts this client" in command("submit", path, "--detach", env=address | trusting, status=1).stderr
    assert len(list((tmp_path / "runs").iterdir())) == 1


def test_an_unreachable_scheduler_is_a_clear_error_and_leaves_no_run(fit, tmp_path):
    with pytest.raises(gddist.GddistError, match="No Dask scheduler answers"):
        fit(table(), address=f"tcp://127.0.0.1:{free_port()}")
    assert not list(tmp_path.glob("runs/*"))


def test_runs_beyond_the_limit_queue_in_order(submit, folder):
    data = folder(table())
    runs = [submit(data, detach=True, **ENDLESS) for _ in range(4)]
    training(runs[1].folder.url)
    assert [run.summary["state"] for run in runs] == ["running", "running", "queued", "queued"]
    runs[1].cancel()
    training(runs[2].folder.url)
    assert [run.summary["state"] for run in runs] == ["running", "cancelled", "running", "queued"]


def test_the_driver_outlives_more_deaths_than_dask_allows(servers, submit):
    run, reached = submit(pieces(table(), 4), detach=True, **ENDLESS), 0
    for how in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL, signal.SIGKILL):
        reached = training(run.folder.url, reached)
        summary = summary_of(run.folder.url)
        servers.kill(summary["driver_worker"], how)
        servers.mend()
        eventually(lambda before=summary["attempt"]: summary_of(run.folder.url)["checkpoint"]["attempt"] > before)
    assert list(run.cancel().costs.iteration) == list(range(run.summary["iterations"] + 1))


def test_a_new_worker_takes_a_lost_workers_partitions(servers, submit):
    run = submit(pieces(table(), 4), detach=True, **ENDLESS)
    training(run.folder.url)
    (other,) = set(servers.workers) - {home := run.summary["driver_worker"]}
    servers.kill(other)
    eventually(lambda: f"Loading 2 of 4 partitions again, on {home}" in run.folder.read("log.txt").decode())
    (new,) = set(servers.mend().workers) - {home}
    eventually(lambda: f"Loading 2 of 4 partitions again, on {new}" in run.folder.read("log.txt").decode())
    training(run.folder.url, run.summary["iterations"])
    assert run.summary["attempt"] == 2


def test_detaching_names_the_worker_that_is_not_ready(servers, submit, folder, tmp_path):
    data, odd = folder(table()), servers.add_worker()
    eventually(lambda: odd in servers.client.nthreads())

    def blind(to):
        """As if that folder were not mounted there."""
        import os

        usual = os.__dict__.setdefault("usual_stat", os.stat)
        os.stat = lambda path, **options: usual("/absent" if str(path).startswith(to) else path, **options)

    def pretend(version):
        import gddist.core.build

        gddist.core.build.build = lambda: version

    try:
        for change, argument, message in (
            (blind, str(data), "can't reach the data"),
            (blind, str(tmp_path / "runs"), "can't use the run store"),
            (pretend, "0.0.1", "has gddist 0.0.1"),
        ):
            servers.client.run(change, argument, workers=[odd])
            with pytest.raises(gddist.GddistError, match=message) as caught:
                submit(data, detach=True)
            assert [address for address in servers.workers if address in str(caught.value)] == [odd]
    finally:
        servers.kill(odd)
    assert not list(tmp_path.glob("runs/*"))


def test_a_job_leaves_the_workers_blas_threads_as_they_were(servers, submit):
    def blas_threads(limit=None):
        import numpy  # noqa: F401
        import scipy.linalg  # noqa: F401
        import threadpoolctl

        threadpoolctl.threadpool_limits(limit, "blas")
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    def on_workers(*limit):
        return set().union(*servers.client.run(blas_threads, *limit).values())

    eventually(lambda: not held_by_workers(servers.client))
    eventually(lambda: on_workers(2) == {2})
    run = submit(table(), detach=True, **ENDLESS)
    training(run.folder.url)
    assert on_workers() == {1}
    run.cancel()
    eventually(lambda: on_workers() == {2})


@pytest.mark.parametrize("detach", [False, True])
def test_a_crash_on_a_worker_leaves_its_traceback(servers, folder, tmp_path, detach):
    def break_threads(broken):
        from gddist.execution.workspace import Workspace

        class Unpicklable(Exception):
            pass

        def faulty_work(*_):
            raise Unpicklable("no such luck")

        if broken:
            Workspace.usual, Workspace.while_open = Workspace.while_open, faulty_work
        else:
            Workspace.while_open = Workspace.usual

    endless = job(folder(table()), "squared", tmp_path / "runs", **ENDLESS)
    try:
        if detach:  # the checks before it would meet the fault
            training((run := gddist.submit(endless, client=servers.client, detach=True)).folder.url)
        servers.client.run(break_threads, True)
        if not detach:
            with pytest.raises(RuntimeError, match="no such luck"):
                gddist.submit(endless, client=servers.client)
            run = gddist.Run.open("latest", tmp_path / "runs")
        summary = run.wait().summary
    finally:
        servers.client.run(break_threads, False)
    name = f"traceback-{summary['attempt']}.txt"
    assert (summary["state"], summary["error"].endswith(f"{run.folder.url}/{name}")) == ("failed", True)
    assert "Raised on the worker tls://" in (text := run.folder.read(name).decode())
    assert "in faulty_work" in text
