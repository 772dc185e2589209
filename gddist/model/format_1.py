"""Rewrites the `encoding` of a model.json in format 1 as format 2. The rest of the file is the same in both."""

import re
from typing import Any

from gddist.sources.types import LogicalType

Json = dict[str, Any]

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


def upgraded_encoding(old: Json) -> Json:
    levels = iter(old["levels"])
    terms = [_term(term, old.get("fills", {})) for term in old["terms"]]
    for term, was in zip(terms, old["terms"], strict=True):
        if "factors" in was:
            term["levels"] = next(levels, None)
    return {
        "terms": terms,
        "loss": {"name": old["loss"]["name"], "setting": old["loss"].get("setting", 0.0)},
        **{key: old.get(key) for key in ("positive", "weight", "offset", "exposure")},
        **{key: old[key] for key in ("target", "labels", "label_type")},
        "missing": old.get("missing", "impute"),
        "filter": old.get("filter", []),
        "column_types": _column_types(old, terms),
        "dense_means": old["means"],
    }


def _term(old: Json, fills: dict[str, float]) -> Json:
    if "vector" in old:
        vector = {"column": old["vector"], "length": old.get("width", 1)}
        if "stored_values" in old:
            return {"kind": "sparse_vector", **vector, "entries_per_row": old["stored_values"]}
        return {"kind": "dense_vector", **vector}
    numbers, factors = old.get("numbers", []), [_factor(factor) for factor in old.get("factors", [])]
    if not numbers:
        return {"kind": "category", "factors": factors}
    if factors:
        return {"kind": "number_by_category", "column": numbers[0], "fill": fills[numbers[0]], "factor": factors[0]}
    if len(numbers) == 1:
        return {"kind": "number", "column": numbers[0]}
    return {"kind": "product", "columns": numbers, "fills": [fills[name] for name in numbers]}


def _factor(old: Json) -> Json:
    if "edges" in old:
        return {"kind": "binned", **old}
    return {"kind": "hashed" if "buckets" in old else "plain", **old}


def _column_types(old: Json, terms: list[Json]) -> dict[str, LogicalType]:
    """Format 1 records none, but a level that is no plain integer shows that a partition was read as text."""
    names = [old.get(role) for role in ("target", "weight", "offset", "exposure")]
    names += [condition[0] for condition in old.get("filter", [])]
    texts = []
    for was, term in zip(old["terms"], terms, strict=True):
        names += [was.get("vector"), *was.get("numbers", [])]
        for factor, levels in zip(was.get("factors", []), term.get("levels", []), strict=True):
            names.append(factor["column"])
            if "edges" not in factor and not all(text is None or _PLAIN_INTEGER.fullmatch(text) for text in levels):
                texts.append(factor["column"])
    unrecorded = {name: LogicalType.UNRECORDED for name in names if name is not None}
    return unrecorded | dict.fromkeys(texts, LogicalType.TEXT)
