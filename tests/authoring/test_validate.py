"""gddist validate: its plan, against what a run then does."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from distributed import LocalCluster
from samples import job, pieces, spark_vectors, table, with_categories

from gddist import InvalidInput
from gddist.authoring.plan import describe_plan
from gddist.authoring.plan_text import plan_lines
from gddist.engine import block_cache, loading
from gddist.execution.connect import connect
from gddist.job.load import load_job
from gddist.job.sources import open_sources


@pytest.fixture
def checked(folder, tmp_path):
    return lambda data, loss="squared", **settings: load_job(job(folder(data), loss, tmp_path / "runs", **settings))


def test_the_command_gives_every_column_its_roles_and_writes_nothing(job_file, command, tmp_path):
    frame = with_categories(table("poisson"), zone=3, user=50, home=9)
    frame = frame.assign(w=1.0, years=2.0, day=np.datetime64("2026-01-01"), name=[f"n{n}" for n in frame.index])
    settings = {"weight": "w", "exposure": "years", "hash": {"user": 8}, "bins": {"x1": 4, "x2": [1, 2]}}
    settings |= {"interactions": ["zone", "x0"], "filter": ["x4", ">", 0]}
    path = job_file(pieces(frame, 3), "poisson", validation={"fraction": 0.2, "group": "home"}, **settings)
    done = command("validate", path, "--set", "data.exclude=[x3, x4]", "--json")
    plan = json.loads(done.stdout)
    assert {column["name"]: column["roles"] for column in plan["columns"]} == {
        "x0": ["number", "interaction with zone"],
        "x1": ["4 quantile bins"],
        "x2": ["3 bins"],
        "x3": [],
        "x4": ["filter"],
        "y": ["target"],
        "zone": ["category", "interaction with x0"],
        "user": ["category, hashed to 8"],
        "home": ["validation split"],
        "w": ["weight"],
        "years": ["exposure"],
        "day": [],
        "name": [],
    }
    assert (plan["rows"], plan["files"], plan["shards"]) == (600, 3, 3)
    assert "notice: day: passed over" in done.stderr
    assert "validation  20% of the groups of home" in plan_lines(plan)
    assert not (tmp_path / "runs").exists()


def cached_bytes(workspace):
    return sum(block_cache.over_blocks(workspace, lambda blocks: sum(block.nbytes for block, _ in blocks)))


@pytest.mark.parametrize("kind", ["doubles", "singles", "integers", "categories", "lists", "sparse"])
def test_the_memory_is_what_a_load_takes(checked, kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 40))
    matrices = {"doubles": x, "singles": x.astype("f4"), "integers": x.astype(int), "categories": (x > 0).astype(str)}
    if kind in matrices:
        features = {f"x{n}": column for n, column in enumerate(matrices[kind].T)}
    else:
        vectors = x.tolist() if kind == "lists" else spark_vectors(x * (np.arange(40) < 8), [True] * len(x))
        features = {"x": vectors}
    loaded = checked(pa.table(features | {"y": x[:, 0], "w": rng.random(len(x))}), weight="w")
    with connect(loaded.cluster) as executor:
        loading.load(executor, loaded, loading.plan(executor, loaded, open_sources(executor, loaded)))
        taken = sum(executor.each(cached_bytes))
    assert describe_plan(loaded)["memory"]["rows"] == pytest.approx(taken, rel=0.1)


def test_the_text_is_short_for_a_wide_table(checked, folder):
    frame = table(rows=50, columns=100)
    plan = describe_plan(checked(frame, validation=folder(frame[:20]), memory="600MB", threads=1))
    text = "\n".join(plan_lines(plan))
    for expected in ("x0 to x99 (100)  float64  number", "another 20 in 1 file", "of 600.0 MB\n", "with 1 thread"):
        assert expected in text
    plan["memory"]["rows"] = 10**9
    assert "read again at each pass" in "\n".join(plan_lines(plan))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"features": ["x11"]}, "Did you mean 'x1'"),
        ({"weight": "zone"}, "needs a number"),
        ({"filter": ["x0", ">", "soon"]}, "can't be compared"),
        ({"init": "latest"}, "no run"),
    ],
)
def test_it_refuses_what_submit_would(checked, refusal, folder, settings, expected):
    data = folder(with_categories(table(), zone=3))
    with pytest.raises(InvalidInput, match=expected) as caught:
        describe_plan(checked(data, **settings))
    assert str(caught.value) == refusal(data, **settings)


@pytest.mark.parametrize("arguments", [["--help"], ["init", "--help"], ["schema"], ["validate", "absent.yaml"]])
def test_nothing_heavy_is_imported_until_data_is_read(arguments):
    script = "import sys\nfrom gddist.cli.app import main\ntry: main()\nfinally: print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True).stdout
    modules = set(printed.splitlines()[-1].split())
    assert "gddist.cli.authoring" in modules
    assert not {"dask", "distributed", "numba", "pandas"} & modules


def test_init_and_validate_read_through_the_jobs_scheduler(command, tmp_path):
    """Only the scheduler's workers can see this data."""
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp://", host="127.0.0.1",
        dashboard_address="127.0.0.1:0", worker_dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False},
    ) as cluster:  # fmt: skip
        table().to_parquet(url := f"memory://{tmp_path.name}/rows.parquet")
        command("init", url, "--target", "y", "--set", f"cluster.address={cluster.scheduler_address}")
        plan = json.loads(command("validate", "job.yaml", "--json").stdout)
    assert (plan["rows"], plan["workers"], len(plan["features"])) == (600, 2, 5)
