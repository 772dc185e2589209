"""Data and run store on a real S3 server, SeaweedFS, on loopback."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import s3fs
from samples import job, pieces, table, with_categories
from services import ENDLESS, QUICK, Servers, eventually, free_port, same

import gddist
from gddist.options.sections import Cluster
from gddist.runs.store import RunFolder
from gddist.service import scoring

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="the S3 tests need SeaweedFS's `weed` on PATH")
KEY, SECRET = "dummy-access-key", "dummy-secret-key"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("weed"), free_port()
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin", "Read", "Write"]}]}))
    options = {"dir": folder, "ip": "127.0.0.1", "s3.port": port, "s3.config": folder / "s3.json"}
    options |= {"master.telemetry": "false", "s3.port.iceberg": 0, "master.volumeSizeLimitMB": 256, "volume.max": 32}
    options |= {f"{part}.localSocket": folder / f"{part}.sock" for part in ("s3", "filer")}
    options |= {"volume.minFreeSpace": "10MiB"}
    for name in ("master.port", "volume.port", "filer.port"):
        options |= {name: free_port(), f"{name}.grpc": free_port()}
    words = ["weed", "server", "-s3", f"-s3.port.grpc={free_port()}", *(f"-{k}={v}" for k, v in options.items())]
    settings = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_DEFAULT_REGION": "us-east-1"}
    with open(folder / "log", "w") as log, pytest.MonkeyPatch.context() as patch:
        process = subprocess.Popen(words, stdout=log, stderr=log, cwd=folder)
        for variable, value in (settings | QUICK | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}).items():
            patch.setenv(variable, value)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def s3(server):
    fs = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)

    def ready():
        assert server.poll() is None
        with contextlib.suppress(Exception):
            fs.makedirs("bucket", exist_ok=True)
            return fs.pipe_file("bucket/ready", b"yes") or True

    eventually(ready, pause=0.3)
    return fs


@pytest.fixture
def home(s3, folder, tmp_path):
    """A prefix that holds data/, and the same files on disk."""
    local = folder(pieces(with_categories(table("logistic", rows=90_000), zone=5), 3), row_group_size=20_000)
    s3.put(f"{local}/", f"bucket/{tmp_path.name}/data/", recursive=True)
    return f"s3://bucket/{tmp_path.name}", local


@pytest.mark.parametrize("in_memory", [True, False])
def test_s3_gives_the_local_answer(home, fit, in_memory):
    limit = {} if in_memory else {"memory": "500MB"}
    run = gddist.submit(job(f"{home[0]}/data", "logistic", f"{home[0]}/runs", **limit))
    assert run.summary["streamed_rows"] == (0 if in_memory else 90_000)
    same(run, fit(home[1], "logistic"))


def test_commands_on_s3(home, s3, command, tmp_path):
    (url, local), path = home, tmp_path / "job.yaml"
    path.write_text(json.dumps(job(f"{url}/data/*.parquet", "logistic", f"{url}/runs", max_iterations=1)))
    store = {"GDDIST_STORE": f"{url}/runs"}
    command("submit", path, "--run-id", "first")
    assert "converged" in command("resume", "first", "--set", "stop.max_iterations=99", env=store).stdout
    assert [run["run_id"] for run in json.loads(command("list", "--json", env=store).stdout)] == ["first"]
    for _ in range(2):
        command("predict", "latest:job", f"{url}/data", "--output", f"{url}/scores", "--overwrite", env=store)
    expected = gddist.Run.open(f"{url}/runs/first").model.predict(pd.read_parquet(local))
    assert pd.read_parquet(f"{url}/scores".removeprefix("s3://"), filesystem=s3).prediction.to_numpy() == pytest.approx(
        expected
    )
    for content in s3.cat(s3.find(f"{url}/runs")).values():
        assert KEY.encode() not in content
        assert SECRET.encode() not in content


def test_a_detached_run_outlives_its_worker_and_a_pause_of_the_store(home, server, s3, tmp_path):
    with Servers(tmp_path, workers=2) as servers:
        made = job(f"{home[0]}/data", "logistic", f"{home[0]}/runs", address=servers.address, **ENDLESS)
        run = gddist.submit(made, detach=True)
        servers.kill(eventually(lambda: (now := run.summary)["checkpoint"] and now["driver_worker"]))
        reached = eventually(lambda: (now := run.summary["checkpoint"])["attempt"] > 2 and now["iterations"])
        server.send_signal(signal.SIGSTOP)
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(2)
        server.send_signal(signal.SIGCONT)
        eventually(lambda: run.summary["checkpoint"]["iterations"] > reached)
        assert run.cancel().summary["state"] == "cancelled"
    assert list(run.costs.iteration) == list(range(run.summary["iterations"] + 1))
    s3.pipe_file(f"{home[0]}/data/part-000.parquet", s3.cat_file(f"{home[0]}/data/part-001.parquet"))
    with pytest.raises(gddist.InvalidInput, match=r"changed: .*part-000"):
        gddist.resume(run, ["cluster.threads=1"])


def test_of_many_claims_at_once_one_wins(home):
    folder = RunFolder(f"{home[0]}/run")
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: folder.create("claim", str(n).encode()), range(8)))
    assert (sum(won), won[int(folder.read("claim"))]) == (1, True)


@pytest.mark.parametrize(
    ("variables", "place", "expected"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "bucket", "Can't list"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "bucket", "credentials"),
        ({}, "absent", "no files at s3://absent"),
    ],
)
def test_s3_errors_are_clear(home, command, tmp_path, variables, place, expected):
    (path := tmp_path / "job.yaml").write_text(
        json.dumps(job(f"{home[0].replace('bucket', place)}/data", "logistic", "runs"))
    )
    message = command("submit", path, status=2, env=variables | {"AWS_SHARED_CREDENTIALS_FILE": os.devnull}).stderr
    assert (expected in message, "wrong-secret" in message) == (True, False), message


def test_overwriting_keeps_the_users_objects_and_clears_a_killed_draft(home, s3, fit, folder):
    run, out = fit(home[1], "logistic"), f"{home[0]}/scores[1]"
    scoring.predict(run.model, [str(home[1])], Cluster(), out)
    mine = {"_archive/january.parquet", "part-2-analysis.ipynb"}
    for name in [*mine, ".gddist-draft-0123456789ab/.part-0000000"]:
        s3.pipe_file(f"{out}/{name}", b"mine")
    scoring.predict(run.model, [str(folder(pd.read_parquet(home[1])[:7]))], Cluster(), out, overwrite=True)
    names = {path.rpartition("scores[1]/")[2] for path in s3.find(home[0]) if "/data/" not in path}
    part, *others = sorted(names - mine - {"_gddist_predictions"}, reverse=True)
    assert (names > mine, others) == (True, [])
    assert len(pd.read_parquet(s3.open(f"{out}/{part}"))) == 7
