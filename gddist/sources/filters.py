"""Conditions on columns. The same code tests values and builds the expressions that skip row groups.

NaN counts as null. A null meets only `== null`, `in` a list that has null, and `not in` any other list.
"""

import functools
import math
import operator as python_operators
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.core.arrays import Mask
from gddist.core.errors import InvalidInput
from gddist.options.values import Condition
from gddist.sources.operands import as_written, exact_number, exactly, neighbours, seconds_since_epoch
from gddist.sources.types import Kind, comparable, kind_of, plain

_ORDERINGS = {"<": python_operators.lt, "<=": python_operators.le, ">": python_operators.gt, ">=": python_operators.ge}
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_FRACTIONAL = re.compile(r"[-+]?(\d*\.\d+|\d+(\.\d*)?[eE][-+]?\d+)")
_EXAMPLES = {"date": "2025-01-31", "timestamp": "2025-01-31 09:30", "time": "09:30", "duration": "90s, 2h or 7d"}


def holds(conditions: Sequence[Condition], table: pa.Table, partitions: Collection[str] = ()) -> Mask:
    """The rows that meet every condition. `partitions` are the columns that folders name."""
    met = np.ones(table.num_rows, bool)
    for condition in conditions:
        column = table[condition[0]]
        type_ = plain(column.type)
        column = column.cast(comparable(type_))
        if pa.types.is_floating(type_):
            column = pc.if_else(pc.is_nan(column), None, column)
        if condition[0] in partitions and pa.types.is_string(type_):
            texts = [text for text in column.unique().to_pylist() if _text_meets(text, *condition[1:])]
            tested = pc.is_in(column, pa.array(texts, type_))
        else:
            tested = _test(condition, column, type_)
        met &= np.asarray(pc.fill_null(tested, False))
    return met


def expression(conditions: Sequence[Condition], schema: pa.Schema) -> pc.Expression | None:
    """A test of the conditions that a row group's statistics can rule out: none that NaN meets, as they omit it."""
    tests = []
    for name, operator, value in conditions:
        if schema.get_field_index(name) < 0 or operator in ("!=", "not in"):
            continue
        stored = schema.field(name).type
        type_ = plain(stored)
        needs_no_cast = comparable(type_) == stored or (pa.types.is_string(type_) and stored != pa.string_view())
        if needs_no_cast and not any(_is_missing(one, type_) for one in _listed(value)):
            tests.append(_test((name, operator, value), pc.field(name), type_))
    return functools.reduce(pc.and_kleene, tests) if tests else None


def _listed(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _is_missing(value: Any, type_: pa.DataType) -> bool:
    return value is None or (kind_of(type_) is Kind.NUMBER and str(value).lower() in ("nan", ".nan"))


def _test(condition: Condition, column: Any, type_: pa.DataType) -> Any:
    """Tests one condition. `column` is an array or an expression, of the comparable form of `type_`."""
    name, operator, value = condition
    operands = [one for one in _listed(value) if not _is_missing(one, type_)]
    matches_null = len(operands) < len(_listed(value))
    operand_type = type_ if pa.types.is_float16(type_) or pa.types.is_fixed_size_binary(type_) else comparable(type_)
    try:
        if pa.types.is_null(type_) or not operands:
            found = _never(column)
        elif operator in _ORDERINGS:
            return _ordered(column, operator, *neighbours(value, operand_type))
        else:
            values = [exactly(one, operand_type) for one in operands]
            found = _among(column, [one.cast(comparable(type_)) for one in values if one is not None])
    except (ValueError, pa.ArrowException):
        raise _incomparable(name, type_, value) from None
    if operator in _ORDERINGS:
        return found
    if matches_null:
        found = pc.or_kleene(found, pc.is_null(column))
    if operator == "!=":
        return pc.and_kleene(pc.invert(found), pc.is_valid(column))
    return pc.invert(found) if operator == "not in" else found


def _never(column: Any) -> Any:
    return pc.and_kleene(pc.is_null(column), pc.is_valid(column))


def _among(column: Any, values: list[pa.Scalar]) -> Any:
    if not values:
        return _never(column)
    type_ = values[0].type
    if pa.types.is_floating(type_) and any(one.as_py() == 0 for one in values):  # is_in tells −0.0 from 0.0
        values = [*values, pa.scalar(0.0, type_), pa.scalar(-0.0, type_)]
    if len(values) == 1:
        return pc.and_kleene(pc.equal(column, values[0]), pc.is_valid(column))
    return pc.is_in(column, pa.array(values, type_))


def _ordered(column: Any, operator: str, below: pa.Scalar | None, above: pa.Scalar | None) -> Any:
    """No value of the column lies between `below` and `above`, and the operand does."""
    compare, bound, true_if_unbounded = {
        "<": (pc.less, above, True),
        "<=": (pc.less_equal, below, False),
        ">": (pc.greater, below, True),
        ">=": (pc.greater_equal, above, False),
    }[operator]
    if bound is None:
        return pc.is_valid(column) if true_if_unbounded else _never(column)
    return compare(column, bound.cast(comparable(bound.type)))


def _incomparable(name: str, type_: pa.DataType, value: Any) -> InvalidInput:
    if type_.num_fields:
        return InvalidInput(f"Column {name!r} is {kind_of(type_)}, so it can be compared only with null.")
    example = next((f", such as {text}" for start, text in _EXAMPLES.items() if str(type_).startswith(start)), "")
    return InvalidInput(
        f"Column {name!r} is {type_}, so it can't be compared with {value!r}. "
        f"Give a value of the column's type{example}."
    )


def _text_meets(text: str | None, operator: str, value: Any) -> bool:
    """A folder's name is compared as the operand's type. One that isn't of that type meets what a null does."""
    if operator in ("in", "not in"):
        found = any(_text_meets(text, "==", one) for one in value)
        return found if operator == "in" else not found
    if value is None:
        return text is not None if operator == "!=" else text is None
    compare = _ORDERINGS.get(operator, python_operators.ne if operator == "!=" else python_operators.eq)
    parse = _parser(value, ordering=operator in _ORDERINGS)
    try:
        return text is not None and bool(compare(parse(text), parse(as_written(value))))
    except (ValueError, KeyError):
        return False


def _parser(operand: Any, ordering: bool) -> Callable[[str], Any]:
    """A job keeps dates, and numbers such as 5.50, as the text that was typed."""
    if isinstance(operand, bool):
        return lambda text: {"false": False, "true": True}[text.lower()]
    if isinstance(operand, int | float) and not math.isnan(operand):
        return exact_number
    if ordering and _FRACTIONAL.fullmatch(str(operand)):
        return exact_number
    if _DATE.fullmatch(str(operand)):
        return functools.partial(seconds_since_epoch, zone="UTC")
    return str
