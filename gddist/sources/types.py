"""What each Arrow type means to a model, and one type for a column whose files disagree."""

from enum import StrEnum

import pyarrow as pa


class Kind(StrEnum):
    NUMBER = "a number"
    TEXT = "text"
    TIME = "a date or time"
    LIST = "a list of numbers"
    SPARK_VECTOR = "a Spark vector"
    BYTES = "binary"
    EMPTY = "null in every row"
    NESTED = "nested"


class LogicalType(StrEnum):
    """What a column's single values stand for. A model records it, since a number of days is not just any number."""

    NUMBER = "number"
    BOOLEAN = "boolean"
    TEXT = "text"
    TIMESTAMP = "date or timestamp"
    TIME_OF_DAY = "time of day"
    DURATION = "duration"
    UNRECORDED = "unrecorded"  # by a model in format 1


TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
VECTORS = (Kind.LIST, Kind.SPARK_VECTOR)
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_BYTES_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def plain(type_: pa.DataType) -> pa.DataType:
    """The type of the values, however they are stored."""
    if isinstance(type_, pa.BaseExtensionType):
        return plain(type_.storage_type)
    if pa.types.is_dictionary(type_):
        return plain(type_.value_type)
    if type_ in _BYTES_TYPES:
        return pa.binary()
    return pa.string() if type_ in (pa.large_string(), pa.string_view()) else type_


def without_views(type_: pa.DataType) -> pa.DataType:
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(type_, type_)


def kind_of(stored: pa.DataType) -> Kind:
    type_, test = plain(stored), pa.types
    if test.is_integer(type_) or test.is_floating(type_) or test.is_decimal(type_) or test.is_boolean(type_):
        return Kind.NUMBER
    if test.is_string(type_):
        return Kind.TEXT
    if test.is_temporal(type_):
        return Kind.TIME
    if test.is_null(type_):
        return Kind.EMPTY
    if type_ in _BYTES_TYPES or test.is_fixed_size_binary(type_):
        return Kind.BYTES
    if isinstance(type_, _LIST_TYPES) and kind_of(type_.value_type) in (Kind.NUMBER, Kind.EMPTY):
        return Kind.LIST
    if test.is_struct(type_) and {field.name for field in type_} == {"type", "size", "indices", "values"}:
        return Kind.SPARK_VECTOR
    return Kind.NESTED


def comparable(type_: pa.DataType) -> pa.DataType:
    """A type with the same values, which Arrow can compare and hash."""
    if kind_of(type_) is Kind.BYTES:
        return pa.large_binary()
    if pa.types.is_decimal(type_) and type_.bit_width < 128:
        return pa.decimal128(type_.precision, type_.scale)
    return pa.float32() if pa.types.is_float16(type_) else type_


def precision_of(stored: pa.DataType) -> float:
    """The machine epsilon of a column's numbers, or of its vectors'. Any type but a narrow float is read as float64."""
    type_ = plain(stored)
    if kind_of(type_) in VECTORS:
        return precision_of((type_["values"].type if pa.types.is_struct(type_) else type_).value_type)
    return {pa.float16(): 2.0**-10, pa.float32(): 2.0**-23}.get(type_, 2.0**-52)


def logical_type(stored: pa.DataType) -> LogicalType | None:
    """What the type's values stand for, or None if they are not single values."""
    type_, kind = plain(stored), kind_of(stored)
    if kind is Kind.NUMBER:
        return LogicalType.BOOLEAN if pa.types.is_boolean(type_) else LogicalType.NUMBER
    if kind is not Kind.TIME:
        return LogicalType.TEXT if kind in (Kind.TEXT, Kind.BYTES) else None
    if pa.types.is_time(type_):
        return LogicalType.TIME_OF_DAY
    return LogicalType.DURATION if pa.types.is_duration(type_) else LogicalType.TIMESTAMP


def common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both, or None if they don't mean the same thing."""
    a, b = plain(a), plain(b)
    kinds = {kind_of(a), kind_of(b)}
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if kinds == {Kind.TEXT, Kind.BYTES}:
        return pa.string()
    if len(kinds) > 1 or Kind.NESTED in kinds:
        return None
    if Kind.NUMBER in kinds:
        return _common_number(a, b)
    if Kind.LIST in kinds:
        return pa.large_list(common_type(a.value_type, b.value_type))
    if all(pa.types.is_timestamp(type_) or pa.types.is_date(type_) for type_ in (a, b)):
        zones = {getattr(type_, "tz", None) for type_ in (a, b)} - {None}
        return pa.timestamp("us", "UTC" if len(zones) > 1 else next(iter(zones), None))
    try:
        return pa.unify_schemas([pa.schema({"": a}), pa.schema({"": b})], promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _common_number(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    def fits_int64(type_: pa.DataType) -> bool:
        return bool(pa.types.is_boolean(type_) or (pa.types.is_integer(type_) and type_ != pa.uint64()))

    def is_whole(type_: pa.DataType) -> bool:
        return bool(pa.types.is_integer(type_) or (pa.types.is_decimal(type_) and not type_.scale))

    # Long ids stay exact, in case the column is a category.
    if fits_int64(a) and fits_int64(b):
        return pa.int64()
    return pa.decimal128(38, 0) if is_whole(a) and is_whole(b) else pa.float64()
