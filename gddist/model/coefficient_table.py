"""coefficients.csv: the model for people, safe to open in a spreadsheet."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gddist.core.arrays import Ints, Mask
from gddist.design.block import INTERCEPT
from gddist.model.fitted import FittedModel
from gddist.sources.text import TEXT, joined

# A spreadsheet runs a cell that starts with one of these, even after blanks or in its full-width form.
_FORMULA_START = r"^([\s\p{Z}\p{C}]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r\n])"
_ROWS_AT_ONCE = 1 << 16


def _inert(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, _FORMULA_START), joined("'", texts), texts)


def coefficients_csv(model: FittedModel, notes: dict[str, Mask]) -> bytes:
    """The file's content. `notes` marks slots; where two mark the same one, the later wins."""
    encoding = model.encoding
    names = pa.chunked_array([["(intercept)"], encoding.names], TEXT)
    slots, note_numbers = np.r_[INTERCEPT, encoding.named_slots], np.zeros(encoding.slots, np.uint8)
    for number, marked in enumerate(notes.values(), 1):
        note_numbers[marked] = number
    texts, step, file = pa.array([None, *notes], pa.string()), _ROWS_AT_ONCE // encoding.classes, io.BytesIO()
    for first in range(0, len(slots), step):
        own = slots[first : first + step]
        table = _table(model, own, names.slice(first, step).combine_chunks(), texts.take(note_numbers[own]))
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not first))
    return file.getvalue()


def _table(model: FittedModel, slots: Ints, names: pa.Array, notes: pa.Array) -> pa.Table:
    """A row for each of those slots and each class."""
    encoding, labels = model.encoding, model.encoding.class_names()
    rows = np.repeat(np.arange(len(slots)), len(labels))
    values, nothing = model.raw[slots].ravel(), np.full(len(rows), np.nan)
    with np.errstate(over="ignore"):
        ratios = nothing if encoding.design.family.link.is_linear else np.exp(values)
    numbers = {
        "value": values,
        "standard_error": model.errors.values[slots].ravel() if model.errors else nothing,
        "exp_value": ratios,
    }
    columns = {"name": _inert(names).take(rows)}
    if len(labels) > 1:
        columns["label"] = _inert(pa.array(labels, TEXT)).take(np.tile(np.arange(len(labels)), len(slots)))
    columns |= {name: pa.array(column, mask=~np.isfinite(column)) for name, column in numbers.items()}
    return pa.table(columns | {"note": notes.take(rows)})
