"""The stored form of a model. Once released, these keys must keep their meaning."""

import json

import numpy as np
import pyarrow as pa
import pytest
from samples import spark_vectors

from gddist.model.fitted import FittedModel


def test_format_2(fit):
    n = np.arange(120)
    rows = pa.table(
        {
            "a": n % 4 * 1.0,
            "b": n % 5 * 1.0,
            "zone": np.where(n % 2, "n", "s"),
            "user": ["u"] * 120,
            "age": n,
            "dense": [[k % 2, k % 3] for k in n],
            "sparse": spark_vectors(np.eye(20)[n % 20], n >= 0),
            "y": n % 7,
        }
    )
    model = fit(
        rows, "logistic", l2=1, positive=[">", 3], filter=["age", ">=", 0], hash={"user": 2}, bins={"age": [50]},
        interactions=[["a", "b"], ["a", "zone"], ["zone", "user"]],
    ).model  # fmt: skip
    saved = json.loads(json.dumps(model.to_json()))
    assert list(saved) == ["format", "loss", "intercept", "coefficients", "constant_predictor", "encoding"]
    zone, user = {"kind": "plain", "column": "zone"}, {"kind": "hashed", "column": "user", "buckets": 2}
    age = {"kind": "binned", "column": "age", "edges": [50]}
    (bucket,) = (name[-1] for name in saved["coefficients"] if name.startswith("user=#"))
    assert saved["format"] == 2
    assert saved["encoding"] == {
        "terms": [
            {"kind": "number", "column": "a"},
            {"kind": "number", "column": "b"},
            {"kind": "category", "factors": [zone], "levels": [["n", "s"]]},
            {"kind": "category", "factors": [user], "levels": [[bucket]]},
            {"kind": "category", "factors": [age], "levels": [["(-inf, 50)", "[50, inf)"]]},
            {"kind": "dense_vector", "column": "dense", "length": 2},
            {"kind": "sparse_vector", "column": "sparse", "length": 20, "entries_per_row": 2},
            {"kind": "product", "columns": ["a", "b"], "fills": pytest.approx([1.5, 2])},
            {"kind": "number_by_category", "column": "a", "fill": 1.5, "factor": zone, "levels": [["n", "s"]]},
            {"kind": "category", "factors": [zone, user], "levels": [["n", "s"], [bucket, bucket]]},
        ],
        "loss": {"name": "logistic", "setting": 0},
        "target": "y",
        "positive": [">", 3],
        "weight": None,
        "offset": None,
        "exposure": None,
        "missing": "impute",
        "filter": [["age", ">=", 0]],
        "column_types": dict.fromkeys(["a", "b", "age", "y"], "number") | dict.fromkeys(["zone", "user"], "text"),
        "dense_means": pytest.approx([1.5, 2, 0.5, 1, 3]),
        "labels": None,
        "label_type": "integer",
    }
    assert FittedModel.from_json(saved).to_json() == saved
