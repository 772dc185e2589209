"""Each kind of column, against the matrix that pandas would build."""

import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reference import Problem
from samples import arrays, least_squares, notices, one_hot, pieces, spark_vectors, table, with_categories

import gddist
from gddist.core import limits
from gddist.design.sketches import Histogram

ROWS = 600
RNG = np.random.default_rng(5)
SMALL = RNG.integers(0, 100, ROWS)
Y = SMALL / 20 + RNG.normal(size=ROWS)


def assert_fits(run, data, x, y=Y):
    assert run.model.predict(data) == pytest.approx(
        least_squares(np.asarray(x, float).reshape(len(y), -1), y), abs=1e-7
    )


NUMBER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)] + [
    "float16",
    "float32",
    "float64",
]


@pytest.mark.parametrize("type_", NUMBER_TYPES)
def test_every_number_type(fit, type_):
    data = pa.table({"x": SMALL.astype(type_), "y": Y})
    assert_fits(fit(data), data, SMALL)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([decimal.Decimal(int(n)) / 100 for n in SMALL], pa.decimal128(38, 2)),
        pa.array(SMALL + 2**40),
        pa.array([datetime.date(2020, 1, 1) + datetime.timedelta(int(n)) for n in SMALL]),
        pa.array(1_700_000_000_000 + SMALL * 3_600_000, pa.timestamp("ms", "Europe/Paris")),
        pa.array(SMALL, pa.duration("s")),
    ],
    ids=["decimal", "beyond float32", "date", "timestamp", "duration"],
)
def test_other_numbers(fit, column):
    data = pa.table({"x": column, "y": Y})
    assert fit(data, features="x").model.predict(data) == pytest.approx(least_squares(SMALL[:, None], Y), abs=1e-4)


def test_a_date_means_the_same_as_its_timestamp(fit):
    times = pd.to_datetime(SMALL, unit="D")
    model = fit(pa.table({"day": times.date, "y": Y}), features="day").model
    assert model.coefficients["day"] == pytest.approx(np.polyfit(SMALL, Y, 1)[0])
    assert model.predict(pd.DataFrame({"day": times})) == pytest.approx(least_squares(SMALL[:, None], Y))


def test_columns_passed_over_by_default(fit, tmp_path):
    frame = pd.DataFrame({"x": SMALL, "when": pd.to_datetime(SMALL), "id": [f"u{n}" for n in range(ROWS)], "y": Y})
    frame = frame.assign(nested=[{"a": 1}] * ROWS, blob=b"\xff", nothing=None).set_index(
        pd.Index(SMALL * 2, name="key")
    )
    frame.to_parquet(tmp_path / "t.parquet")
    run = fit(tmp_path / "t.parquet")
    assert list(run.model.coefficients) == ["x"]
    assert set(notices(run, "passed_over")) == {"when", "id", "nested", "blob", "nothing"}


def test_text_that_only_starts_out_distinct_is_a_category(fit):
    frame = table(rows=15_000, columns=1).assign(customer=lambda f: (f.index % 5000).astype(str))
    assert len(fit(frame, l2=0.1).model.coefficients) == 5001


@pytest.mark.parametrize("repeats", [0.08, 0.12, 0.17])
@pytest.mark.parametrize("first", [5000, 50_000])
def test_an_identifier_is_judged_on_all_its_rows_wherever_its_repeats_are(fit, repeats, first):
    ids = np.arange(64_000)
    ids[first : first + int(repeats * len(ids))] = -1
    frame = table(rows=len(ids), columns=1).assign(customer=ids.astype(str))
    run = fit([frame[n : n + 16_000] for n in range(0, len(ids), 16_000)], l2=0.1)
    assert ("customer" in notices(run, "passed_over")) == (repeats < 0.1)


def test_unpenalised_models_hold_the_most_frequent_level_at_zero(fit):
    frame = pd.DataFrame({"size": np.where(SMALL < 70, "m", np.where(SMALL < 90, "l", None)), "y": Y})
    means = frame.groupby("size", dropna=False).y.mean()
    run = fit(frame)
    assert run.model.coefficients == pytest.approx(
        {"size=l": means.iloc[0] - means["m"], "size=m": 0, "size=<null>": means.iloc[2] - means["m"]}
    )
    assert notices(run, "null_level") == {"size": (SMALL >= 90).sum()}
    assert all(fit(frame, l2=0.01).model.coefficients.values())


def test_numbers_as_categories_have_the_same_levels_in_any_type(fit):
    codes = SMALL % 3 * 5
    parts = [pa.table({"k": codes.astype(type_), "y": Y}) for type_ in ("int8", "float32", "uint64")]
    run = fit(parts, categorical="k")
    assert list(run.model.coefficients) == ["k=0", "k=5", "k=10"]
    assert_fits(run, pd.DataFrame({"k": codes.astype(str)}), pd.get_dummies(codes))
    assert list(fit(pd.DataFrame({"k": pd.Categorical(codes), "y": Y})).model.coefficients) == ["k=0", "k=5", "k=10"]


@pytest.mark.filterwarnings("ignore::gddist.DataWarning")
def test_names_that_would_collide_stay_apart(fit):
    frame = pd.DataFrame({"a": np.where(SMALL % 3, np.where(SMALL % 2, "b", "<null>"), None), "a=b": SMALL, "y": Y})
    run = fit(frame)
    assert len(run.model.coefficients) == 4
    assert_fits(run, frame, np.c_[SMALL, pd.get_dummies(frame.a)])


def test_hashing_is_fixed_for_good_and_in_every_process(fit):
    frame = pd.DataFrame({"user": np.array(["ann", "bob", "çé"])[SMALL % 3], "y": Y})
    run = fit(frame, hash={"user": 1000})

    def bucket(text):
        key = 0xCBF29CE484222325
        for byte in text.encode():
            key = (key ^ byte) * 0x100000001B3 % 2**64
        key = (key + 0x9E3779B97F4A7C15) % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            key = (key ^ key >> shift) * factor % 2**64
        return (key ^ key >> 31) % 1000

    assert set(run.model.coefficients) == {f"user=#{bucket(user)}" for user in frame.user}
    script = f"import gddist, pyarrow; model = gddist.Run.open({run.folder.url!r}).model\n"
    script += "print(model.predict(pyarrow.table({'user': ['bob']}))[0])"
    assert float(subprocess.check_output([sys.executable, "-c", script])) == pytest.approx(Y[SMALL % 3 == 1].mean())


def test_levels_that_share_a_bucket_share_a_coefficient(fit):
    frame = pd.DataFrame({"user": SMALL, "y": Y})
    run = fit(frame, hash={"user": 7})
    predictions = run.model.predict(frame)
    assert len(run.model.coefficients) == 7
    assert predictions == pytest.approx(frame.y.groupby(predictions).transform("mean"))


def test_a_bin_includes_its_lower_edge(fit):
    frame = pd.DataFrame({"x": (SMALL // 10 / 10).astype("float32"), "y": Y})
    run = fit(frame, bins={"x": [0.3, 0.7]})
    assert list(run.model.coefficients) == ["x=(-inf, 0.3)", "x=[0.3, 0.7)", "x=[0.7, inf)"]
    assert_fits(run, frame, pd.get_dummies(np.digitize(SMALL, [30, 70])))


def test_quantile_bins_come_from_the_training_rows(fit):
    frame = pd.DataFrame({"x": np.r_[np.arange(400.0), np.full(200, 1e3)], "y": Y})
    run = fit(pieces(frame, 3), bins={"x": 4}, validation={"where": ["x", ">", 999]})
    assert list(run.model.coefficients) == ["x=(-inf, 100)", "x=[100, 200)", "x=[200, 300)", "x=[300, inf)"]


def test_quantiles_of_many_distinct_values_do_not_depend_on_the_sharding():
    values = np.random.default_rng(0).standard_cauchy(400_000)
    whole = Histogram.of(values, np.ones(len(values)))
    parts = Histogram.merged([Histogram.of(part, np.ones(len(part))) for part in np.array_split(np.sort(values), 7)])
    assert whole.dropped > 0
    assert whole.edges(10) == parts.edges(10)
    assert [(values < edge).mean() for edge in whole.edges(10)] == pytest.approx(np.arange(1, 10) / 10, abs=1e-4)


@pytest.mark.parametrize("features", [None, ["x0"]])
@pytest.mark.filterwarnings("ignore::gddist.DataWarning")
def test_interactions_of_each_kind(fit, features):
    frame = with_categories(table(columns=3), a=3, b=4)
    frame.loc[::9, "x1"] = np.nan
    filled = frame.fillna(frame.mean(numeric_only=True))
    pairs = [["a", "b"], ["x1", "a"], ["x1", "x2"], ["x2", "x2"], ["b", "a"]]
    products = [
        pd.get_dummies(frame.a + frame.b),
        pd.get_dummies(frame.a).mul(filled.x1, axis=0),
        filled.x1 * frame.x2,
        frame.x2**2,
    ]
    run = fit(pieces(frame, 2), interactions=pairs, features=features)
    assert_fits(run, frame, pd.concat([filled[features or ["x0", "x1", "x2"]], *products], axis=1), frame.y)
    assert {"a=0:b=1", "a=2:x1", "x1:x2", "x2:x2"} < set(run.model.coefficients)
    assert not notices(run, "aliased")


@pytest.mark.parametrize("method", [{}, {"method": "gd", "learning_rate": 0.1, "max_iterations": 10}])
def test_every_kind_of_vector_gives_the_model_of_plain_columns(fit, method):
    matrix = RNG.normal(3, 1, (ROWS, 30)) * (RNG.random((ROWS, 30)) < 0.08)
    plain = fit(pd.DataFrame(matrix, columns=[f"v[{j}]" for j in range(30)]).assign(y=Y), l2=0.1, **method).model
    columns = [pa.array(list(matrix), type_) for type_ in (pa.large_list(pa.float64()), pa.list_(pa.float64(), 30))]
    columns += [spark_vectors(matrix, sparse) for sparse in (SMALL < 0, SMALL < 50, SMALL < 95, SMALL >= 0)]
    for column in columns:
        data = pa.table({"v": column, "y": Y})
        model = fit([data[:100], data[100:]], l2=0.1, **method).model
        assert model.coefficients == pytest.approx(plain.coefficients, rel=1e-8)
        assert model.predict(data[7:]) == pytest.approx(
            plain.intercept + matrix[7:] @ list(plain.coefficients.values())
        )
    assert model.encoding.design.dense_slots == 1


def test_a_wide_sparse_vector_stays_sparse(fit):
    rows = [{"type": 0, "size": 2**20, "indices": [int(n) * 9999], "values": [1.0]} for n in SMALL % 4]
    data = pa.table({"v": pa.array(rows, spark_vectors([], []).type), "y": Y})
    run = fit(data)
    assert run.summary["free_coefficients"] == 5
    assert_fits(run, data, pd.get_dummies(SMALL % 4))


@pytest.mark.filterwarnings("ignore::gddist.DataWarning")
def test_missing_and_misshapen_vectors(fit, refusal):
    matrix = RNG.normal(size=(ROWS, 3))
    rows = [None, [1.0, None, 2.0], *matrix[2:].tolist()]
    matrix[0], matrix[1] = np.nan, [1, np.nan, 2]
    data = pa.table({"v": rows, "y": Y})
    run = fit(data)
    assert notices(run, "imputed") == {"v": 2}
    assert_fits(run, data, np.where(np.isnan(matrix), np.nanmean(matrix, axis=0), matrix))
    message = refusal(pa.table({"v": [*rows[:-1], [1.0]], "y": Y}))
    assert "row 600 of" in message
    assert "3 values" in message


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (["no", "yes"], None),
        ([False, True], None),
        ([9, 10], None),
        ([-1.0, 1.0], None),
        (["yes", "no"], "no"),
        ([1, 0], 0),
        ([3, 40], [">", 15]),
    ],
)
def test_labels(fit, labels, positive):
    frame = table("logistic")
    run = fit(pieces(frame.assign(y=np.array(labels)[frame.y]).sort_values("y"), 4), "logistic", positive=positive)
    names, x, y = arrays(frame)
    problem = Problem("logistic", x, y)
    assert problem.cost_of(run.model, names) == pytest.approx(problem.best_cost(), rel=1e-9)


@pytest.mark.filterwarnings("ignore::gddist.DataWarning")
def test_missing_values_are_imputed_from_training_rows_only(fit):
    frame = table().assign(part=lambda f: f.index % 4)
    frame.loc[::7, "x1"], frame.loc[1::50, "y"] = np.nan, np.nan
    training = frame[frame.part > 0].dropna(subset="y").drop(columns="part")
    run = fit(pieces(frame, 3), validation={"where": ["part", "==", 0]}, exclude="part")
    assert_fits(run, training, arrays(training.fillna(training.mean()))[1], training.y)
    assert notices(run, "null_target") == {"y": 12}
    assert notices(run, "imputed") == {"x1": frame.dropna(subset="y").x1.isna().sum()}


@pytest.mark.filterwarnings("ignore::gddist.DataWarning")
def test_missing_values_can_drop_rows_or_be_errors(fit, refusal):
    frame = with_categories(table(), zone=3)
    frame.loc[5::7, "x1"], frame.loc[8::11, "zone"] = np.nan, None
    run, whole = fit(frame, missing="drop"), frame.notna().all(axis=1)
    assert run.summary["rows"] == whole.sum()
    assert list(np.isnan(run.model.predict(frame))) == list(~whole)
    assert_fits(run, frame[whole], one_hot(frame[whole])[1], frame.y[whole])
    assert "'x1' is null in row 6 of" in refusal(frame, missing="error")


def test_a_weight_is_a_repeat_count_in_bins_levels_and_scales(fit):
    frame = with_categories(table(), zone=3).assign(w=lambda f: f.index % 4)
    frame.loc[::4, "zone"] = "weightless"
    settings = {"bins": {"x0": 5}, "interactions": ["zone", "x1"], "l2": 0.1}
    weighted, repeated = (
        fit(frame, weight="w", **settings),
        fit(frame.loc[frame.index.repeat(frame.w)], exclude="w", **settings),
    )
    assert weighted.model.coefficients == pytest.approx(repeated.model.coefficients, rel=1e-8)


def test_exposure_scales_the_prediction(fit):
    frame = table("poisson").assign(years=lambda f: (f.index % 4) / 2)
    frame.loc[frame.years == 0, "y"] = 0
    run, exposed = fit(frame, "poisson", exposure="years"), frame[frame.years > 0]
    same = fit(exposed.assign(years=np.log(exposed.years)), "poisson", offset="years")
    assert run.model.coefficients == pytest.approx(same.model.coefficients, abs=1e-4)
    assert run.model.predict(frame) == pytest.approx(
        frame.years * run.model.predict(frame.assign(years=1)), rel=1e-12, abs=0
    )


BAD = {
    "infinite": (lambda f: f.assign(x2=f.x2.mask(f.index == 9, -np.inf)), "squared", {}, "'x2' is -inf in row 10 of"),
    "infinite target": (lambda f: f.assign(y=f.y.mask(f.index == 9, np.inf)), "squared", {}, "'y' is inf"),
    "enormous": (lambda f: f.assign(x2=f.x2 * 1e200), "squared", {}, "'x2' has values too large"),
    "enormous target": (lambda f: f.assign(y=f.y * 1e200), "squared", {}, "'y'"),
    "negative count": (lambda f: f.assign(y=f.index - 2), "poisson", {}, "'y' is -2 in row 1 of"),
    "zero amount": (lambda f: f.assign(y=f.index), "gamma", {}, "positive targets"),
    "no claims": (lambda f: f.assign(y=0), "poisson", {}, "nothing to fit"),
    "text target": (lambda f: f.assign(y="a"), "squared", {}, "needs a number"),
    "one label": (lambda f: f.assign(y="a"), "logistic", {}, "two labels"),
    "three labels": (lambda f: f.assign(y=f.index % 3), "logistic", {}, "multinomial"),
    "absent label": (
        lambda f: f.assign(y=np.where(f.y > 0, "yes", "no")),
        "logistic",
        {"positive": "Yes"},
        "no training row",
    ),
    "negative weight": (lambda f: f.assign(w=f.index - 1), "squared", {"weight": "w"}, "'w' is -1"),
    "null weight": (lambda f: f.assign(w=f.x1.abs().mask(f.index == 3)), "squared", {"weight": "w"}, "'w' is null"),
    "null offset": (lambda f: f.assign(o=f.x1.mask(f.index == 3)), "squared", {"offset": "o"}, "'o' is null"),
    "claim without exposure": (lambda f: f.assign(y=1, e=f.index), "poisson", {"exposure": "e"}, "no exposure"),
    "misspelt column": (lambda f: f, "squared", {"exclude": "X1"}, "Did you mean 'x1'"),
    "idle pattern": (lambda f: f, "squared", {"exclude": "id_*"}, "data.exclude"),
    "bins of text": (lambda f: f.assign(t="a"), "squared", {"bins": {"t": 3}}, "bins need a number"),
    "bins left out": (lambda f: f, "squared", {"bins": {"x1": 3}, "features": "x0"}, "not a feature"),
    "nested feature": (lambda f: f.assign(n=[{"a": 1}] * len(f)), "squared", {"features": "n"}, "'n' is nested"),
    "no feature": (lambda f: f[["y"]], "squared", {}, "No column is left"),
    "all unlabelled": (lambda f: f.assign(y=np.nan), "squared", {}, "600 rows left out"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_columns_are_refused_by_name(refusal, case):
    change, loss, settings, expected = BAD[case]
    assert expected in refusal(change(table()), loss, **settings)


@pytest.mark.parametrize(
    ("limit", "loss", "way_out"),
    [("LEVELS", "squared", "data.hash"), ("COEFFICIENTS", "squared", "data.hash"), ("CLASSES", "multinomial", "Group")],
)
def test_a_limit_names_the_way_out(refusal, monkeypatch, limit, loss, way_out):
    monkeypatch.setattr(limits, limit, 50)
    assert way_out in refusal(pd.DataFrame({"k": SMALL.astype(str), "y": SMALL}), loss)


def test_a_table_in_memory_must_have_the_columns_and_types(fit):
    model = fit(table()).model
    with pytest.raises(gddist.InvalidInput, match="no column 'x3'"):
        model.predict(table().drop(columns="x3"))
    with pytest.raises(gddist.InvalidInput, match="'x3' is text"):
        model.predict(table().assign(x3="a"))
    assert len(model.predict(table()[:0])) == 0
