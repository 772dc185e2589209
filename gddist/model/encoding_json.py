"""An encoding as model.json stores it. The keys are written out here, so that no renamed attribute changes them."""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from gddist.design.design import Design, MissingPolicy
from gddist.design.encoding import Encoding, LabelType
from gddist.design.levels import Vocabulary
from gddist.design.terms.registry import TERMS
from gddist.design.terms.term import LevelTerm, Term
from gddist.families.registry import FAMILIES
from gddist.options.sections import Test
from gddist.options.values import Filter
from gddist.sources.text import TEXT
from gddist.sources.types import LogicalType


def encoding_to_json(encoding: Encoding) -> dict[str, Any]:
    """For `json_with_columns`: the levels are left as Arrow arrays."""
    design = encoding.design
    return {
        "terms": [_term_to_json(term, encoding.vocabularies.get(term)) for term in design.terms],
        "loss": {"name": design.family.name, "setting": design.family.setting},
        "target": design.target,
        "positive": TypeAdapter(Test | None).dump_python(design.positive, mode="json"),
        "weight": design.weight,
        "offset": design.offset,
        "exposure": design.exposure,
        "missing": design.missing,
        "filter": TypeAdapter(Filter).dump_python(design.filter, mode="json"),
        "column_types": {name: type_.value for name, type_ in design.column_types.items()},
        "dense_means": encoding.means[1:].tolist(),
        "labels": encoding.labels.labels[0].to_pylist() if encoding.labels else None,
        "label_type": encoding.label_type,
    }


def _term_to_json(term: Term, vocabulary: Vocabulary | None) -> dict[str, Any]:
    saved = {"kind": term.kind, **term.to_json()}
    if vocabulary is not None:
        saved["levels"] = list(vocabulary.labels)
    return saved


def encoding_from_json(saved: dict[str, Any]) -> Encoding:
    terms = tuple(TERMS[term["kind"]].from_json(term) for term in saved["terms"])
    design = Design(
        terms=terms,
        target=saved["target"],
        family=FAMILIES[saved["loss"]["name"]](saved["loss"]["setting"]),
        positive=TypeAdapter(Test | None).validate_python(saved["positive"]),
        weight=saved["weight"],
        offset=saved["offset"],
        exposure=saved["exposure"],
        missing=TypeAdapter(MissingPolicy).validate_python(saved["missing"]),
        filter=TypeAdapter(Filter).validate_python(saved["filter"]),
        column_types={name: LogicalType(type_) for name, type_ in saved["column_types"].items()},
    )
    vocabularies: dict[Term, Vocabulary] = {
        term: _vocabulary(own["levels"])
        for term, own in zip(terms, saved["terms"], strict=True)
        if isinstance(term, LevelTerm)
    }
    return Encoding(
        design,
        means=np.array([0.0, *saved["dense_means"]], np.float64),
        vocabularies=vocabularies,
        labels=_vocabulary([saved["labels"]]) if saved["labels"] else None,
        label_type=TypeAdapter(LabelType).validate_python(saved["label_type"]),
    )


def _vocabulary(columns: list[list[str | None]]) -> Vocabulary:
    return Vocabulary([pa.array(texts, TEXT) for texts in columns])
