"""The kinds of value in a job file, each accepted as people type it."""

import datetime
import math
import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

T = TypeVar("T")

SECONDS = {"ms": 1e-3, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
LEAST_MEMORY = "500MB"
AMOUNT = r"\d+\.?\d*(?:[eE]\+?\d+)?|\.\d+"


def _quantity(text: str, units: dict[str, Any], example: str) -> float:
    match = re.fullmatch(rf"({AMOUNT}) *([a-z]*)", text.strip().lower())
    if not match or match[2] not in units or not 0 < float(match[1]) < math.inf:
        raise ValueError(f"should be a positive amount such as {example}")
    return float(match[1]) * float(units[match[2]])


def seconds(text: str) -> float:
    return _quantity(text, SECONDS, "90s, 10m or 2h")


def byte_count(text: str) -> int:
    return int(_quantity(text, BYTES, "800MB or 2GB"))


def duration(text: str) -> str:
    seconds(text)
    return text


def memory(text: str) -> str:
    if byte_count(text) < byte_count(LEAST_MEMORY):
        raise ValueError(f"should be at least {LEAST_MEMORY}, with its unit, such as 2GB")
    return text


def as_text(value: Any) -> Any:
    if value is None:
        raise ValueError("should be text: put it in quotes")
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | datetime.date) else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def as_rows(value: Any) -> Any:
    """One row, written without its outer brackets."""
    rows = as_list(value)
    return [rows] if rows and not isinstance(rows[0], list | tuple) else rows


def folded(value: Any) -> Any:
    return " ".join(value.lower().split()) if isinstance(value, str) else value


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_plain(item) for item in value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if not isinstance(value, str | int | float | None):
        raise ValueError("should be text, a number, true, false, a date or a list of those")
    return value


def _three_parts(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise ValueError('should be [column, operator, value], such as [year, ">=", 2020]')
    return value


def fitting_operand(test: tuple[Any, ...]) -> tuple[Any, ...]:
    *_, operator, value = test
    if operator in ("in", "not in"):
        return (*test[:-1], tuple(as_list(value)))
    if isinstance(value, tuple):
        raise ValueError(f"{operator} takes one value; use in for a list")
    if value is None and operator not in ("=", "==", "!="):
        raise ValueError(f"{operator} can't compare with null")
    return test


Text = Annotated[str, BeforeValidator(as_text), Field(min_length=1)]
Number = Annotated[float, BeforeValidator(_not_boolean), Field(allow_inf_nan=False)]
NonNegative = Annotated[Number, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
Fraction = Annotated[Number, Field(gt=0, lt=1)]
Whole = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0, lt=2**63)]
Count = Annotated[Whole, Field(ge=1)]
Duration = Annotated[Text, AfterValidator(duration)]
Memory = Annotated[Text, AfterValidator(memory)]
Many = Annotated[tuple[T, ...], BeforeValidator(as_list)]
Rows = Annotated[tuple[T, ...], BeforeValidator(as_rows)]
AnyCase = Annotated[T, BeforeValidator(folded)]
Operator = AnyCase[Literal["=", "==", "!=", "<", "<=", ">", ">=", "in", "not in"]]
Operand = Annotated[Any, AfterValidator(_plain)]
Condition = Annotated[tuple[Text, Operator, Operand], BeforeValidator(_three_parts), AfterValidator(fitting_operand)]
Filter = Rows[Condition]
