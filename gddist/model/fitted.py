"""A trained model: model.json, and prediction from it."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gddist.core.arrays import Floats
from gddist.core.errors import InvalidInput
from gddist.core.messages import nearest, printable
from gddist.core.notices import Counts, DataWarning, counted
from gddist.design.block import INTERCEPT
from gddist.design.compatibility import check_like_training
from gddist.design.encoding import Encoding
from gddist.design.raw_block import DecodedBatch
from gddist.model.encoding_json import encoding_from_json, encoding_to_json
from gddist.model.format_1 import upgraded_encoding
from gddist.model.json_columns import NamedRows, json_with_columns
from gddist.model.linear import Linear
from gddist.sources.batch import Batch, batch_rows
from gddist.sources.text import TEXT

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2


@dataclass(frozen=True)
class StandardErrors:
    kind: str
    values: Floats  # (slots, classes); NaN where there is none
    dispersion: float


@dataclass(frozen=True)
class FittedModel:
    encoding: Encoding
    raw: Floats  # (slots, classes), in the data's own units
    constant: Floats  # the constant model's predictor, by class
    errors: StandardErrors | None = None

    @property
    def intercept(self) -> Any:
        """A number; for multinomial, a number for each label."""
        return self._values(self.raw[[INTERCEPT]])[0]

    @property
    def coefficients(self) -> dict[str, Any]:
        return self._by_name(self.raw)

    @property
    def standard_errors(self) -> dict[str, Any] | None:
        return self._by_name(self.errors.values) if self.errors else None

    def _values(self, table: Floats) -> list[Any]:
        if self.encoding.classes == 1:
            return list(table[:, 0].tolist())
        labels = self.encoding.class_names()
        return [dict(zip(labels, row, strict=True)) for row in table.tolist()]

    def _by_name(self, table: Floats) -> dict[str, Any]:
        encoding = self.encoding
        return dict(zip(encoding.names.to_pylist(), self._values(table[encoding.named_slots]), strict=True))

    def _named_rows(self, table: Floats) -> NamedRows:
        return NamedRows(self.encoding.names, table[self.encoding.named_slots], self.encoding.class_names())

    @property
    def linear(self) -> Linear:
        return Linear(self.encoding.design.family, np.zeros(self.encoding.design.dense_slots), self.raw)

    def to_json(self) -> dict[str, Any]:
        return dict(json.loads(self.json_bytes()))

    def json_bytes(self) -> bytes:
        """The content of model.json."""
        saved = {"format": FORMAT, "loss": self.encoding.design.family.name, "intercept": self.intercept}
        saved |= {"coefficients": self._named_rows(self.raw)}
        if self.errors:
            saved |= {
                "standard_errors": self._named_rows(self.errors.values),
                "intercept_standard_error": self._values(self.errors.values[[INTERCEPT]])[0],
                "standard_error_kind": self.errors.kind,
                "dispersion": self.errors.dispersion,
            }
        saved |= {"constant_predictor": self.constant.tolist(), "encoding": encoding_to_json(self.encoding)}
        return json_with_columns(saved)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "FittedModel":
        stored = upgraded_encoding(saved["encoding"]) if saved["format"] == 1 else saved["encoding"]
        encoding = encoding_from_json(stored)
        labels = encoding.class_names()

        def table(intercept: Any, by_name: dict[str, Any]) -> Floats:
            in_order = pa.array(list(by_name), TEXT).equals(encoding.names)  # unless a tool has sorted the keys
            rows = [
                intercept,
                *(by_name.values() if in_order else map(by_name.__getitem__, encoding.names.to_pylist())),
            ]
            filled = np.zeros((encoding.slots, len(labels)))
            rows = [[row[label] for label in labels] for row in rows] if len(labels) > 1 else rows
            filled[np.r_[INTERCEPT, encoding.named_slots]] = np.array(rows, np.float64).reshape(len(rows), -1)
            return filled

        errors = None
        if "standard_errors" in saved:
            values = table(saved["intercept_standard_error"], saved["standard_errors"])
            errors = StandardErrors(saved["standard_error_kind"], values, saved["dispersion"])
        return cls(
            encoding, table(saved["intercept"], saved["coefficients"]), np.array(saved["constant_predictor"]), errors
        )

    def output_schema(self) -> pa.Schema:
        if self.encoding.classes == 1:
            return pa.schema({"prediction": pa.float64()})
        probabilities = {f"probability_{label}": pa.float64() for label in self.encoding.class_names()}
        return pa.schema({"prediction": self.encoding.label_values().type} | probabilities)

    def predictions(self, batch: Batch, counts: Counts) -> pa.Table:
        """Predicts each of the batch's rows, with null where `missing: drop` drops it."""
        rows = DecodedBatch(batch, self.encoding.design, labelled=False)
        counts += rows.counts
        eta = self.linear.predictors(self.encoding.finish(rows.raw_block(np.ones_like(rows.usable)), counts))
        with np.errstate(invalid="ignore"):
            means = self.encoding.design.family.link.mean(eta)
        means[:, np.flatnonzero(rows.exposure == 0)] = 0
        dropped = None if rows.usable.all() else ~rows.usable
        columns = [pa.array(mean, mask=dropped) for mean in means]
        if self.encoding.classes > 1:
            columns.insert(0, self.encoding.label_values().take(pa.array(eta.argmax(axis=0), mask=dropped)))
        return pa.table(columns, schema=self.output_schema())

    def predict(self, data: "pd.DataFrame | pa.Table") -> NDArray[Any]:
        """Each row's prediction: a mean, a probability, or for multinomial the likeliest label."""
        found: NDArray[Any] = self._predict_and_warn(data)["prediction"].to_numpy()
        return found

    def predict_table(self, data: "pd.DataFrame | pa.Table") -> pa.Table:
        """The columns that `gddist predict` writes."""
        return self._predict_and_warn(data)

    def _predict_and_warn(self, data: "pd.DataFrame | pa.Table") -> pa.Table:
        counts = Counts()
        tables = [self.predictions(batch, counts) for batch in _batches_in_memory(data, self.encoding)]
        for notice in counted(counts):
            warnings.warn(printable(notice.message), DataWarning, stacklevel=3)
        return pa.concat_tables([self.output_schema().empty_table(), *tables])


def _batches_in_memory(data: Any, encoding: Encoding) -> Iterator[Batch]:
    design, is_arrow = encoding.design, isinstance(data, pa.Table | pa.RecordBatch)
    given = {str(name): name for name in (data.column_names if is_arrow else data.columns)}
    if absent := [name for name in design.columns(labelled=False) if name not in given]:
        raise InvalidInput(f"The table has no column {absent[0]!r}, which the model needs. {nearest(absent[0], given)}")
    columns = {name: data[given[name]] for name in design.columns(labelled=False)}
    table = pa.table(
        columns if is_arrow else {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    )
    check_like_training(
        design,
        encoding.vocabularies,
        typed=lambda name: (table.schema.field(name).type, "the table"),
        has_values=lambda name: table[name].null_count < len(table),
        labelled=False,
    )
    step = batch_rows(design.row_bytes)
    for first in range(0, len(data), step):
        yield Batch(table.slice(first, step), np.arange(first, min(first + step, len(data))))
