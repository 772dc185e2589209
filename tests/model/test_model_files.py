"""model.json and coefficients.csv are written from columns, a part at a time."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pytest
from pydantic_core import to_json

from gddist.design.names import made_unique
from gddist.model.fitted import FittedModel
from gddist.model.json_columns import NamedRows, json_with_columns

AWKWARD = ['a"b', "c\\d", "e\nf", "\x00\x1f\x7f", "", "é→😀", "g,h"]


@pytest.mark.parametrize(("count", "labels"), [(70_000, [""]), (30_000, ["x", 'y"', "z"]), (0, [""])])
def test_columns_are_written_as_lists_and_dicts_would_be(count, labels):
    names = [f"{AWKWARD[n % 7]}{n}" for n in range(count)]
    rows = np.frombuffer(np.random.default_rng(0).bytes(8 * count * len(labels))).reshape(count, len(labels)).copy()
    rows.ravel()[:6] = [0.0, -0.0, 3.0, 5e-324, np.nan, -np.inf][: rows.size]
    values = [dict(zip(labels, row, strict=True)) if len(labels) > 1 else row[0] for row in rows.tolist()]
    texts = [*names, None, ""][: 2 * count]
    plain = {"a": dict(zip(names, values, strict=True)), "b": [{"c": [texts, texts]}], "d": 1}
    columns = {
        "a": NamedRows(pa.array(names, pa.large_string()), rows, labels),
        "b": [{"c": [pa.array(texts, pa.large_string())] * 2}],
        "d": 1,
    }
    assert json_with_columns(columns).split(b"\n") == (to_json(plain, indent=2, inf_nan_mode="null") + b"\n").split(
        b"\n"
    )


def test_a_later_name_gives_way():
    names = pa.array(["a", "b", "a'", "a", "a'", "c'", "c"], pa.large_string())
    assert made_unique(names).to_pylist() == ["a", "b", "a'", "a''", "a'''", "c'", "c"]


def test_both_files_hold_every_coefficient_of_a_wide_model(fit):
    n = np.arange(50_000)
    rows = pa.table({"user": [f"{AWKWARD[k % 3]}{k // 6}" for k in n], "y": np.array(["p", "q", "r"])[n // 7 % 3]})
    run = fit(rows, "multinomial", l2=0.1)
    saved = json.loads(run.folder.read("model.json"))
    assert set(saved["coefficients"]) == {f"user={user}" for user in rows["user"].to_pylist()}
    by_name = {"(intercept)": saved["intercept"]} | saved["coefficients"]
    listed = csv.DictReader(io.StringIO(run.folder.read("coefficients.csv").decode()))
    expected = [(name, *pair) for name, values in by_name.items() for pair in values.items()]
    assert [(row["name"], row["label"], float(row["value"])) for row in listed] == expected
    reordered = json.loads(json.dumps(saved, sort_keys=True)) | {"coefficients": dict(reversed(by_name.items()))}
    assert FittedModel.from_json(reordered).coefficients == saved["coefficients"]
