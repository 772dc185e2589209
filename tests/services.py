"""Real servers on loopback, and what tests of the service share."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from distributed import Client

BIN = Path(sys.executable).parent
ENDLESS = {"method": "gd", "learning_rate": 1e-9, "max_iterations": 10**9, "max_time": "120s"}
QUICK = {"GDDIST_TIMEOUT": "4", "GDDIST_CHECKPOINT_SECONDS": "0.3"}


def eventually(condition, seconds=90, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def summary_of(folder):
    """As last written; empty if there is none yet."""
    with contextlib.suppress(FileNotFoundError):
        return json.loads((Path(folder) / "summary.json").read_text())
    return {}


def training(folder, past=0):
    """Waits for a checkpoint beyond iteration `past`."""
    return eventually(lambda: (n := (summary_of(folder).get("checkpoint") or {}).get("iterations", 0)) > past and n)


def same(first, second):
    pd.testing.assert_frame_equal(*(run.costs.drop(columns="seconds") for run in (first, second)), check_exact=True)
    assert first.folder.read("model.json") == second.folder.read("model.json")
    keys = ("state", "verdict", "cost", "iterations", "passes", "candidates", "notices", "metrics")
    assert [first.summary[key] for key in keys] == [second.summary[key] for key in keys]


class Servers:
    """A `dask scheduler` and its `dask worker`s."""

    def __init__(self, folder, workers, threads=1, env=None, security=None):
        self._folder, self._size, self._threads, self._security = folder, workers, threads, security
        self._env = os.environ | QUICK | {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "8s"} | (env or {})
        self._port, self._protocol = free_port(), "tls" if security else "tcp"
        self.address = f"{self._protocol}://127.0.0.1:{self._port}"
        self.workers, self.scheduler, self.client = {}, None, None

    def _spawn(self, *words, env=None):
        local = ["--host", "127.0.0.1", "--protocol", self._protocol, "--dashboard-address", "127.0.0.1:0"]
        with open(self._folder / "servers.log", "a") as log:
            command = [BIN / "dask", *words, *local, "--no-dashboard"]
            return subprocess.Popen(command, stderr=log, env=self._env | (env or {}), cwd=self._folder)

    def add_worker(self, env=None):
        port = free_port()
        options = ["--nthreads", str(self._threads), "--no-nanny", "--worker-port", str(port)]
        options += ["--local-directory", self._folder, "--memory-limit", "4GB"]
        address = f"{self._protocol}://127.0.0.1:{port}"
        self.workers[address] = self._spawn("worker", self.address, *options, env=env)
        return address

    def start(self):
        self.scheduler = self._spawn("scheduler", "--port", str(self._port))
        self.client = Client(self.address, security=self._security, set_as_default=False, timeout=60)
        return self.mend()

    def mend(self):
        """Replaces the workers that have gone, as Kubernetes would."""

        def whole():
            self.workers = {address: worker for address, worker in self.workers.items() if worker.poll() is None}
            for _ in range(self._size - len(self.workers)):
                self.add_worker()
            return set(self.client.nthreads()) == set(self.workers)

        eventually(whole)
        return self

    def kill(self, address, how=signal.SIGKILL):
        self.workers[address].send_signal(how)
        self.workers[address].wait()

    def stop(self):
        with contextlib.suppress(OSError, AttributeError):
            self.client.close(timeout=1)
        for process in filter(None, [self.scheduler, *self.workers.values()]):
            process.kill()
            process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()
