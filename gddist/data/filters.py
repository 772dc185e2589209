"""Conditions on columns. The same code tests values and builds the expressions that skip row groups."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.arrays import Mask
from gddist.data.types import Kind, kind_of, plain
from gddist.errors import InvalidInput
from gddist.job.values import Condition

_COMPARISONS = {"=": "equal", "==": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal"}
_COMPARISONS |= {">": "greater", ">=": "greater_equal"}


def holds(conditions: Sequence[Condition], table: pa.Table) -> Mask:
    """The rows that meet every condition. A comparison with a null is not met."""
    met = np.ones(table.num_rows, bool)
    for condition in conditions:
        column = table[condition[0]]
        tested = _test(condition, column.cast(plain(column.type)), plain(column.type))
        met &= np.asarray(pc.fill_null(tested, False))
    return met


def expression(conditions: Sequence[Condition], schema: pa.Schema) -> pc.Expression | None:
    """Leaves out the tests that NaN can pass, because a row group's statistics don't count NaN."""
    tests = [
        _test((name, operator, value), pc.field(name), plain(schema.field(name).type))
        for name, operator, value in conditions
        if schema.get_field_index(name) >= 0 and value is not None and operator not in ("!=", "not in")
    ]
    return functools.reduce(pc.and_kleene, tests) if tests else None


def _test(condition: Condition, column: Any, type_: pa.DataType) -> Any:
    name, operator, value = condition
    if value is None:
        missing = pc.is_null(column, nan_is_null=True)
        return pc.invert(missing) if operator == "!=" else missing
    if pa.types.is_null(type_):
        return pc.is_null(column) if operator == "not in" else pc.is_valid(column)
    try:
        values = _cast(value if isinstance(value, tuple) else (value,), type_)
        operand = column if values.type == type_ else column.cast(values.type, safe=False)
        if operator in _COMPARISONS:
            compare: Callable[..., Any] = getattr(pc, _COMPARISONS[operator])
            return compare(operand, values[0])
        found = pc.is_in(operand, values)
    except (pa.ArrowException, OverflowError):
        raise InvalidInput(
            f"Column {name!r} is {type_}, so it can't be compared with {value!r}. Give a value of the column's type."
        ) from None
    return pc.invert(found) if operator == "not in" else found


def _cast(values: tuple[Any, ...], type_: pa.DataType) -> pa.Array:
    texts = pa.array(
        [str(v).lower() if isinstance(v, bool) else v if v is None else str(v) for v in values], pa.string()
    )
    if kind_of(type_) is Kind.NUMBER and not pa.types.is_boolean(type_):
        texts = pc.replace_substring(pc.replace_substring(pc.utf8_lower(texts), "true", "1"), "false", "0")
    try:
        return texts.cast(pa.float32() if pa.types.is_float16(type_) else type_)
    except pa.ArrowInvalid:
        if kind_of(type_) is Kind.NUMBER:  # 2.5 against integers, or 1000 against int8
            return texts.cast(pa.float64())
        if getattr(type_, "tz", None):  # a time with no zone is in the column's zone
            return pc.assume_timezone(texts.cast(pa.timestamp(type_.unit)), type_.tz)
        raise
