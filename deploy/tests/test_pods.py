"""The chart's pods at work, each in its own network namespace."""

import io
import json
import re
import shutil
import socket
import ssl

import numpy as np
import pandas as pd
import pytest
import s3
from cluster import Cluster, Laptop
from control_plane import pod_template
from network import make_bridge
from pods import Pod
from processes import wait_for

import gddist
from gddist.runs.store import LOG

# Dask warns when a machine has no default route, as none has here.
pytestmark = pytest.mark.filterwarnings("ignore:Couldn't detect a suitable IP address")

ROWS = 40_000
OTHER_CPU = {"NUMBA_CPU_NAME": "generic"}  # than the one that built the image
VALUES = {
    "image": "gddist:1",
    "jobs": {"checkpointSeconds": 1, "timeoutSeconds": 10},
    "worker": {"resources": {"requests": {"cpu": "500m"}, "limits": {"memory": "1536Mi"}}},
}


@pytest.fixture(scope="module", autouse=True)
def _bridge():
    make_bridge()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(ROWS, 4)), columns=list("abcd"))
    rows["colour"] = random.choice(["red", "green", "blue"], ROWS)
    rows["y"] = rows.a - rows.b + (rows.colour == "red") + random.logistic(size=ROWS) > 0
    for part in range(8):
        rows[part::8].to_parquet(folder / f"{part}.parquet", index=False)
    folder.chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def bucket(tmp_path_factory, data):
    with s3.s3_server(tmp_path_factory.mktemp("s3")) as files:
        files.put(str(data), f"{s3.BUCKET}/data", recursive=True)
        yield files


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, plane, image, bucket):
    release = plane.release()
    release.kubectl("create", "secret", "generic", "keys", *(f"--from-literal={k}={v}" for k, v in s3.KEYS.items()))
    storage = {"existingSecret": "keys", "endpoint": s3.ENDPOINT, "region": s3.REGION}
    settings = {"store": f"s3://{s3.BUCKET}/runs", "s3": storage, "env": {"AWS_EC2_METADATA_DISABLED": "true"}}
    release.helm("install", VALUES | settings, "--set=worker.replicas=3")
    with Cluster(release, image, tmp_path_factory.mktemp("pods")) as started:
        started.workers[0].node_env = OTHER_CPU
        started.start()
        yield started


def job(path, **sections):
    return {"data": {"path": str(path), "target": "y"}, "model": {"loss": "logistic"}} | sections


def compiled(folder):
    return {path.name for path in folder.rglob("*.nbc")}


def summary_of(pod):
    assert pod.exit_status() == 0, pod.log.read_text()
    return json.loads(pod.output.read_text())


def test_workers_take_their_size_from_their_pods(cluster):
    with cluster.client() as client:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
    assert {worker["host"] for worker in workers} == {pod.host.address for pod in cluster.workers}
    for worker in workers:
        assert (worker["nthreads"], worker["memory_limit"]) == (1, 1536 << 20)
        assert worker["local_directory"].startswith("/scratch/")


def test_http_serves_only_health(cluster):
    for pod in (cluster.scheduler, cluster.workers[0]):
        assert pod.http_status("health", "/health") == 200
        for path in ("/info/main/logs.html", "/json/identity.json", "/metrics", "/statics/css/base.css"):
            assert pod.http_status("health", path) == 404


def test_a_client_without_the_certificate_is_refused(cluster):
    def greeting(address, context):
        host, port = address.removeprefix("tls://").split(":")
        with context.wrap_socket(socket.create_connection((host, int(port)), 30)) as connection:
            try:
                return connection.recv(1)
            except (ssl.SSLError, ConnectionResetError):
                return b""

    tls = cluster.scheduler.volumes["tls"]
    member, stranger = (ssl.create_default_context(cafile=tls / "ca.crt") for _ in range(2))
    member.check_hostname = stranger.check_hostname = False
    member.load_cert_chain(tls / "tls.crt", tls / "tls.key")
    with cluster.client() as client:
        addresses = [client.scheduler.address, *client.nthreads()]
    for address in addresses:
        assert greeting(address, member)
        assert not greeting(address, stranger)


def test_only_a_pod_on_another_cpu_compiles(cluster, image):
    other, same, _ = (compiled(pod.volumes["tmp"]) for pod in cluster.workers)
    assert same == compiled(image.kernels)
    assert len(other) == 2 * len(same) > 0


def test_a_run_outlives_its_workers_and_its_scheduler(cluster, bucket, data, tmp_path):
    # It has no end, so every fault lands in mid-run, and it is slow, so every step counts towards the model.
    descent = {"optimizer": {"method": "gd", "learning_rate": 1e-4}, "stop": {"max_iterations": 10**9, "tolerance": 0}}
    kernels = [compiled(pod.volumes["tmp"]) for pod in cluster.workers]
    with Laptop(cluster, tmp_path, s3.KEYS) as laptop:
        run = laptop.submit(job(f"s3://{s3.BUCKET}/data", **descent))["run_dir"]

    def read(name):
        return bucket.cat_file(f"{run}/{name}")

    def await_progress():
        seen = set()

        def moving():
            summary = json.loads(read("summary.json"))
            assert summary["state"] in ("queued", "running"), summary
            seen.add(summary["iterations"])
            return len(seen) > 3  # what was under way before the fault can explain fewer

        wait_for("the run to move on", moving)

    def gddist_in_pod(*arguments):
        return json.loads(cluster.workers[0].execute("gddist", *arguments, "--json").stdout)

    await_progress()
    for stop in (Pod.kill, Pod.evict):
        stop(cluster.driver_pod())
        await_progress()
        cluster.await_workers()

    with (frozen := cluster.driver_pod()).frozen():
        await_progress()
    frozen.exit_status()  # only then does Kubernetes start it again
    cluster.await_workers()

    await_progress()
    driver = cluster.driver_pod()
    victim = next(pod for pod in cluster.workers if pod is not driver)
    victim.host.cut_off()
    await_progress()
    with cluster.client() as client:
        wait_for("the scheduler to drop it", lambda: len(client.nthreads()) == len(cluster.workers) - 1)
    victim.host.reconnect()
    victim.exit_status()
    cluster.await_workers()

    cluster.scheduler.kill()
    for pod in cluster.workers:
        pod.exit_status()
        pod.start()  # before the scheduler is back
    cluster.scheduler.start()
    cluster.scheduler.await_probes()
    cluster.await_workers()
    wait_for("the run to count as lost", lambda: gddist_in_pod("status", run)["state"] == "lost")
    resumer = cluster.run_to_end(cluster.objects["CronJob/gddist-resume"])
    assert resumer.exit_status() == 0, resumer.log.read_text()
    await_progress()

    last = gddist_in_pod("cancel", run)["iterations"] + 100
    gddist_in_pod("resume", run, "--detach", f"--set=stop.max_iterations={last}")
    assert gddist_in_pod("wait", run)["iterations"] == last

    descent["stop"]["max_iterations"] = last
    local = gddist.submit(job(data, output=str(tmp_path / "runs"), **descent))
    costs = pd.read_parquet(io.BytesIO(read("costs.parquet")))
    assert list(costs.iteration) == list(range(last + 1))
    np.testing.assert_allclose(costs.cost, local.costs.cost, rtol=1e-10)
    assert json.loads(read("model.json"))["coefficients"] == pytest.approx(local.model.coefficients, rel=1e-9)
    assert re.search(rf"worker tls://{victim.host.address}:\d+ was lost", read(LOG).decode())
    assert [compiled(pod.volumes["tmp"]) for pod in cluster.workers] == kernels, "a job had to compile"
    secret = s3.KEYS["AWS_SECRET_ACCESS_KEY"]
    assert not any(secret in pod.log.read_text() for pod in cluster.pods)


def test_a_kubernetes_job_and_its_retry_give_one_run(cluster, data, image, tmp_path):
    elsewhere = {"cluster": {"address": "tls://127.0.0.1:8786"}, "output": "runs"}  # as in a laptop's job file
    submitted = cluster.release.submit_job(tmp_path, json.dumps(job(f"s3://{s3.BUCKET}/data", **elsewhere)))
    pods = [cluster.run_to_end(submitted, OTHER_CPU) for _ in range(2)]
    first, retry = map(summary_of, pods)
    assert compiled(pods[0].volumes["tmp"]) == compiled(image.kernels), "it has no init container to compile in"
    assert (first["verdict"], first["run_dir"]) == ("converged", f"s3://{s3.BUCKET}/runs/first")
    assert retry == first
    assert first["cost"] == pytest.approx(gddist.submit(job(data, output=str(tmp_path))).summary["cost"], rel=1e-9)

    pod_template(submitted)["metadata"]["annotations"]["gddist/job"] = "model: {loss: nonsense}"
    (final,) = (rule for rule in submitted["spec"]["podFailurePolicy"]["rules"] if rule["action"] == "FailJob")
    assert cluster.run_to_end(submitted).exit_status() in final["onExitCodes"]["values"]


def test_a_volume_serves_as_the_store_and_tls_can_be_off(plane, image, data, tmp_path):
    shutil.copytree(data, (claim := tmp_path / "claim") / "rows")
    shutil.chown(claim, group=10001)  # as the volume's owner would
    claim.chmod(0o2775)
    release = plane.release()
    settings = {"volume": {"existingClaim": "shared"}, "tls": {"enabled": False}}
    release.helm("install", VALUES | settings, "--set=worker.replicas=1")
    with Cluster(release, image, tmp_path, {"shared": claim}) as cluster:
        cluster.start()
        submitted = release.submit_job(tmp_path, json.dumps(job("/data/rows", optimizer={"method": "sgd"})))
        assert summary_of(cluster.run_to_end(submitted))["verdict"] == "converged"
        (listing,) = (block.split(" -- ")[1] for block in release.commands() if " exec " in block)
        assert "first" in cluster.workers[0].execute(*listing.split()).stdout
    assert gddist.Run.open(str(claim / "runs/first")).model.coefficients["a"] == pytest.approx(1, abs=0.1)
