"""Folders, partitions, filters, validation rows, and the answer's independence from how rows are stored."""

import datetime
import errno
import itertools
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import notices, pieces, table, with_categories, write

from gddist.execution.connect import connect
from gddist.options.sections import Cluster
from gddist.sources.parquet.discovery import open_parquet
from gddist.sources.scan import shards_by_worker

NUMBERS = [pa.int16(), pa.int64(), pa.uint32(), pa.float32(), pa.float64(), pa.decimal128(25, 3)]
TEXTS = [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int16(), pa.string())]


def stored_differently(data, rng, folder):
    cuts = np.sort(np.r_[0, rng.integers(0, len(data), rng.integers(0, 7)), len(data)])
    folder.mkdir()
    for number, (start, stop) in enumerate(itertools.pairwise(cuts)):
        part, columns = data.slice(start, stop - start), {}
        for name in rng.permutation(data.column_names):
            column = part[name]
            choices = NUMBERS if pa.types.is_integer(column.type) else TEXTS if column.type in TEXTS else [column.type]
            columns[name] = column.cast(choices[rng.integers(len(choices))])
        options = {
            "row_group_size": int(rng.integers(20, 900)),
            "compression": rng.choice(["zstd", "snappy", "none"]).item(),
        }
        pq.write_table(pa.table(columns), folder / f"{number}.parquet", use_dictionary=bool(rng.integers(2)), **options)
    return folder


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore::gddist.DataWarning")
def test_sharding_column_order_and_physical_types_do_not_change_the_answer(fit, tmp_path, seed):
    rng, loss = np.random.default_rng(seed), ["squared", "logistic", "poisson", "multinomial"][seed % 4]
    frame = with_categories(table(loss, rows=900, columns=3, seed=seed), seed, zone=5, user=40)
    frame = frame.assign(**{name: rng.integers(1, 9, 900) for name in ("count", "code", "w", "age")})
    frame["count"], frame["zone"] = (
        frame["count"].astype("Int64").mask(rng.random(900) < 0.1),
        frame.zone.mask(frame.index < 99),
    )
    settings = {"categorical": "code", "weight": "w", "hash": {"user": 16}, "bins": {"age": 3, "x0": 4}, "l2": 0.01}
    settings |= {"interactions": [["zone", "count"], ["age", "zone"]], "validation": 0.2, "tolerance": 1e-14}
    plain = fit(frame, loss, **settings)
    data = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    other = fit(stored_differently(data, rng, tmp_path / "other"), loss, threads=int(rng.integers(1, 4)), **settings)
    assert set(other.model.coefficients) == set(plain.model.coefficients)
    assert other.summary["cost"] == pytest.approx(plain.summary["cost"], rel=1e-10)
    assert other.summary["validation_cost"] == pytest.approx(plain.summary["validation_cost"], rel=1e-6)
    np.testing.assert_allclose(
        other.model.predict_table(data).columns[-1], plain.model.predict_table(data).columns[-1], atol=1e-5
    )


def test_a_run_repeats_to_the_last_bit(fit, folder):
    data = folder(pieces(table("logistic", rows=150_000), 5))
    assert fit(data, "logistic").model.coefficients == fit(data, "logistic").model.coefficients


@pytest.mark.parametrize("method", [{}, {"method": "gd", "learning_rate": 0.5, "max_iterations": 3}])
def test_rows_beyond_the_memory_budget_are_streamed_with_the_same_answer(fit, folder, method):
    frame = with_categories(table("logistic", rows=3000), zone=7)
    frame.loc[::5, "x1"] = np.nan
    data = folder(pieces(frame, 4))
    kept = fit(data, "logistic", validation=0.2, **method)
    streamed = fit(data, "logistic", validation=0.2, memory="500MB", **method)
    assert (kept.summary["streamed_rows"], streamed.summary["streamed_rows"]) == (0, 3000)
    columns = ["cost", "validation_cost"]
    np.testing.assert_allclose(streamed.costs[columns], kept.costs[columns], rtol=1e-11)


@pytest.mark.parametrize("sizes", [[400_000], [400] * 1000, [300_000, *[1000] * 100]], ids=["one", "many", "skewed"])
def test_shards_are_balanced_and_cover_each_row_once(tmp_path, sizes):
    with pq.ParquetWriter(tmp_path / "t.parquet", pa.schema({"x": pa.int8()})) as writer:
        for size in sizes:
            writer.write_table(pa.table({"x": np.zeros(size, "int8")}))
    with connect(Cluster()) as executor:
        source = open_parquet(executor, [str(tmp_path)], "data.path")
    executor.threads = [1] * 4
    by_worker = shards_by_worker(executor, source.shards(100, sum(executor.threads)))
    assert [sum(shard.rows for shard in own) for own in by_worker] == pytest.approx([100_000] * 4, rel=0.15)
    rows = [np.arange(p.start, p.stop) + p.row_id for own in by_worker for shard in own for p in shard.pieces]
    assert np.array_equal(np.concatenate(rows), np.arange(400_000))


def test_one_row_group_read_by_several_threads(fit):
    frame = table(rows=300_000)
    assert fit(frame, threads=4).model.coefficients == pytest.approx(fit(frame, threads=1).model.coefficients, rel=1e-9)


def test_a_file_a_folder_a_glob_and_a_list_find_the_same_rows(fit, tmp_path):
    frame, data = table(), tmp_path / "export [1]"
    write(data, frame[:0], frame[:200])
    write(data / "deeper", frame[200:400])
    (data / "linked").symlink_to(write(tmp_path / "elsewhere", frame[400:]))
    for clutter in ("_SUCCESS", ".part-000.parquet.crc", "README.md", "_temporary/0/part.parquet"):
        (data / clutter).parent.mkdir(parents=True, exist_ok=True)
        (data / clutter).write_text("not data")
    (data / "empty.parquet").touch()
    (data / "part-001.parquet").rename(data / "000001_0")
    expected = fit(frame).model.coefficients
    for path in (data, data / "*", [data / "000001_0", data / "deeper", data / "d*/*.parquet", data / "linked"]):
        run = fit(frame, path=path)
        assert run.summary["rows"] == len(frame)
        assert run.model.coefficients == pytest.approx(expected)


def test_a_url_is_read_and_written_through_fsspec(tmp_path):
    import gddist

    table().to_parquet(f"memory://{tmp_path.name}/data/k=1/t.parquet")
    job = {"data": {"path": f"memory://{tmp_path.name}/data", "target": "y"}, "model": {"loss": "squared"}}
    run = gddist.submit(job | {"output": f"memory://{tmp_path.name}/runs"})
    assert gddist.Run.open("latest", f"memory://{tmp_path.name}/runs").model.coefficients == run.model.coefficients
    assert run.summary["rows"] == 600


def test_the_run_store_and_validation_files_are_never_training_data(tmp_path, fit):
    frame = table()
    write(tmp_path, frame[:500])
    write(tmp_path / "held", frame[500:])
    for _ in range(2):
        summary = fit(tmp_path, validation=tmp_path / "held").summary
        assert (summary["rows"], summary["validation_rows"]) == (500, 100)


@pytest.mark.filterwarnings("ignore::gddist.DataWarning")
def test_hive_partitions_are_columns_and_a_filter_skips_files_unopened(fit, tmp_path):
    frame = table().assign(
        year=lambda f: 2019 + f.index % 3, city=lambda f: np.where(f.index % 2, "São Paulo/SP", None)
    )
    frame.to_parquet(tmp_path / "hive", partition_cols=["year", "city"])
    next((tmp_path / "hive/year=2019").rglob("*.parquet")).write_text("broken")
    run = fit(tmp_path / "hive", filter=["year", ">=", "2020"])
    assert run.model.coefficients == pytest.approx(fit(frame[frame.year >= 2020]).model.coefficients)
    assert run.model.predict(frame[:3]).shape == (3,)
    assert "year" not in fit(tmp_path / "hive/year=2020").model.coefficients


def test_a_filter_skips_row_groups(folder):
    data = folder(pd.DataFrame({"t": np.arange(1000)}), row_group_size=100)
    with connect(Cluster()) as executor:
        source = open_parquet(executor, [str(data)], "data.path", [("t", ">=", 750), ("t", "in", (5, 760, 850))])
    assert source.footers[0].groups == (7, 8)


FILTERS = [
    (["n", ">", 2.5], lambda f: f.n > 2.5),
    (["n", "<", 1000], lambda f: f.n < 1000),
    (["n", "in", [1, "3"]], lambda f: f.n.isin([1, 3])),
    (["n", "NOT IN", 4], lambda f: f.n != 4),
    (["tenth", "==", 0.3], lambda f: f.n == 3),
    (["text", "!=", 2], lambda f: f.n != 2),
    (["flag", "=", True], lambda f: f.flag),
    (["flag", "=", 0], lambda f: ~f.flag),
    (["gappy", "!=", None], lambda f: f.gappy.notna()),
    (["gappy", ">", -1], lambda f: f.gappy.notna()),
    (["day", ">=", datetime.date(2024, 1, 4)], lambda f: f.n >= 3),
    (["time", ">=", "2024-01-04"], lambda f: f.n >= 3),
    (["zoned", "<", "2024-01-04 00:00"], lambda f: f.n < 3),
    (["money", ">", 2.005], lambda f: f.n > 2),
    ([["n", ">", 1], ["n", "<=", 5]], lambda f: f.n.between(2, 5)),
]


@pytest.mark.parametrize(("conditions", "expected"), FILTERS, ids=[str(case[0]) for case in FILTERS])
def test_filter_values_are_cast_to_the_column(fit, folder, conditions, expected):
    frame = table(columns=1).assign(n=lambda f: (f.index // 75).astype("int8"))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.n.astype(int), "D")
    frame = frame.assign(
        tenth=(frame.n / 10).astype("float32"), text=frame.n.astype(str).astype("category"), flag=frame.n > 4
    )
    frame = frame.assign(
        gappy=frame.n.mask(frame.n == 2), day=times.dt.date, time=times, zoned=times.dt.tz_localize("Asia/Tokyo")
    )
    data = pa.Table.from_pandas(frame).append_column("money", pa.array(frame.n).cast(pa.decimal128(10, 2)))
    run = fit(folder(data, row_group_size=50), filter=conditions, features="x0")
    assert run.summary["rows"] == expected(frame).sum()
    assert sum(notices(run, "filtered").values()) == (~expected(frame)).sum()


def test_a_validation_fraction_follows_the_seed(fit):
    frame = table(rows=5000)
    first, again, other = (fit(frame, validation=0.3, seed=seed).summary for seed in (1, 1, 2))
    assert first["validation_rows"] == pytest.approx(1500, abs=100)
    assert first["rows"] + first["validation_rows"] == 5000
    assert first["cost"] == again["cost"] != other["cost"]


def test_a_group_is_held_out_whole(fit):
    frame = table().assign(household=lambda f: f.index % 50, same=lambda f: (f.index % 50).astype(str))
    run = fit(pieces(frame, 3), validation={"fraction": 0.3, "group": "household"}, l2=0.1)
    assert "household" not in run.model.coefficients
    assert notices(run, "unseen") == {"same": run.summary["validation_rows"]}


def test_the_validation_cost_has_no_penalty(fit, folder):
    frame = table()
    run = fit(frame[:400], validation=folder(frame[400:]), l2=1)
    expected = np.mean((run.model.predict(frame[400:]) - frame.y[400:]) ** 2) / 2
    assert (run.costs.validation_cost.iloc[-1], run.summary["validation_metrics"]["loss"]) == pytest.approx(
        [expected] * 2
    )


def test_bad_files_are_refused_by_name(refusal, folder, tmp_path):
    frame = table()
    assert "part-001.parquet has no column 'x1'" in refusal([frame, frame.drop(columns="x1")])
    assert "part-001.parquet" in refusal([frame, frame.assign(x1="text")])
    assert "no rows" in refusal(frame[:0])
    assert "no rows" in refusal(frame, filter=["x1", ">", 1e9])
    assert "'x1' is double" in refusal(frame, filter=["x1", ">", "soon"])
    assert "selects no rows" in refusal(frame, validation={"where": ["x1", ">", 1e9]})
    assert "no files at" in refusal(tmp_path / "nowhere")
    assert "more than one column named 'x'" in refusal(pa.table([[1.0], [2.0], [3.0]], ["x", "x", "y"]))

    whole = (data := folder(frame, write_page_checksum=True)).joinpath("part-000.parquet").read_bytes()
    for damaged in (whole[:-100], whole[:2000] + b"\1" * 8 + whole[2008:]):
        (data / "part-001.parquet").write_bytes(damaged)
        assert "part-001.parquet is cut off, damaged" in refusal(data)


def test_the_advice_for_a_csv_converts_it(refusal, fit, tmp_path):
    table().to_csv(tmp_path / "it's.csv", index=False)
    assert refusal(tmp_path) == refusal(tmp_path / "it's.csv")
    exec(refusal(tmp_path).splitlines()[-1].strip())
    assert fit(tmp_path / "it's.parquet").summary["rows"] == 600


@pytest.mark.parametrize("pattern", ["", "/*", "/*/*.parquet"])
def test_a_folder_that_cannot_be_read_is_not_passed_over(refusal, tmp_path, monkeypatch, pattern):
    for name in ("open", "closed"):
        write(tmp_path / "data" / name, table())
    scandir = os.scandir

    def guarded(path):  # permissions don't bind root, who may be running this
        if str(path).endswith("closed"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert "closed: Permission denied" in refusal(f"{tmp_path}/data{pattern}")
