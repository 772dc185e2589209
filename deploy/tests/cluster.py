"""An installed release with its pods running, and a laptop that follows the release's notes."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from distributed import Client, Security
from network import Host
from pods import Pod
from processes import background, wait_for


class Cluster(ExitStack):
    def __init__(self, release, image, folder, claims=None):
        super().__init__()
        self.release, self._image, self._folder, self._claims = release, image, folder, claims or {}
        self.objects, self._names, self.pods = release.objects(), {"localhost": "127.0.0.1"}, []
        self.scheduler = self.pod(self.objects["Deployment/gddist-scheduler"])
        self._names[f"gddist-scheduler.{release.namespace}.svc"] = self.scheduler.host.address
        deployment = self.objects["Deployment/gddist-worker"]
        self.workers = [self.pod(deployment) for _ in range(deployment["spec"]["replicas"])]

    def pod(self, workload):
        self.pods.append(pod := Pod(workload, self.objects, self._image, self._folder, self._names, self._claims))
        self.callback(pod.kill)
        return pod

    def start(self):
        def start_pod(pod):
            pod.initialise()
            pod.start()
            pod.await_probes()

        with ThreadPoolExecutor() as pool:
            list(pool.map(start_pod, self.pods))
        self.await_workers()

    def run_to_end(self, workload, node_env=None):
        """Runs one pod of a Job or a CronJob."""
        pod = self.pod(workload)
        pod.node_env = node_env or {}
        pod.start()
        pod.exit_status()
        return pod

    def client(self):
        """The tests' own view of the scheduler."""
        if not (tls := self.scheduler.volumes.get("tls")):
            return Client(f"tcp://{self.scheduler.host.address}:8786")
        files = {"tls_ca_file": "ca.crt", "tls_client_cert": "tls.crt", "tls_client_key": "tls.key"}
        security = Security(**{setting: str(tls / name) for setting, name in files.items()})
        return Client(f"tls://{self.scheduler.host.address}:8786", security=security)

    def driver_pod(self):
        def busy():
            return [address for address, keys in client.processing().items() if "gddist-driver" in str(keys)]

        with self.client() as client:
            (address,) = wait_for("a driver", busy)
        return next(pod for pod in self.workers if f"//{pod.host.address}:" in address)

    def await_workers(self):
        """Restarts those that have exited, as Kubernetes would."""

        def all_there():
            for pod in self.workers:
                if not pod.running:
                    pod.start()
            return len(client.nthreads()) == len(self.workers)

        with self.client() as client:
            wait_for("the workers", all_there)


class Laptop(ExitStack):
    """It reaches the S3 server, and the scheduler through a tunnel that ends on the pod's loopback. Nothing else."""

    def __init__(self, cluster, folder, env):
        super().__init__()
        self._release, self._folder, self._env = cluster.release, folder, env | {"HOME": str(folder)}
        host, blocks = Host(reaches_pods=False), cluster.release.commands()
        (forward,) = (found for block in blocks if (found := re.search(r"port-forward service/(\S+) (\d+)$", block)))
        assert f"Service/{forward[1]}" in cluster.objects
        far_end = " ".join([*cluster.scheduler.host.enter, "socat", "-", rf"TCP\:127.0.0.1\:{forward[2]}"])
        tunnel = ["socat", f"TCP-LISTEN:{forward[2]},bind=127.0.0.1,fork,reuseaddr", f"EXEC:{far_end}"]
        self.enter_context(background(folder / "tunnel.log", *host.enter, *tunnel))
        (script,) = (block for block in blocks if "gddist submit" in block)
        self._setup, _, self._submit = script.rstrip().rpartition("\n")
        self._gddist = f'gddist() {{ {shlex.join([*host.enter, shutil.which("gddist")])} "$@"; }}'

    def shell(self, command, **options):
        script = "\n".join([self._gddist, self._setup, command])
        return self._release.shell(script, self._env, cwd=self._folder, **options)

    def submit(self, job):
        (self._folder / "job.yaml").write_text(json.dumps(job))
        return json.loads(self.shell(f"{self._submit} --json").stdout)
