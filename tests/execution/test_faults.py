"""Seeded faults on real processes. Each run must end as the undisturbed one did, to the last bit.

`make faults` runs many in place of the usual few. Every 24 cover each victim, blow and moment.
"""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import time

import pytest
from samples import job, pieces, table, with_categories, write
from services import BIN, QUICK, Servers, eventually, same, summary_of

import gddist

KINDS = list(
    itertools.product(["worker", "driver", "client", "scheduler"], ["kill", "freeze"], ["load", "train", "save"])
)
USUAL = [("worker", "freeze", "load"), ("driver", "kill", "save"), ("scheduler", "kill", "train")]
COUNT = int(os.environ.get("FAULTS", 0))
FAULTS = list(itertools.islice(itertools.cycle(random.Random(0).sample(KINDS, len(KINDS))), COUNT)) or USUAL
JOBS = {
    "gd": ("logistic", {"method": "gd", "l2": [1e-4, 1e-2], "validation": 0.2, "tolerance": 0, "max_iterations": 250}),
    "sgd": ("poisson", {"method": "sgd", "lanes": 3, "tolerance": 0, "max_passes": 15}),
    "auto": ("quantile", {"l1": [0, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2], "validation": 0.2}),
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("dask"), workers=3) as started, pytest.MonkeyPatch.context() as patch:
        for variable, value in QUICK.items():
            patch.setenv(variable, value)
        yield started


@pytest.fixture(scope="module")
def undisturbed(servers, tmp_path_factory):
    """Each job's file and run. Many small files make the load long enough to be hit."""
    folder, made = tmp_path_factory.mktemp("jobs"), {}
    data = write(folder / "data", *pieces(with_categories(table("logistic", rows=240_000), zone=20), 1200))

    def of(name):
        if name not in made:
            loss, settings = JOBS[name]
            (path := folder / f"{name}.yaml").write_text(
                json.dumps(job(str(data), loss, "runs", address=servers.address, **settings))
            )
            made[name] = path, gddist.submit(path)
        return made[name]

    return of


def await_moment(folder, moment, whole, rng):
    def writing_report():
        with contextlib.suppress(FileNotFoundError):
            return any("report.html" in file.name for file in (folder / "_state").iterdir())

    def has_come():
        summary = summary_of(folder)
        if moment == "save":
            return writing_report() or summary.get("ended")
        return summary.get("layout") and (moment == "load" or summary["phase"] not in ("plan", "load", "examine"))

    eventually(has_come, pause=0.0005 if moment == "save" else 0.01)
    time.sleep(rng.uniform(0, 0.3) * whole.summary["seconds"].get(moment, 0))


@pytest.mark.parametrize(("seed", "victim", "blow", "moment"), [(seed, *fault) for seed, fault in enumerate(FAULTS)])
def test_a_fault_changes_nothing(servers, undisturbed, tmp_path, seed, victim, blow, moment):
    rng = random.Random(seed)
    servers.mend()
    path, whole = undisturbed(rng.choice(list(JOBS)) if COUNT else "gd")
    attached = victim == "client" or (victim != "driver" and rng.random() < 0.3)
    for folder in (tmp_path / f"run-{number}" for number in range(20)):  # until a blow lands before the run ends
        words = [BIN / "gddist", "submit", path, "--store", tmp_path, "--run-id", folder.name]
        words += [] if attached else ["--detach"]
        client = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        await_moment(folder, moment, whole, rng)
        home = summary_of(folder).get("driver_worker")
        others = [worker for address, worker in servers.workers.items() if address != home]
        victims = {"worker": rng.choice(others), "driver": servers.workers.get(home), "client": client}
        (process := victims.get(victim, servers.scheduler)).send_signal(signal.SIGSTOP)
        if not summary_of(folder)["ended"]:
            break
        process.send_signal(signal.SIGCONT)
        client.communicate()
    else:
        pytest.fail("every run ended too soon")
    if blow == "kill":
        process.kill()
        process.wait()
    run = gddist.Run.open(folder)
    try:
        if victim == "scheduler" and blow == "kill":
            for worker in servers.workers.values():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.wait(10)
            servers.stop()
            servers.start()
        elif victim == "scheduler":
            time.sleep(rng.uniform(1, 7))
            process.send_signal(signal.SIGCONT)
        elif blow == "kill" and rng.random() < 0.5:
            servers.mend()
        # Only the loss of the scheduler, or of an attached driver, needs anyone's help.
        while victim in ("scheduler", "client") and run.wait().summary["state"] == "lost":
            servers.mend()
            subprocess.run([BIN / "gddist", "resume", "--lost", "--store", tmp_path], check=True, capture_output=True)
        eventually(lambda: summary_of(folder)["ended"])
    finally:
        process.send_signal(signal.SIGCONT)
    assert b"Traceback" not in (output := client.communicate(timeout=60)[0]), output.decode()
    servers.mend()  # by when a driver that thawed has had its say
    same(run, whole)
