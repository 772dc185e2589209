"""Damaged files in a run folder."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from samples import table, with_categories
from typer.testing import CliRunner

import gddist
from gddist.cli.app import app
from gddist.runs.cost_log import parquet_bytes

RESUME = ["resume", "run", "--set", "stop.max_iterations=99"]
READERS = {
    "summary.json": [*([word, "run"] for word in ("status", "wait", "cancel", "report")), RESUME, ["status", "latest"]],
    "model.json": [["evaluate", "run", "."], ["predict", "run", ".", "--output", "out"]],
    "costs.parquet": [["report", "run"], ["report", "run", "run"]],
    "job.yaml": [["report", "run"], ["report", "run", "run"]],
    "log.txt": [["logs", "run"]],
    "_state/checkpoint.npz": [RESUME],
    "_state/costs-*": [RESUME],
    "_state/attempt-*": [RESUME, ["cancel", "run"]],
    "_state/inputs.json": [RESUME],
}


@pytest.fixture
def run_folder(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = fit(
        with_categories(table("logistic"), zone=3), "logistic", name="n", max_iterations=2, l2=[0, 1], validation=0.2
    )
    return Path(run.folder.url).rename(tmp_path / "runs/run")


@pytest.mark.parametrize("name", READERS)
def test_every_command_names_the_damaged_file(run_folder, name):
    (file,) = run_folder.glob(name)
    whole, summary = file.read_bytes(), (run_folder / "summary.json").read_bytes()
    other_table = parquet_bytes(pa.table({"a": [1]}))
    for content in (b"", whole[: len(whole) // 2].rstrip(), bytes(range(256)), b"[]", b'{"format": 1}', other_table):
        file.write_bytes(content)
        for words in READERS[name]:
            error = CliRunner().invoke(app, words).exception
            assert isinstance(error, gddist.InvalidInput), (words, content[:20], error)
            assert [line.startswith(f"{file} is damaged") for line in error.lines] == [True]
    file.write_bytes(whole)
    assert (run_folder / "summary.json").read_bytes() == summary


@pytest.mark.parametrize("name", ["summary.json", "model.json", "_state/attempt-000001.json"])
def test_a_missing_key_is_named_or_not_needed(run_folder, name):
    def without_a_key(saved, depth):
        for key, value in saved.items():
            yield {other: saved[other] for other in saved if other != key}
            if depth and isinstance(value, dict):
                yield from (saved | {key: less} for less in without_a_key(value, depth - 1))

    file = run_folder / name
    commands = {"summary.json": ["status", "report"], "model.json": []}.get(name, ["resume"])
    for saved in without_a_key(json.loads(file.read_text()), 1):
        file.write_text(json.dumps(saved))
        try:
            for command in commands:
                CliRunner().invoke(app, [command, "run"], catch_exceptions=False)
            message = "" if len(gddist.Run.open("run").model.coefficients) == 8 else "a wrong model"
        except gddist.InvalidInput as error:
            message = str(error)
        assert not message or message.startswith(f"{file} is damaged")


def test_a_damaged_log_does_not_stop_a_resume(run_folder, command):
    (run_folder / "log.txt").write_bytes(b"\xff\xfe")
    assert "log.txt is damaged" in command(*RESUME).stderr
    assert "succeeded" in command("logs", "run").stdout


@pytest.mark.parametrize("content", [b"", None], ids=["empty", "removed"])
def test_one_damaged_run_hides_no_other_and_is_never_skipped(fit, command, tmp_path, content):
    store, frame = tmp_path / "runs", table()
    other, _, damaged = (fit(frame, name=name).folder for name in ("other", "n", "n"))
    (store / "notes").mkdir()
    (store / "notes/summary.json").write_text('{"attempt": "not a run"}')
    damaged.remove("summary.json") if content is None else damaged.write("summary.json", content)
    listed = command("list", "--json")
    assert [run["name"] for run in json.loads(listed.stdout)] == ["other", "n"]
    assert [f"{damaged.url}/summary.json" in line for line in listed.stderr.splitlines()] == [True]
    lost = command("resume", "--lost", status=1)
    assert (damaged.url in lost.stderr, lost.stdout) == (True, "No run was resumed.\n")
    for name in ("latest", "latest:n"):
        with pytest.raises(gddist.InvalidInput, match=damaged.run_id):
            gddist.Run.open(name, store)
    assert gddist.Run.open("latest:other", store).folder.url == other.url
    newer = fit(frame, name="n")
    assert gddist.Run.open("latest:n", store).folder.url == newer.folder.url
    shutil.rmtree(f"{damaged.url}/_state")
    damaged.write("summary.json", b"")
    with pytest.raises(gddist.InvalidInput, match=damaged.run_id):
        gddist.Run.open("latest:n", store)
