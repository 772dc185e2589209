"""Reads a value that was written as text, such as a filter's operand or a folder's name, as a column's type."""

import datetime
import math
import re
import uuid
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.options.values import AMOUNT, SECONDS
from gddist.sources.types import TICKS_PER_SECOND

_EPOCH = datetime.datetime(1970, 1, 1)
_SECONDS_PER_DAY = 86_400
_BEYOND_ANY_COLUMN = 100  # a power of ten
_FRACTION_OF_SECOND = re.compile(r"(?<=:\d\d)[.,](\d+)")


def as_written(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def neighbours(value: Any, type_: pa.DataType) -> tuple[pa.Scalar | None, pa.Scalar | None]:
    """The values of the type just below and above `value`: equal if it is one of them, None beyond the type's range.

    Raises ValueError if `value` is of another kind.
    """
    text = as_written(value)
    if pa.types.is_floating(type_):
        with np.errstate(over="ignore"):  # 0.3 stands for the float32 nearest to it
            nearest = pa.scalar(type_.to_pandas_dtype()(float(_numeral(text))), type_)
        return nearest, nearest
    if type_ in (pa.string(), pa.binary(), pa.large_binary()):
        return pa.scalar(text, type_), pa.scalar(text, type_)
    if pa.types.is_fixed_size_binary(type_):
        content = pa.scalar(_bytes(text, type_.byte_width), pa.large_binary())
        return content, content
    ticks, (least, greatest) = _ticks(text, type_), _range(type_)
    below = _scalar(min(math.floor(ticks), greatest), type_) if ticks >= least else None
    above = _scalar(max(math.ceil(ticks), least), type_) if ticks <= greatest else None
    return below, above


def exactly(value: Any, type_: pa.DataType) -> pa.Scalar | None:
    """None if the value falls between two of the type's."""
    below, above = neighbours(value, type_)
    return below if below is not None and (below is above or below == above) else None


def _numeral(text: str) -> str:
    return {"true": "1", "false": "0"}.get(text.lower(), text).replace(".inf", "inf")


def _bytes(text: str, width: int) -> bytes:
    if width == 16:
        with suppress(ValueError):
            return uuid.UUID(text).bytes
    return text.encode()


def _ticks(text: str, type_: pa.DataType) -> Fraction:
    """In the units that the type counts."""
    if pa.types.is_integer(type_) or pa.types.is_boolean(type_):
        return exact_number(_numeral(text))
    if pa.types.is_decimal(type_):
        return exact_number(_numeral(text)) * Fraction(10) ** int(type_.scale)
    if pa.types.is_date32(type_):
        return seconds_since_epoch(text) / _SECONDS_PER_DAY
    if pa.types.is_date64(type_):
        return seconds_since_epoch(text) * 1000
    if pa.types.is_timestamp(type_):
        return seconds_since_epoch(text, type_.tz) * TICKS_PER_SECOND[type_.unit]
    if pa.types.is_time(type_):
        return seconds_since_epoch(f"1970-01-01T{text}") * TICKS_PER_SECOND[type_.unit]
    if pa.types.is_duration(type_):
        return _duration(text) * TICKS_PER_SECOND[type_.unit]
    raise ValueError(text)


def exact_number(text: str) -> Fraction:
    """With no rounding, so that long ids compare exactly."""
    rounded = float(text)
    if math.isnan(rounded):
        raise ValueError(text)
    if abs(rounded) > 10.0**_BEYOND_ANY_COLUMN:
        return Fraction(math.copysign(10.0**_BEYOND_ANY_COLUMN, rounded))
    return Fraction(Decimal(text)) if rounded else Fraction(0)


def seconds_since_epoch(text: str, zone: str | None = None) -> Fraction:
    """A time that names no zone is in `zone`. Without a `zone` it must name none."""
    digits = _FRACTION_OF_SECOND.search(text)  # Python would keep only six
    moment = datetime.datetime.fromisoformat(_FRACTION_OF_SECOND.sub("", text))
    seconds = (moment.replace(tzinfo=None) - _EPOCH) // datetime.timedelta(seconds=1)
    if (offset := moment.utcoffset()) is not None:
        if not zone:
            raise ValueError(text)
        seconds -= int(offset.total_seconds())
    elif zone:
        local = pa.scalar(seconds, pa.timestamp("s"))
        seconds = pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest").value
    return seconds + Fraction(f"0.{digits[1]}" if digits else 0)


def _duration(text: str) -> Fraction:
    """In seconds. Only 0 can do without a unit."""
    found = re.fullmatch(rf"(-?(?:{AMOUNT})) *([a-z]*)", text.strip().lower())
    if not found or found[2] not in SECONDS or (not found[2] and float(found[1])):
        raise ValueError(text)
    return exact_number(found[1]) * Fraction(str(SECONDS[found[2]]))


def _range(type_: pa.DataType) -> tuple[int, int]:
    if pa.types.is_decimal(type_):
        return 1 - 10**type_.precision, 10**type_.precision - 1
    if pa.types.is_unsigned_integer(type_) or pa.types.is_boolean(type_):
        return 0, 2**type_.bit_width - 1
    return -(2 ** (type_.bit_width - 1)), 2 ** (type_.bit_width - 1) - 1


def _scalar(ticks: int, type_: pa.DataType) -> pa.Scalar:
    if pa.types.is_decimal(type_):
        return pa.scalar(Decimal(f"{ticks}e{-type_.scale}"), type_)
    return pa.scalar(bool(ticks) if pa.types.is_boolean(type_) else ticks, type_)
