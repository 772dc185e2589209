"""Runs on this machine: detaching, the queue, retries, two drivers, and a failing disk."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from samples import job, table
from services import BIN, ENDLESS, QUICK, eventually, same, summary_of, training

import gddist
from gddist.core.errors import StorageError, Superseded
from gddist.engine import loading
from gddist.runs.attempt import Attempt, RunRequest
from gddist.runs.index import read_store
from gddist.runs.store import RunFolder

STEADY = {"method": "gd", "learning_rate": 1e-4, "tolerance": 0, "max_iterations": 120_000}


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    for variable, value in QUICK.items():
        monkeypatch.setenv(variable, value)
    yield
    for summary in read_store(str(tmp_path / "runs")).summaries:
        gddist.Run.open(summary["run_dir"]).cancel()


def test_a_detached_run_can_be_watched_and_cancelled(job_file, command):
    folder = json.loads(command("submit", job_file(table(), **ENDLESS), "--detach", "--json").stdout)["run_dir"]
    with subprocess.Popen([BIN / "gddist", "logs", folder, "--follow"], stdout=subprocess.PIPE, text=True) as follower:
        training(folder)
        assert "running (train) at iteration" in command("status", "latest").stdout
        assert " running " in command("list").stdout
        assert "<h1>Running</h1>" in Path(command("report", folder).stdout.strip()).read_text()
        assert len(gddist.Run.open(folder).costs) > 1
        assert "is running" in command("resume", folder, status=2).stderr
        assert "cancelled at iteration" in command("cancel", folder).stdout
        assert follower.communicate(timeout=30)[0] == command("logs", folder).stdout
    assert "iteration 0" in command("logs", folder).stdout
    assert json.loads(command("wait", folder, "--json", status=130).stdout)["state"] == "cancelled"


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_checkpoints_and_cancels(job_file, interruption):
    words = [BIN / "gddist", "submit", job_file(table(), **ENDLESS), "--json"]
    process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert any(line.startswith("iteration") for line in process.stderr)
    process.send_signal(interruption)
    output, messages = process.communicate(timeout=50)
    summary = json.loads(output)
    assert (process.returncode, summary["state"], "gddist resume" in messages) == (130, "cancelled", True)
    assert summary["checkpoint"]["iterations"] == len(gddist.Run.open(summary["run_dir"]).costs) - 1


def test_a_killed_run_is_lost_and_every_lost_run_is_resumed(job_file, command, tmp_path):
    path = job_file(table(), **STEADY)
    runs = [gddist.submit(path, detach=True) for _ in range(2)]
    for run in runs:
        training(run.folder.url)
        os.kill(run.summary["driver"]["pid"], signal.SIGKILL)
    assert [run.wait().summary["state"] for run in runs] == ["lost", "lost"]
    assert runs[1].cancel().summary["state"] == "cancelled"
    assert [one["run_dir"] for one in json.loads(command("resume", "--lost", "--json").stdout)] == [runs[0].folder.url]
    same(gddist.submit(path), runs[0].wait())
    assert "Resuming from iteration" in command("logs", runs[0].folder.url).stdout


def test_a_driver_that_thaws_after_a_takeover_changes_nothing(job_file):
    path = job_file(table(), **STEADY)
    run = gddist.submit(path, detach=True)
    training(run.folder.url)
    os.kill(pid := run.summary["driver"]["pid"], signal.SIGSTOP)
    try:
        gddist.resume(run)
        files = {file: file.read_bytes() for file in Path(run.folder.url).rglob("*") if file.is_file()}
    finally:
        os.kill(pid, signal.SIGCONT)
    eventually(lambda: not Path(f"/proc/{pid}").exists())
    assert files == {file: file.read_bytes() for file in Path(run.folder.url).rglob("*") if file.is_file()}
    same(run, gddist.submit(path))


@pytest.mark.parametrize("step", ["write", "has", "move"])
def test_an_attempt_frozen_at_any_step_cannot_overwrite_the_next(tmp_path, step):
    request, slow = RunRequest("", {}, ""), RunFolder(str(tmp_path))
    first, usual = Attempt.claim(slow, 1, request), getattr(slow, step)

    def overtaken(*args):
        setattr(slow, step, usual)
        Attempt.claim(RunFolder(str(tmp_path)), 2, request).publish({"model.json": b"second"})
        return usual(*args)

    setattr(slow, step, overtaken)
    with pytest.raises(Superseded):
        first.publish({"model.json": b"first"})
    assert slow.read("model.json") == b"second"
    assert slow.names("_state") == ["attempt-000001.json", "attempt-000002.json"]


def test_detached_runs_queue_in_order(job_file, monkeypatch):
    monkeypatch.setenv("GDDIST_MAX_JOBS", "1")
    path = job_file(table(), **ENDLESS)
    runs = [gddist.submit(path, detach=True) for _ in range(3)]
    training(runs[0].folder.url)
    assert [run.summary["state"] for run in runs] == ["running", "queued", "queued"]
    runs[0].cancel()
    training(runs[1].folder.url)
    assert runs[2].summary["state"] == "queued"
    assert runs[2].cancel().summary["state"] == "cancelled"


def test_a_run_id_makes_retries_safe(job_file, command, tmp_path):
    path, run_id = job_file(table(), **STEADY), "scheduled__2027-01-01T00:00:00+00:00"
    words, folder = ("submit", path, "--run-id", run_id, "--json"), tmp_path / "runs" / run_id
    with subprocess.Popen([BIN / "gddist", *words], stderr=subprocess.DEVNULL) as first:
        training(folder)
        first.kill()
    with ThreadPoolExecutor() as pool:
        outputs = {done.stdout for done in pool.map(lambda _: command(*words), range(3))}
    assert outputs == {command(*words).stdout}
    assert (summary_of(folder)["attempt"], summary_of(folder)["state"]) == (2, "succeeded")
    assert "different job" in command(*words, "--set", "model.l2=1", status=2).stderr
    same(gddist.Run.open(folder), gddist.submit(path))
    assert gddist.Run.open("latest", tmp_path / "runs").folder.run_id != run_id


@pytest.mark.parametrize(
    "run_id", ["", "..", "../x", "a/b", "/tmp/x", "a\\b", ".hidden", "latest", "a::b", "a\n", "x" * 201]
)
def test_a_run_id_cannot_leave_the_store(folder, tmp_path, run_id):
    with pytest.raises(gddist.InvalidInput, match="--run-id"):
        gddist.submit(job(folder(table()), "squared", tmp_path / "runs"), run_id=run_id)
    assert not (tmp_path / "runs").exists()


def test_a_run_id_does_not_take_over_another_folder(folder, tmp_path):
    data = folder(table())
    with pytest.raises(gddist.InvalidInput, match="holds other files"):
        gddist.submit(job(data, "squared", tmp_path), run_id=data.name)
    assert [file.name for file in data.iterdir()] == ["part-000.parquet"]


def test_bad_columns_are_refused_before_detaching_and_bad_values_fail_the_run(job_file, command, tmp_path):
    assert "no column 'z'" in command("submit", job_file(table(), target="z"), "--detach", status=2).stderr
    assert not (tmp_path / "runs").exists()
    command("submit", job_file(table().assign(x1=float("inf"))), "--detach")
    assert "'x1' is inf" in command("wait", "latest", status=2).stdout


def failing_disk(monkeypatch, fails):
    usual, lock = os.fsync, threading.Lock()

    def fsync(file):
        with lock:
            if fails(os.fstat(file).st_size):
                os.ftruncate(file, os.fstat(file).st_size // 2)
                raise OSError(28, "No space left on device")
        usual(file)

    monkeypatch.setattr(os, "fsync", fsync)


def test_passing_storage_errors_do_not_end_a_run(job_file, monkeypatch):
    path = job_file(table(), **STEADY)
    whole, writes = gddist.submit(path), iter(range(10**6))
    failing_disk(monkeypatch, lambda _: next(writes) in (1, 5, 12, 13, 17, 25, 33))
    same(gddist.submit(path), whole)
    assert next(writes) > 17


def test_a_full_disk_fails_the_run_whole_and_it_resumes(job_file, monkeypatch, tmp_path):
    path = job_file(table())
    with monkeypatch.context() as patch:
        failing_disk(patch, lambda size: size > 10**6)  # the report
        with pytest.raises(StorageError, match="No space"):
            gddist.submit(path, run_id="full")
    run = gddist.Run.open("full", tmp_path / "runs")
    assert (run.summary["state"], run.folder.has("model.json"), run.folder.has("report.html")) == (
        "failed",
        False,
        False,
    )
    same(gddist.submit(path, run_id="full"), gddist.submit(path))


@pytest.mark.parametrize("words", [["--help"], ["list"], ["status", "latest"], ["wait", "latest"], ["logs", "latest"]])
def test_managing_runs_imports_nothing_heavy(fit, tmp_path, words):
    fit(table())
    (tmp_path / "runs" / "notes.txt").write_text("not a run")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", BIN / "gddist", *words],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in modules
    assert not modules & {"dask", "distributed", "numba", "numpy", "pandas", "pyarrow"}


def test_latest_passes_over_a_rejected_run_until_it_converges(job_file, command, tmp_path):
    path = job_file(table("logistic"), "logistic", name="n")
    short = ["stop.max_iterations=1"]

    def latest():
        return gddist.Run.open("latest:n", tmp_path / "runs").folder.run_id

    gddist.submit(path, run_id="good", require_converged=True)
    command("submit", path, "--run-id", "a", "--set", *short, "--require-converged", status=1)
    assert latest() == "good"
    for run_id, words in {
        "b": ["wait", "b"],
        "c": ["resume", "c"],
        "d": ["submit", path, "--run-id=d", "--set", *short],
    }.items():
        gddist.submit(path, short, run_id=run_id)
        assert latest() == run_id
        command(*words, "--require-converged", status=1)
        assert latest() == "good"
    gddist.submit(path, short, run_id="e", detach=True, require_converged=True).wait()
    assert latest() == "good"
    gddist.resume(tmp_path / "runs/a", ["stop.max_iterations=99"])
    assert latest() == "a"


def test_a_finished_run_id_says_that_its_inputs_have_changed(job_file, folder, command):
    path = job_file(data := folder(table()))
    first = gddist.submit(path, run_id="once").summary
    assert "changed" not in command("submit", path, "--run-id", "once").stderr
    table(seed=1).to_parquet(data / "more.parquet")
    assert f"have changed (new: {data}/more.parquet)" in command("submit", path, "--run-id", "once").stderr
    for file in data.iterdir():
        file.unlink()
    with pytest.warns(UserWarning, match="may have changed.*no files"):
        assert gddist.submit(path, run_id="once").summary == first


def test_a_storage_failure_is_retried_but_not_for_ever(job_file, command, monkeypatch, tmp_path):
    def unavailable(*_):
        raise StorageError("Can't read the rows: Service Unavailable.")

    path = job_file(table())
    with monkeypatch.context() as patch:
        patch.setattr(loading, "load", unavailable)
        for run_id in ["once", *["often"] * 10]:
            with pytest.raises(StorageError):
                gddist.submit(path, run_id=run_id)
    assert "Service Unavailable" in command("wait", "once", status=1).stdout
    assert [run["run_id"] for run in json.loads(command("resume", "--lost", "--json").stdout)] == ["once"]
    same(gddist.Run.open("once", tmp_path / "runs").wait(), gddist.submit(path, run_id="often"))


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP, errno.ENOSYS])
def test_a_store_needs_no_hard_links(fit, monkeypatch, tmp_path, code):
    def link(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "link", link)
    assert fit(table()).summary["verdict"] == "converged"
    folder, together = RunFolder(str(tmp_path / "claims")), threading.Barrier(8)

    def claim(name, number):
        together.wait()
        return folder.create(name, bytes([number]) * 9999), folder.read(name)

    folder.write("0.left-by-a-killed-process.tmp", b"")
    with ThreadPoolExecutor(8) as pool:
        for name in map(str, range(10)):
            won, seen = zip(*pool.map(claim, [name] * 8, range(8)), strict=True)
            assert (sum(won), set(seen)) == (1, {bytes([won.index(True)]) * 9999})
    assert folder.names("") == list("0123456789")
