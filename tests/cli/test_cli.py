"""The installed command, the run folder and the examples."""

import contextlib
import json
import os
import pickle
import pty
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from samples import table, with_categories
from services import BIN

import gddist

ROOT = Path(__file__).parents[2]


def test_submit_writes_a_run_folder_whose_job_repeats_it(job_file, command):
    frame = with_categories(table("logistic"), zone=3).assign(y=lambda f: f.y.map({0: "no", 1: "yes"}))
    done = command(
        "submit",
        job_file(frame.rename(columns={"x0": "x[0]*"}), "logistic", validation=0.2),
        "--set",
        "model.l2=1e-3",
        "--json",
    )
    summary = json.loads(done.stdout)
    folder = Path(summary["run_dir"])
    files = {"job.yaml", "costs.parquet", "model.json", "coefficients.csv", "summary.json", "report.html"}
    assert {path.name for path in folder.iterdir()} == files | {"log.txt", "_state"}
    assert summary == json.loads((folder / "summary.json").read_text())
    assert (summary["state"], summary["l2"]) == ("succeeded", 1e-3)
    assert "iteration 0" in done.stderr
    assert "\x1b" not in done.stderr
    again = gddist.submit(folder / "job.yaml")
    assert again.folder.url != str(folder)
    assert again.model.coefficients == gddist.Run.open(folder).model.coefficients
    assert again.folder.read("job.yaml") == (folder / "job.yaml").read_bytes()


def test_exit_statuses(job_file, command):
    path = job_file(table(), method="gd", learning_rate=0.01, max_iterations=2)
    assert "slow" in command("submit", path).stdout
    command("submit", path, "--require-converged", status=1)
    assert (
        "diverged"
        in command(
            "submit", path, "--set", "optimizer.learning_rate=50", "--set", "stop.max_iterations=99", status=1
        ).stdout
    )
    assert "has no model: diverged" in command("evaluate", "latest", ".", status=2).stderr
    assert "absent.yaml" in command("submit", "absent.yaml", status=2).stderr
    assert "output" in command("submit", path, "--store", path / "runs", status=2).stderr


def test_a_bad_job_is_refused_before_dask_is_imported(job_file):
    script = "import gddist, sys\ntry: gddist.submit(sys.argv[1], ['model.l2=-1'])\n"
    script += "except gddist.InvalidInput: print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, job_file(table())], text=True).split()
    assert "gddist" in modules
    assert not {"dask", "distributed", "numba", "pandas"} & set(modules)


def test_names_from_the_data_cannot_steer_the_terminal(job_file, command):
    done = command("submit", job_file(table().assign(**{"\x1b[2J\nerror: forged": 1.0})))
    assert "notice: \\x1b[2J\\nerror: forged: constant" in done.stderr


def test_a_line_break_in_a_name_starts_no_line_of_an_error(job_file, command):
    forged = "a\nerror: forged"
    path = job_file(table().assign(**{forged: 1.0}), target="zzzzzz")
    lines = command("submit", path, status=2).stderr.splitlines()
    assert [line.partition(":")[0] for line in lines] == ["cluster", "error"]
    assert len(command("submit", f"{forged}.yaml", status=2).stderr.splitlines()) == 1
    two_faults = command("submit", path, "--set", "model.l2=-1", "--set", "model.a\nb=1", status=2)
    assert len(two_faults.stderr.splitlines()) == 2
    error = pickle.loads(pickle.dumps(gddist.InvalidInput(forged, "second")))
    assert str(error) == "a\\nerror: forged\nsecond"


def test_nanosecond_times_work_without_pandas(job_file, command):
    frame = table().assign(at=lambda f: pd.to_datetime(1_700_000_000 * 10**9 + f.index * (10**11 + 1)))
    path = job_file(frame, filter=["at", ">", "2023-11-15"], features=["x*", "at"], bins={"at": 3})
    assert json.loads(command("submit", path, "--json").stdout)["rows"] == (frame["at"] > "2023-11-15").sum()


def test_a_terminal_gets_a_live_curve(job_file):
    path = job_file(table(), method="gd", learning_rate=1e-4, max_iterations=10**9, tolerance=0, max_time="1s")
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [BIN / "gddist", "submit", path], stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        screen = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert "█" in screen.decode()
    assert screen.decode().rstrip().endswith("report.html")


def test_finding_runs(fit, tmp_path):
    store = str(tmp_path / "runs")
    first, second = fit(table(), name="../a b"), fit(table(), name="other")
    failed = fit(table(), name="other", method="gd", learning_rate=9)
    assert Path(first.folder.url).parent == tmp_path / "runs"
    wanted = {"latest": failed, "latest:other": second, "latest:../a b": first, first.folder.run_id[:-3]: first}
    assert {name: gddist.Run.open(name, store).folder.url for name in wanted} == {
        n: run.folder.url for n, run in wanted.items()
    }
    for name, expected in (("2", "More than one"), ("latest:none", "no run")):
        with pytest.raises(gddist.InvalidInput, match=expected):
            gddist.Run.open(name, store)


def test_a_newer_format_is_refused_clearly(fit):
    run = fit(table())
    run.folder.write("model.json", b'{"format": 99}')
    with pytest.raises(gddist.InvalidInput, match="newer"):
        run.model.predict(table())
    run.folder.write("summary.json", json.dumps(run.summary | {"format": 99}).encode())
    with pytest.raises(gddist.InvalidInput, match="newer"):
        gddist.Run.open("latest", Path(run.folder.url).parent)


def test_a_failed_write_leaves_the_old_file_whole(fit, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    run = fit(table())
    before = sorted(os.listdir(run.folder.url)), run.summary
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(gddist.GddistError, match="No space"):
        run.folder.write("summary.json", b"{")
    assert (sorted(os.listdir(run.folder.url)), run.summary) == before


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    root = tmp_path_factory.mktemp("examples")
    for name in ("jobs", "data"):
        shutil.copytree(ROOT / name, root / name)
    runpy.run_path(str(root / "data/export_public.py"), run_name="__main__")
    return root


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("jobs/*.yaml")))
def test_every_example_job_gets_its_verdict(examples, name):
    verdict = name.removeprefix("verdict_").removesuffix(".yaml") if name.startswith("verdict_") else "converged"
    assert gddist.submit(examples / "jobs" / name, store=str(examples / "runs")).summary["verdict"] == verdict
