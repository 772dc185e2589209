"""Row groups large enough to be decoded straight into tiles, against pandas."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import notices, pieces, table, write

from gddist import InvalidInput
from gddist.design.design import Design
from gddist.design.sketches import Moments
from gddist.options.sections import Cluster
from gddist.service import scoring
from gddist.sources.parquet.reader import ParquetReader
from gddist.sources.tiles import Columns, Tiles

BATCH_ROWS = 256


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    usual = Design.selection
    monkeypatch.setattr(Design, "selection", lambda *args: replace(usual(*args), batch_rows=BATCH_ROWS))


def untiled(tiles):
    singles, single_slots, doubles, double_slots = tiles.arrays
    columns = [*singles.transpose(1, 0, 2), *doubles.transpose(1, 0, 2)]
    return np.array([column.ravel() for column in columns])[np.argsort(np.r_[single_slots, double_slots])]


@pytest.mark.parametrize("seed", range(20))
def test_tiles_hold_any_matrix_and_give_back_any_rows(seed):
    rng = np.random.default_rng(seed)
    rows, count = int(rng.choice([1, 63, 64, 65, 700])), int(rng.integers(1, 9))
    values = rng.normal(3, size=(count, rows)).astype(np.float32).astype(float)
    values[rng.random(values.shape) < 0.3 / rows] = np.nan
    groups = np.array_split(rng.permutation(count), rng.integers(1, count + 1))
    parts = [Columns(g, np.asarray(values[g], rng.choice(["f4", "f8"]), rng.choice(["C", "F"]))) for g in groups]
    tiles, picked = Tiles.of(rows, parts), np.flatnonzero(rng.random(rows) < 0.7)
    for found, expected in ((tiles, values), (tiles.take_each([picked[:1], picked])[1], values[:, picked])):
        np.testing.assert_array_equal(untiled(found), np.pad(expected, ((0, 0), (0, -expected.shape[1] % 64))))
        assert found.doubtful_slots() == list(np.flatnonzero(np.isnan(expected).any(axis=1)))
    weight, present = rng.uniform(0.1, 2, rows), np.ma.masked_invalid(values)
    moments, means = Moments.of(list(values), weight), np.ma.average(present, axis=1, weights=weight)
    assert moments.mean == pytest.approx(means.filled(0))
    assert moments.squares == pytest.approx(((present - means[:, None]) ** 2 * weight).sum(axis=1).filled(0))


def messy_files(folder, rng):
    """Files of several row groups, large and small, that differ in their types and order of columns."""
    frames = []
    for year in (2020, 2021, 2022):
        rows = int(rng.choice([40, 900, 1500]))
        frame = pd.DataFrame(
            {
                "single": rng.normal(size=rows).astype("f4" if year < 2022 else "f8"),
                "narrow": rng.normal(size=rows).astype("f4"),
                "double": np.where(rng.random(rows) < 0.02, np.nan, rng.normal(size=rows)),
                "count": pd.Series(rng.integers(0, 50, rows), dtype="Int32").mask(rng.random(rows) < 0.001),
                "large": rng.integers(0, 2 ** (20 if year == 2020 else 27), rows),
                "flag": rng.random(rows) < 0.5,
                "zone": rng.choice(list("abc"), rows),
                "w": rng.choice([0, 1, 2.5], rows, p=[0.01, 0.5, 0.49]),
            }
        )
        frame["y"] = (frame.single - frame.narrow + frame.flag + rng.normal(size=rows)).mask(rng.random(rows) < 0.003)
        write(
            folder / f"year={year}", frame[rng.permutation(frame.columns)], row_group_size=int(rng.choice([700, 2000]))
        )
        frames.append(frame.assign(year=year))
    return pd.concat(frames, ignore_index=True)


@pytest.mark.parametrize("seed", range(16))
def test_any_mix_of_columns_filters_and_gaps(fit, evaluate, tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame = messy_files(data := tmp_path / "data", rng)
    filtered, dropping, weighted, split = rng.random(4) < 0.5
    numbers = ["single", "narrow", "double", "count", "large", "flag", "year"]
    run = fit(
        data, features=list(rng.permutation([*numbers, "zone"])), filter=[["narrow", "<", 1]] * int(filtered),
        missing="drop" if dropping else "impute", weight="w" if weighted else None,
        validation={"where": [["single", ">", 1]]} if split else None, threads=int(rng.integers(1, 4)),
    )  # fmt: skip
    x, weight = pd.get_dummies(frame[[*numbers, "zone"]]).astype(float), frame.w if weighted else frame.w * 0 + 1
    whole = x.notna().all(axis=1) | (not dropping)
    usable = frame.y.notna() & (weight > 0) & ((frame.narrow < 1) | ~filtered) & whole
    used = usable & ((frame.single <= 1) | ~split)
    x -= x[used].mul(weight, axis=0).sum() / x[used].notna().mul(weight[used], axis=0).sum()
    x, root = (x / x.std()).fillna(0).assign(one=1).to_numpy(), np.sqrt(weight[used].to_numpy())
    expected = x @ np.linalg.lstsq(x[used] * root[:, None], frame.y[used] * root, rcond=1e-10)[0]
    assert (run.summary["rows"], run.summary["validation_rows"]) == (used.sum(), (usable & ~used).sum())
    scoring.predict(run.model, [str(data)], Cluster(), str(tmp_path / "out"), ["narrow"])
    predicted = pq.read_table(tmp_path / "out").to_pandas()
    assert list(predicted.narrow) == list(frame.narrow)
    assert list(predicted.prediction) == pytest.approx(np.where(whole, expected, np.nan), abs=1e-6, nan_ok=True)
    loss = np.average((frame.y - expected)[usable] ** 2, weights=weight[usable]) / 2
    assert evaluate(run, data)["loss"] == pytest.approx(loss)


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize(
    "type_", ["int8", "uint64", "float16", "bool", pa.decimal128(25, 1), pa.date32(), pa.duration("s")], ids=str
)
def test_other_types_of_number(fit, folder, type_, statistics):
    values = np.arange(2000, dtype="i4") % (2 if type_ == "bool" else 100)
    column = pa.array(values.astype("i8") if str(type_).startswith("duration") else values).cast(type_)
    data = pa.table({"x": column, "y": 3.0 * values + 1})
    model = fit(folder(data, write_statistics=statistics), features="x").model
    assert model.predict(data) == pytest.approx(3 * values + 1, abs=1e-6)


def test_a_footer_that_understates_a_column_costs_no_digits(folder, refusal):
    largest = 2**40 + 1
    (path,) = folder(pa.table({"x": [*range(999), largest], "y": np.arange(1000.0)})).iterdir()
    content, footer = path.read_bytes(), pq.read_metadata(path).serialized_size + 8
    path.write_bytes(content[:-footer] + content[-footer:].replace(*(n.to_bytes(8, "little") for n in (largest, 999))))
    assert f"{path} is cut off, damaged" in refusal(path)


def test_a_row_group_that_threads_share(fit):
    frame = table(rows=120_000)
    slopes = np.linalg.lstsq(frame.drop(columns="y").assign(one=1), frame.y)[0][:-1]
    assert list(fit(frame, threads=3).model.coefficients.values()) == pytest.approx(slopes)


def test_bad_values_are_named_by_row(fit, refusal):
    frame = table(rows=2000).astype({"x1": "f4"})
    frame.loc[[3, 900], "y"], frame.loc[[1200, 1700], "x1"] = np.nan, np.nan
    assert notices(fit(frame), "imputed") == {"x1": 2}
    assert "'x1' is null or NaN in row 1,201 of" in refusal(frame.fillna({"y": 0}), missing="error")
    frame.loc[1500, "x1"] = -np.inf
    assert "'x1' is -inf in row 1,501 of" in refusal(frame, filter=[["x0", ">", frame.x0.min()]])
    assert fit(frame, filter=[["x0", "!=", frame.x0[1500]]]).summary["rows"] == 1997


@pytest.mark.parametrize("values", [[-128, 127, 0], [250, 260, 505], [-1, 255, 3], [2**63 - 1, 2**63 - 2, 2**63 - 9]])
def test_integer_levels_at_the_ends_of_their_range(fit, values):
    codes = np.arange(900) % 3
    column = np.array(values, np.int8 if values[0] == -128 else np.int64)[codes]
    found = fit(pa.table({"code": column, "y": codes * 1.0}), categorical="code", intercept=False).model.coefficients
    assert found == pytest.approx({f"code={value}": n for n, value in enumerate(values)})


def test_threads_take_turns_when_memory_is_short(fit, folder, monkeypatch):
    data, busy, most = folder(pieces(table(rows=8000), 8)), set(), []
    at_once, batches = fit(data, threads=4).model.coefficients, ParquetReader.batches

    def watched(reader, workspace, shard):
        busy.add(shard.number)
        time.sleep(0.02)
        most.append(len(busy))
        yield from batches(reader, workspace, shard)
        busy.remove(shard.number)

    monkeypatch.setattr(ParquetReader, "batches", watched)
    monkeypatch.setattr(ParquetReader, "working_bytes", lambda *_: 15 * 10**9)
    assert fit(data, threads=4, memory="20GB").model.coefficients == at_once
    assert max(most) == 1


def test_a_bad_file_does_not_leave_the_threads_or_later_jobs_waiting(fit, monkeypatch):
    monkeypatch.setattr(ParquetReader, "working_bytes", lambda *_: 10**12)
    frame = table(rows=8000)
    with pytest.raises(InvalidInput) as kept:
        fit(pieces(frame.assign(x1=np.inf), 8), threads=4)
    assert fit(frame).summary["verdict"] == "converged"
    assert "'x1' is inf" in str(kept.value)
