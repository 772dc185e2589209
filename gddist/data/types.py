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


VECTORS = (Kind.LIST, Kind.SPARK_VECTOR)
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_BYTES_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def plain(type_: pa.DataType) -> pa.DataType:
    """The type of the values, however they are stored."""
    if isinstance(type_, pa.BaseExtensionType):
        return plain(type_.storage_type)
    if pa.types.is_dictionary(type_):
        return plain(type_.value_type)
    return pa.string() if type_ in (pa.large_string(), pa.string_view()) else type_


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
        return pa.timestamp("us", getattr(a, "tz", None) or getattr(b, "tz", None))
    try:
        return pa.unify_schemas([pa.schema({"": a}), pa.schema({"": b})], promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _common_number(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    def whole(type_: pa.DataType) -> bool:
        return bool(pa.types.is_integer(type_) or pa.types.is_boolean(type_))

    # Long ids stay exact, in case the column is a category.
    return pa.int64() if whole(a) and whole(b) and pa.uint64() not in (a, b) else pa.float64()
