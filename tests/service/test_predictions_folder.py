"""The folder that predict writes: other people's files, links, kills and rivals."""

import os
import subprocess
import sys
import time

import pandas as pd
import pyarrow as pa
import pytest

from gddist.core.errors import InvalidInput, StorageError
from gddist.service.predictions_folder import check_output, staged, write_part

KILLED = """
import itertools, os, sys
from test_predictions_folder import write

steps = itertools.count()

def dying(usual):
    return lambda *args: os._exit(9) if next(steps) == int(sys.argv[2]) else usual(*args)

os.replace, os.remove = dying(os.replace), dying(os.remove)
write(sys.argv[1], [7, 8])
"""


def fill(draft, values):
    for number, value in enumerate(values):
        write_part(draft, number, (part := pa.table({"prediction": [value]})).schema, iter([part]))


def write(out, values, overwrite=True):
    check_output(str(out), overwrite)
    with staged(str(out), overwrite) as draft:
        fill(draft, values)


def read(out):
    return list(pd.read_parquet(out).prediction)


def test_only_predictions_are_removed(tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "_gddist_predictions").touch()  # as the first release left it
    (out / "part-0000005.parquet").write_text("old")
    mine = [
        out / name for name in (".git/HEAD", "_notes.txt", "part-2-analysis.ipynb", "_archive/x.parquet", "a/b.png")
    ]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    write(out, [1, 2, 3])
    write(out, [4])
    assert [file.read_text() for file in mine] == ["mine"] * 5
    assert [read(file) for file in out.glob("*.parquet")] == [[4]]


@pytest.mark.parametrize("name", ["part-0000000.parquet", "extra.PQ", "month=1/rows.parquet"])
def test_other_parquet_is_neither_removed_nor_mixed_in(tmp_path, name):
    write(out := tmp_path / "out", [1])
    before = set(out.iterdir())
    draft = staged(str(out), True)
    fill(draft.__enter__(), [2])
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text("mine")
    for late_or_early in (lambda: draft.__exit__(None, None, None), lambda: check_output(str(out), True)):
        with pytest.raises(InvalidInput, match=f"other Parquet .{name.partition('/')[0]}"):
            late_or_early()
    assert set(out.iterdir()) == before | {out / name.partition("/")[0]}


@pytest.mark.parametrize("mount_point", [False, True])
def test_the_folder_holds_nothing_to_trip_a_reader(tmp_path, monkeypatch, mount_point):
    """Polars refuses a folder with any file, hidden or not, that is neither Parquet nor empty."""
    write(out := tmp_path / "out", [1])
    monkeypatch.setattr(os.path, "ismount", lambda _: mount_point)
    with staged(str(out), True) as draft:
        fill(draft, [2])
        assert (read(out), draft.startswith(f"{out}/")) == ([1], mount_point)
    assert (read(out), [file.suffix for file in out.iterdir() if file.stat().st_size]) == ([2], [".parquet"])


def test_a_link_is_written_through(tmp_path):
    (link := tmp_path / "link").symlink_to(target := tmp_path / "disk/scores")
    for values in ([1, 2], [3]):
        write(link, values)
        assert (link.is_symlink(), read(target)) == (True, values)


@pytest.mark.parametrize(("earlier", "step"), [(None, 5), (None, 6), *(([1, 2, 3], step) for step in (4, 8, 12, 13))])
def test_a_killed_writer_leaves_a_whole_set_or_an_error_and_the_next_tidies_up(tmp_path, earlier, step):
    out = tmp_path / "out"
    if earlier:
        write(out, earlier)
    assert (
        subprocess.call(
            [sys.executable, "-c", KILLED, out, str(step)],
            cwd=os.path.dirname(__file__),
            env=os.environ | {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))},
        )
        == 9
    )
    assert list(tmp_path.rglob(".*"))
    if earlier and step > 6:
        with pytest.raises(pa.ArrowInvalid, match="incomplete"):
            read(out)
    else:
        assert (read(out) if out.exists() else None) == earlier
    write(out, [9])
    assert (read(out), list(tmp_path.rglob(".*"))) == ([9], [])


def test_a_live_draft_outlasts_the_timeout_and_another_writer(tmp_path, monkeypatch):
    monkeypatch.setenv("GDDIST_TIMEOUT", "1")
    with staged(str(out := tmp_path / "out"), True) as draft:
        fill(draft, [1, 2])
        time.sleep(1.5)
        write(out, [3])
        assert read(out) == [3]
    assert read(out) == [1, 2]


def test_two_writers_never_swap_at_once(tmp_path, monkeypatch):
    write(out := tmp_path / "out", [1])
    usual = os.replace

    def interrupted(source, target):
        if "part-0000001" in target:
            monkeypatch.setattr(os, "replace", usual)
            with pytest.raises(StorageError, match="Another predict"):
                write(out, [5, 6, 7])
        usual(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    write(out, [2, 3])
    assert (read(out), os.replace) == ([2, 3], usual)
