"""gddist init: the job that it writes, and that the job runs."""

import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from samples import table, write

import gddist
from gddist.authoring.init import write_job
from gddist.job import yaml_text
from gddist.job.load import load_job

ROWS = 1200
ODD = ["no", "null", "007", "1e3", "a: b", "#", "x*", "x[0]", "- a", " pad ", "it's", '"', "\\n", "größe", "~", "<<"]
ODD += ["a\nmodel: {l2: 1}", "a\rb", "a\x85b", "a\u2028b", "\x1b[2J", "\ufeff", "{a}", "a, b", "*a", "!", "\U0001f600"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def init(folder):
    """The text of the job for some tables, each a dict of columns."""

    def text(*parts, target="y", **options):
        write_job([str(folder([pa.table(part) for part in parts], **options))], target, "job.yaml")
        return Path("job.yaml").read_text("utf-8")

    return text


def draws(seed=0):
    return np.random.default_rng(seed)


def columns(**more):
    return {"x": draws(1).normal(size=ROWS), "y": draws(2).normal(size=ROWS)} | more


def line_of(name, text):
    return next(line for line in text.split("\n") if f"- {name} " in f"{line} ")


TARGETS = {
    "measurements": ("squared", draws().normal(size=ROWS)),
    "whole prices": ("squared", draws().lognormal(12, 1, ROWS).round()),
    "ratings": ("squared", draws().integers(1, 6, ROWS)),
    "dates": ("squared", draws().integers(0, 999, ROWS).astype("datetime64[D]")),
    "booleans": ("logistic", draws().random(ROWS) < 0.3),
    "signs with gaps": ("logistic", draws().choice([-1, 1, np.nan], ROWS)),
    "words": ("logistic", draws().choice(["no", "yes\nmodel: 1"], ROWS)),
    "a label seen once": ("multinomial", ["c", *draws().choice(["a", "b"], ROWS - 1)]),
    "numbered classes": ("multinomial", draws().integers(0, 4, ROWS)),
    "a saved category": ("multinomial", pa.array(draws().choice([10, 20, 50], ROWS)).dictionary_encode()),
    "rare counts": ("poisson", draws().poisson(0.2, ROWS)),
    "counts as floats": ("poisson", draws().poisson(3, ROWS).astype(float)),
    "claim amounts": ("tweedie", draws().gamma(draws(3).poisson(0.5, ROWS), 900)),
}


@pytest.mark.parametrize("case", TARGETS)
def test_the_loss_suits_the_target_and_the_job_runs(init, case):
    loss, y = TARGETS[case]
    init(columns(y=y))
    summary = gddist.submit("job.yaml").summary
    assert (summary["loss"], summary["state"]) == (loss, "succeeded")
    assert bool(summary["validation_metrics"]) == (case not in ("a label seen once", "signs with gaps"))


def test_ids_are_commented_out_and_codes_pointed_out(init):
    rng = draws()
    ids = {
        "counter": rng.permutation(ROWS),
        "IDpol": rng.integers(0, 10**9, ROWS).astype(float),
        "order_no": rng.integers(0, 10**9, ROWS),
        "ticket": np.cumsum(rng.integers(1, 99, ROWS)),
        "digest": rng.integers(0, 2**63, ROWS),
        "email": [f"{n}@example.com" for n in range(ROWS)],
    }
    amounts = {name: rng.integers(0, 10**8, ROWS) for name in ("paid", "VALID", "number_of_views")}
    plain = amounts | {"flag": rng.integers(0, 2, ROWS), "colour": rng.choice(["red", "blue"], ROWS)}
    codes = {"grade": rng.integers(1, 9, ROWS), "zip": rng.integers(10_000, 10_050, ROWS)}
    text = init(columns(**ids, **plain, **codes))
    assert load_job("job.yaml").data.features == ("x", *plain, *codes)
    assert all("# - " in line_of(name, text) and "an id" in line_of(name, text) for name in ids)
    assert [name for name in (*plain, *codes) if "codes" in line_of(name, text)] == list(codes)

    assert {"zip=10007", "grade", "paid"} < set(gddist.submit("job.yaml").model.coefficients)


def test_ids_that_repeat_are_categories_and_text_dates_are_left_out(init):
    rng = draws()
    ids = {name: rng.integers(0, 224, ROWS) for name in ("PULocationID", "flight", "FlightNum", "userId", "store_no")}
    amounts = {name: rng.integers(0, 224, ROWS) for name in ("n_user", "flight_count", "distance", "num_of_store")}
    days = np.datetime64("2020-01-01") + rng.integers(0, 90, ROWS)
    formats = {"iso": "%Y-%m-%d", "us": "%m/%d/%Y", "stamp": "%Y-%m-%dT%H:%M:%SZ", "spelt": "%d-%b-%Y"}
    dates = {name: [day.strftime(form) for day in days.tolist()] for name, form in formats.items()}
    text = init(columns(**ids, **amounts, **dates))
    data = load_job("job.yaml").data
    assert (data.features, data.categorical, data.hash) == (("x", *ids, *amounts), tuple(ids), {})
    assert all("dates stored as text" in line_of(name, text) for name in dates)


def test_levels_are_counted_in_all_rows_and_hashed_only_above_the_limit(init, monkeypatch):
    monkeypatch.setattr("gddist.core.limits.LEVELS", 120_000)
    rng, rows = draws(), 300_000
    ids = {
        "user_id": rng.integers(0, 100_000, rows),
        "item_id": rng.integers(0, 200_000, rows),
        "row_id": np.arange(rows),
    }
    init(ids | {"y": rng.normal(size=rows)})
    data = load_job("job.yaml").data
    assert (data.features, data.categorical, list(data.hash)) == (("user_id", "item_id"), ("user_id",), ["item_id"])


def test_columns_that_would_fail_the_run_are_left_out(init):
    shared = columns(
        vector=draws().normal(size=(ROWS, 2)).tolist(),
        infinite=[np.inf] + [1.0] * (ROWS - 1),
        huge=draws().normal(size=ROWS) * 1e200,
        ragged=[[1.0] * (1 + n % 2) for n in range(ROWS)],
        nested=[{"a": 1}] * ROWS,
        empty=pa.nulls(ROWS, pa.list_(pa.float32())),
        latin=pa.array([b"\xf6"] * ROWS).view(pa.string()),
    ) | {"": np.ones(ROWS)}
    text = init(shared | {"changed": ["a"] * ROWS, "added": np.ones(ROWS)}, shared | {"changed": np.ones(ROWS)})
    assert list(gddist.submit("job.yaml").model.coefficients) == ["x", "vector[0]", "vector[1]"]
    assert "unequal length" in line_of("ragged", text)


def test_a_table_with_no_usable_feature_gets_an_intercept(init):
    init({"id": np.arange(20), "y": np.arange(20) / 2})
    model = gddist.submit("job.yaml").model
    assert (model.coefficients, model.intercept) == ({}, pytest.approx(4.75))


def test_a_wide_table_gets_a_short_job(init):
    text = init({f"x{n}": draws(n).normal(size=60) for n in range(300)} | {"id": np.arange(60), "y": np.arange(60) / 7})
    data = load_job("job.yaml").data
    assert (data.features, data.exclude) == (None, ("id",))
    assert text.count("\n") < 15


def test_a_sample_reaches_across_sorted_data(init):
    rows = 2_400_000  # the last label starts beyond as many rows as are sampled
    labels = pa.array(["a", "b", "c"]).take(np.repeat([0, 1, 2], [1_100_000, 1_100_000, 200_000]))
    text = init({"x": draws().random(rows, "f4"), "y": labels, "row_id": np.arange(rows)}, row_group_size=50_000)
    job = load_job("job.yaml")
    assert (job.model.loss, job.data.features) == ("multinomial", ("x",))
    assert "a sample of the 2,400,000 rows" in text


def test_any_name_stays_text(init):
    kept = {name: draws(n).integers(0, 5, ROWS) for n, name in enumerate(ODD)}
    left_out = {f"{name}\n": np.arange(ROWS) for name in ODD}
    text = init(kept | left_out | {"y\n": draws().choice(ODD[-11:-9], ROWS)}, target="y\n")
    assert text.replace("\n", "").isprintable()
    assert yaml.safe_load(text)["data"]["features"] == ODD
    run = gddist.submit("job.yaml")
    assert list(run.model.coefficients) == ODD
    assert load_job(f"{run.folder.url}/job.yaml").data.features == tuple(ODD)

    Path("job.yaml").write_text(text.replace("# categorical", "categorical").replace("# - ", "- "), "utf-8")
    data = load_job("job.yaml").data
    assert (data.features, data.categorical) == ((*kept, *left_out), tuple(kept))


def test_random_text_survives_being_written():
    rng = random.Random(0)
    parts = [*ODD, *" \t\0\xa0-.:/=_?%@&|>`aeEyY01٣²", "True", "inf", ".inf", "../"]
    texts = ["".join(rng.choices(parts, k=rng.randint(1, 3))) for _ in range(1500)]
    inline = list(map(yaml_text.inline, texts))
    block = "".join(f"- {text}  # {text}\n" for text in inline)
    for document in (block, f"[{', '.join(inline)}]", yaml_text.dump(texts)):
        assert yaml_text.parse(document, "test").value == texts
    assert yaml.safe_load(block) == texts


@pytest.mark.parametrize(
    ("data", "output", "written"),
    [
        ("rows", "jobs/new/a.yaml", "../../rows"),
        ("rows/*.parquet", "a.yaml", "rows/*.parquet"),
        ("{here}/rows", "a.yaml", "rows"),
        ("{here}/rows", "jobs/a.yaml", "{here}/rows"),
        ("rows", "link/a.yaml", "{here}/rows"),
        ("./~", "a.yaml", "./~"),
        ("1.10", "a.yaml", "1.10"),
        ("a: [b] #c\n", "a.yaml", "a: [b] #c\n"),
    ],
)
def test_the_path_is_right_from_the_job_file(tmp_path, data, output, written):
    data, written = data.format(here=tmp_path), written.format(here=tmp_path)
    write(tmp_path / data.removesuffix("*.parquet"), table())
    Path("far/away").mkdir(parents=True)
    Path("link").symlink_to("far/away")
    write_job([data], "y", output)
    assert yaml.safe_load(Path(output).read_text())["data"]["path"] == written
    assert load_job(Path(output).resolve()).data.path == (str(tmp_path / data),)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (np.ones(ROWS), "is always '1'"),
        (pa.nulls(ROWS), "has no values"),
        ([np.inf, *range(ROWS - 1)], "infinite"),
        ([[1.0]] * ROWS, "a list of numbers"),
        ([f"user {n}" for n in range(ROWS)], "too many labels"),
        (draws().normal(size=ROWS).round(2).astype(str), "numbers as text"),
    ],
)
def test_a_target_that_cannot_be_learned_is_refused(init, y, expected):
    with pytest.raises(gddist.InvalidInput, match=f"--target: column 'y'.*{expected}"):
        init(columns(y=y))
    assert not Path("job.yaml").exists()


@pytest.mark.parametrize(
    ("data", "target", "output", "expected"),
    [
        ("rows", "Y", "job.yaml", "Did you mean 'y'"),
        ("absent", "y", "job.yaml", "no files at"),
        ("none.parquet", "y", "job.yaml", "no rows"),
        ("caf\udce9", "y", "job.yaml", "not UTF-8"),
        ("rows", "y", "rows", "should be a local file"),
        ("rows", "y", "new/", "should be a local file"),
        ("rows", "y", "none.parquet", "--overwrite"),
        ("rows", "y", "none.parquet/job.yaml", "Can't write"),
    ],
)
def test_a_wrong_argument_is_named(data, target, output, expected):
    write(Path("rows"), table())
    pq.write_table(pa.table(columns()).slice(0, 0), "none.parquet")
    with pytest.raises(gddist.InvalidInput, match=expected):
        write_job([data], target, output)


def test_the_command_replaces_a_file_only_when_asked(command):
    for year in (2024, 2025):
        write(Path(f"rows/year={year}"), table("logistic", seed=year).assign(id=range(600 * year, 600 * year + 600)))
    Path("my job.yaml").write_text("mine")
    arguments = ("init", "rows", "--target", "y", "--output", "my job.yaml", "--set", "cluster.threads=3")
    command(*arguments, status=2)
    assert Path("my job.yaml").read_text() == "mine"
    said = command(*arguments, "--overwrite").stdout
    assert "left out    id\n" in said
    assert "gddist submit 'my job.yaml'" in said
    plan = json.loads(command("validate", "my job.yaml", "--json").stdout)
    assert (plan["threads"], plan["features"][-2:]) == (3, ["x4", "year"])
