"""Values that other writers store oddly, partitions, which files are data, and new rows unlike the training rows."""

import base64
import os
import shutil
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec import register_implementation
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow.parquet import encryption
from samples import notices, table, write

import gddist
from gddist.options.sections import Cluster
from gddist.service import scoring


def rows(count=60, **more):
    return table(rows=count, columns=1).assign(**more)


@pytest.fixture
def predict(tmp_path, folder):
    def run(trained, data):
        scoring.predict(trained.model, [str(folder(data))], Cluster(), str(tmp_path / "out"), overwrite=True)
        return pq.read_table(tmp_path / "out")["prediction"].to_numpy()

    return run


@pytest.mark.parametrize("count", [300, 400_000], ids=["whole", "shared by threads"])
def test_an_enum_with_unused_members(fit, tmp_path, count):
    shade = "(['', 'b', 'd', 'e', NULL])[i % 5 + 1]::ENUM('x', 'a', '', 'b', 'c', 'd', 'e', 'z')"
    query = f"SELECT {shade} AS shade, (i % 5)::DOUBLE AS y FROM range({count}) t(i)"
    duckdb.execute(f"COPY ({query}) TO '{tmp_path}/t.parquet' (ROW_GROUP_SIZE 1000000)")
    found = fit(tmp_path / "t.parquet", intercept=False, threads=4).model.coefficients
    assert found == pytest.approx({"shade=": 0, "shade=b": 1, "shade=d": 2, "shade=e": 3, "shade=<null>": 4})


class PlainKeys(encryption.KmsClient):
    def wrap_key(self, key, _):
        return base64.b64encode(key)

    def unwrap_key(self, wrapped, _):
        return base64.b64decode(wrapped)


def encrypted(folder, frame, plaintext_footer):
    keys = {"footer_key": "f", "column_keys": {"k": ["ssn", "age"]}, "plaintext_footer": plaintext_footer}
    properties = encryption.CryptoFactory(lambda _: PlainKeys()).file_encryption_properties(
        encryption.KmsConnectionConfig(), encryption.EncryptionConfiguration(**keys)
    )
    return write(folder, frame, encryption_properties=properties)


def test_encrypted_columns_are_passed_over_or_refused_by_name(fit, refusal, tmp_path):
    frame = rows(9000, ssn="123", age=np.arange(9000) % 7, zone=list("abc") * 3000, n=np.arange(9000))
    data = encrypted(tmp_path / "columns", frame, plaintext_footer=True)
    run = fit(data, filter=["n", ">", 5])
    assert set(notices(run, "passed_over")) == {"ssn", "age"}
    assert run.model.coefficients == pytest.approx(fit(frame[6:], exclude=["ssn", "age"]).model.coefficients)
    for setting in ({"features": "ssn"}, {"filter": ["age", ">", 3]}):
        assert "is encrypted in" in refusal(data, **setting)
    assert "is encrypted, and" in refusal(encrypted(tmp_path / "footer", frame, plaintext_footer=False))


def test_a_column_is_a_category_whichever_file_says_so(fit):
    plain = rows(code=np.arange(60) % 3)
    categorical = plain.astype({"code": "category"})
    for parts in ([plain, categorical], [categorical, plain]):
        assert set(fit(parts).model.coefficients) == {"x0", "code=0", "code=1", "code=2"}


def test_text_that_one_file_stores_as_binary_is_a_feature_in_either_order(fit):
    text, binary = rows(zone=["a", "b"] * 30), rows(zone=[b"a", b"b"] * 30)
    for parts in ([text, binary], [binary, text]):
        assert set(fit(parts).model.coefficients) == {"x0", "zone=a", "zone=b"}


def test_an_integers_bin_does_not_depend_on_the_rows_beside_it(fit):
    values = np.tile([2, 3, 2**24, 2**24 + 1], 10)
    run = fit(pd.DataFrame({"v": values, "y": np.tile([0.0, 1, 1, 2], 10)}), bins={"v": [2.0000001, 2**24 + 1]}, l2=0)
    for value, expected in zip(values, [0, 1, 1, 2], strict=False):
        assert run.model.predict(pa.table({"v": [value]})) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("setting", [{"categorical": "v"}, {"bins": {"v": [n / 100 for n in range(1, 60)]}}])
def test_a_number_has_one_level_in_files_of_any_precision(fit, predict, setting):
    hundredths = [Decimal(n) / 100 for n in range(60)]
    columns = [pa.array(hundredths), *(pa.array(map(float, hundredths), kind) for kind in (pa.float32(), pa.float64()))]
    parts = [pa.table({"v": column, "y": np.arange(60.0)}) for column in columns]
    run = fit(parts, l2=0, **setting)
    assert len(run.model.coefficients) == 60
    for part in parts:
        assert predict(run, part) == pytest.approx(np.arange(60), abs=1e-6)


def test_long_ids_stay_apart_in_signed_and_unsigned_files(fit):
    parts = [pa.table({"id": pa.array([2**60, 2**60 + 1], kind), "y": [0.0, 1]}) for kind in (pa.int64(), pa.uint64())]
    assert set(fit(parts, categorical="id").model.coefficients) == {f"id={2**60}", f"id={2**60 + 1}"}


DAYS = pd.date_range("2024-01-01", periods=60)


@pytest.mark.parametrize(
    ("trained", "given", "setting"),
    [
        (DAYS.date, 1704067200000, {}),
        (np.arange(60), DAYS, {}),
        (DAYS, DAYS - DAYS[0], {}),
        (DAYS, DAYS.time, {"bins": {"v": 3}}),
        (DAYS, 19723, {"categorical": "v"}),
        (np.arange(60) > 30, 1, {"categorical": "v"}),
        (["red", "blue"] * 30, 1, {}),
        (["01", "10"] * 30, 1.0, {}),
        (np.arange(60) / 60, DAYS, {"features": "x0", "offset": "v"}),
    ],
)
def test_a_column_of_another_kind_is_refused_by_name(fit, predict, evaluate, trained, given, setting):
    run, new = fit(rows(v=trained), **{"features": "v"} | setting), rows(v=given)
    for use in (run.model.predict, lambda new: predict(run, new), lambda new: evaluate(run, new)):
        with pytest.raises(gddist.InvalidInput, match=r"Column 'v' is .* trained on it as"):
            use(new)


@pytest.mark.parametrize(
    ("trained", "given", "setting"),
    [
        (DAYS.date, DAYS, {}),
        (np.arange(60) > 30, (np.arange(60) > 30) * 1, {}),
        (["3", "4"] * 30, [3, 4] * 30, {}),
        ([3, 4] * 30, ["3", "4"] * 30, {"categorical": "v"}),
    ],
)
def test_a_column_that_means_the_same_is_accepted(fit, predict, trained, given, setting):
    run = fit(rows(v=trained), features="v", **setting)
    assert predict(run, rows(v=given)) == pytest.approx(predict(run, rows(v=trained)))


def test_predict_warns_of_missing_values_and_unseen_levels(fit, predict):
    run = fit(rows(zone=["a", "b"] * 30, day=DAYS), features=["zone", "day"])
    with pytest.warns(gddist.DataWarning) as caught:
        run.model.predict(pd.DataFrame({"zone": ["new"], "day": [np.nan]}))
    assert sorted(str(one.message).split(",")[0] for one in caught) == [
        "day: 1 row with a missing value",
        "zone: 1 row with a level that training never saw",
    ]
    assert {one.filename for one in caught} == {__file__}
    assert np.isfinite(predict(run, pa.table({"zone": [np.nan], "day": [np.nan]}))).all()


def test_the_positive_label_is_said(command, job_file, tmp_path):
    job = job_file(rows().assign(y=["churned", "stayed"] * 30), "logistic")
    assert 'y == "stayed"' in command("submit", job).stdout
    assert 'y == "stayed"' in command("predict", "latest", tmp_path / "data-0", "-o", "out").stdout


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        (["wait", ">", "2h"], 57),
        (["wait", ">", 0], 59),
        (["wait", "in", ["1d", "90m"]], 1),
        (["nanos", "<", "9999-12-31"], 60),
        (["nanos", ">", "2024-01-01 00:00:00.000000001"], 59),
        (["gappy", "!=", "nan"], 30),
        (["gappy", "not in", [1]], 30),
        (["gappy", "in", [None, 5]], 30),
        (["vector", "!=", None], 30),
    ],
    ids=str,
)
def test_filters_beyond_what_sql_spells(fit, condition, kept):
    frame = pa.Table.from_pandas(rows(wait=pd.to_timedelta(range(60), "h"), nanos=DAYS.as_unit("ns")))
    frame = frame.append_column("gappy", pa.array([1, np.nan] * 30)).append_column("vector", pa.array([[1], None] * 30))
    assert fit(frame, features="x0", filter=condition).summary["rows"] == kept


def partitioned(root, name, texts):
    for level, text in enumerate(texts):
        write(root / f"{name}={text}", rows(y=float(level)))
    return root


@pytest.mark.parametrize(
    ("texts", "names"),
    [
        (["1", "-2"], ["k"]),
        (["2.5", "10", "1e-05"], ["k"]),
        (["True", "false"], ["k"]),
        (["2024-01-31", "2024-02-01"], ["k"]),
        (["01", "10"], ["k=01", "k=10"]),
        (["1.1", "1.10"], ["k=1.1", "k=1.10"]),
        (["1", "2E3"], ["k=1", "k=2E3"]),
        (["2024-01-31", "2024-02-31"], ["k=2024-01-31", "k=2024-02-31"]),
    ],
)
def test_a_partition_is_typed_only_if_every_value_is_written_as_usual(fit, tmp_path, texts, names):
    assert list(fit(partitioned(tmp_path / "d", "k", texts), features="k").model.coefficients) == names


@pytest.mark.parametrize(
    ("texts", "condition", "folders"),
    [
        (["1", "2", "10", "unknown"], ["<=", 6], 2),
        (["1", "2", "10", "unknown"], ["!=", 2], 2),
        (["1", "2", "10", "unknown"], ["in", [10, "unknown"]], 2),
        (["2.5", "10.5", "unknown"], [">", "5.50"], 1),
        (["01", "10", "2A"], [">=", "10"], 2),
        (["2024-01-31", "2024-02-01", "latest"], [">", "2024-01-31"], 1),
    ],
)
def test_a_text_partition_is_compared_as_the_operands_type(fit, tmp_path, texts, condition, folders):
    data = partitioned(tmp_path / "d", "k", texts)
    assert fit(data, features="x0", filter=["k", *condition]).summary["rows"] == 60 * folders
    assert fit(data, features="x0", validation={"where": ["k", *condition]}).summary["validation_rows"] == 60 * folders


def test_a_partition_takes_the_type_of_the_files_own_column(fit, tmp_path):
    for text in ("1", "2", "10"):
        write(tmp_path / f"text/k={text}", rows(k=text))
        write(tmp_path / f"times/day=2024-01-{text:0>2}", rows(day=pd.Timestamp(f"2024-01-{text} 12:00")))
    write(tmp_path / "text/k=11", rows())
    run = fit(tmp_path / "text", filter=["k", "<", "2"])
    assert set(run.model.coefficients) == {"x0", "k=1", "k=10", "k=11"}
    assert fit(tmp_path / "times", filter=["day", ">", "2024-01-02 06:00"]).summary["rows"] == 120


def test_a_padded_partition_is_a_number_where_the_job_needs_one(fit, tmp_path):
    run = fit(partitioned(tmp_path / "d", "month", ["01", "02", "11"]), features="month", bins={"month": [2]})
    assert list(run.model.coefficients) == ["month=(-inf, 2)", "month=[2, inf)"]


def test_prediction_reads_partitions_as_the_model_did(fit, predict, tmp_path):
    codes = fit(data := partitioned(tmp_path / "codes", "k", ["1", "2.0", "2A"]), features="k")
    assert predict(codes, data / "k=2.0") == pytest.approx(1)
    numbers = fit(partitioned(tmp_path / "numbers", "k", ["1.5", "2.0"]), features="k", categorical="k")
    assert predict(numbers, data)[60:120] == pytest.approx(1)
    held_out = fit(tmp_path / "codes", features="k", validation=partitioned(tmp_path / "held", "k", ["2.0"]))
    assert not notices(held_out, "unseen")


@pytest.mark.parametrize(
    ("marker", "word"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("_spark_metadata/0", "_spark_metadata"),
        ("data/k=1/_committed_123", "_committed_"),
    ],
)
def test_a_table_with_a_log_is_refused_wherever_the_path_points(refusal, fit, tmp_path, marker, word):
    data = write(tmp_path / "lake/t/data/k=1", rows())
    (path := tmp_path / "lake/t" / marker).parent.mkdir(exist_ok=True)
    path.write_text("{}")
    (tmp_path / "link").symlink_to(data)
    (write(tmp_path / "mixed", rows()) / "more.parquet").symlink_to(data / "part-000.parquet")
    inside = ("lake", "lake/t", "lake/t/data/k=1", "lake/*/*/*/*.parquet", "lake/**/part-000.parquet", "link", "mixed")
    for inner in (*inside, "lake/t/data/k=1/part-000.parquet"):
        assert word in refusal(tmp_path / inner), inner
    assert fit(write(tmp_path / "lake/plain", rows())).summary["rows"] == 60


def test_predictions_inside_the_data_are_read_only_when_asked_for(fit, tmp_path):
    data = write(tmp_path / "d", rows())
    scoring.predict(fit(data).model, [str(data)], Cluster(), str(data / "scores"), ["x0", "y"])
    for path in (data, data / "*", data / "**/*.parquet"):
        assert fit(path, features="x0").summary["rows"] == 60
    assert "prediction" in fit(data / "scores").model.coefficients


def test_links_do_not_make_rows_count_twice(fit, tmp_path):
    data = partitioned(tmp_path / "d", "day", ["1", "2"])
    (data / "latest").symlink_to(data / "day=2")
    (data / "day=1/loop").symlink_to(data)
    (data / "day=1/alias.parquet").symlink_to(data / "day=1/part-000.parquet")
    os.link(data / "day=2/part-000.parquet", data / "day=2/same.parquet")
    (tmp_path / "other").symlink_to(data)
    for path in (data, [data, tmp_path / "other"], [data, data / "day=1"]):
        run = fit(data, path=path)
        assert (run.summary["rows"], run.model.coefficients["day"]) == (120, pytest.approx(1))
    summary = fit(data, features="x0", validation=tmp_path / "other/day=2").summary
    assert (summary["rows"], summary["validation_rows"]) == (60, 60)


def test_equal_partitions_that_link_to_one_copy_both_count(fit, tmp_path):
    copy = write(tmp_path / "cache", rows()) / "part-000.parquet"
    for day in (1, 2):
        (tmp_path / f"d/day={day}").mkdir(parents=True)
        (tmp_path / f"d/day={day}/rows.parquet").symlink_to(copy)
    assert fit(tmp_path / "d").summary["rows"] == 120


def test_only_real_run_folders_are_hidden(fit, tmp_path):
    own = write(tmp_path / "d/finance", rows())
    (own / "part-000.parquet").rename(own / "costs.parquet")
    (own / "job.yaml").write_text("name: mine")
    (own / "summary.json").write_text("{}")
    run = fit(tmp_path / "d")
    shutil.copytree(run.folder.url, tmp_path / "d/copied", ignore=shutil.ignore_patterns("_state"))
    write(tmp_path / "runs/marathons", rows())
    assert fit(tmp_path).summary["rows"] == 120


class Flaky(MemoryFileSystem):
    """Times out, as botocore does, with an error that has no errno."""

    protocol = "flaky"
    fails = ""

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))

    def ls(self, path, **options):
        if self.fails == "listing" and path.endswith("k=2"):
            raise OSError("Read timeout on endpoint")
        return super().ls(path, **options)

    def _open(self, path, mode="rb", **options):
        file = super()._open(path, mode, **options)
        if self.fails != "reading":
            return file

        class Stalling(type(file)):
            def read(self, size=-1):
                if size >= 0:  # past the footer, so inside Arrow
                    raise OSError("Read timeout on endpoint")
                return super().read(size)

        return Stalling(data=file.getvalue())


@pytest.mark.parametrize("fails", ["listing", "reading"])
def test_a_timeout_is_neither_damage_nor_an_empty_folder(fit, tmp_path, monkeypatch, fails):
    register_implementation("flaky", Flaky, clobber=True)
    for key in (1, 2):
        rows(70_000).to_parquet(f"memory://{tmp_path.name}/k={key}/t.parquet")
    monkeypatch.setattr(Flaky, "fails", fails)
    with pytest.raises(gddist.GddistError, match="Read timeout") as caught:
        fit(f"flaky://{tmp_path.name}/*/*.parquet")
    assert not isinstance(caught.value, gddist.InvalidInput)
