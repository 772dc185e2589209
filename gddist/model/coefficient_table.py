"""coefficients.csv: the model for people, safe to open in a spreadsheet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gddist.core.arrays import Mask
from gddist.design.block import INTERCEPT
from gddist.model.fitted import FittedModel

# A spreadsheet runs a cell that starts with one of these, even after blanks or in its full-width form.
_FORMULA_START = r"^([\s\p{Z}\p{C}]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r\n])"


def _inert(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _FORMULA_START, r"'\1", max_replacements=1)


def coefficients_csv(model: FittedModel, notes: dict[str, Mask]) -> bytes:
    """The file's content. `notes` marks slots; where two mark the same one, the later wins."""
    encoding = model.encoding
    slots, labels = np.array([INTERCEPT, *encoding.names.values()]), encoding.class_names()
    rows = np.repeat(np.arange(len(slots)), len(labels))
    values, nothing = model.raw[slots].ravel(), np.full(len(rows), np.nan)
    note_numbers = np.zeros(encoding.slots, int)
    for number, marked in enumerate(notes.values(), 1):
        note_numbers[marked] = number
    with np.errstate(over="ignore"):
        ratios = nothing if encoding.design.family.link.is_linear else np.exp(values)
    numbers = {
        "value": values,
        "standard_error": model.errors.values[slots].ravel() if model.errors else nothing,
        "exp_value": ratios,
    }
    columns = {"name": _inert(pa.array(["(intercept)", *encoding.names], pa.large_string())).take(rows)}
    if len(labels) > 1:
        columns["label"] = _inert(pa.array(labels)).take(np.tile(np.arange(len(labels)), len(slots)))
    columns |= {name: pa.array(column, mask=~np.isfinite(column)) for name, column in numbers.items()}
    columns["note"] = pa.array([None, *notes], pa.string()).take(note_numbers[slots][rows])
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns), sink)
    return bytes(sink.getvalue())
