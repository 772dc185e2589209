"""Arrays of text, such as the text by which a value's level is known."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
_EXACT_INTEGERS = 2.0**63


def as_text(values: pa.Array) -> pa.Array:
    """The same text for the same value, whatever its physical type: 3, 3.0 and 3.00 are all "3"."""
    type_ = values.type
    if pa.types.is_decimal(type_) and type_.scale:
        return as_text(values.cast(TEXT).cast(pa.float64()))
    if pa.types.is_float16(type_):
        return as_text(values.cast(pa.float32()))
    if pa.types.is_timestamp(type_):
        texts = values.cast(pa.timestamp("us", type_.tz and "UTC"), safe=False).cast(TEXT)
        return pc.replace_substring_regex(texts, r"( 00:00:00)?\.000000Z?$", "")
    if pa.types.is_floating(type_):
        whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), _EXACT_INTEGERS))
        texts = pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(TEXT), values.cast(TEXT))
        return pc.if_else(pc.is_nan(values), None, texts)
    return values.cast(TEXT)


def joined(*parts: pa.Array | str) -> pa.Array:
    """Each row's parts, end to end. A plain string is the same for every row."""
    return pc.binary_join_element_wise(*(pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, "")))


def utf8_of(texts: pa.Array) -> pa.Buffer:
    """The bytes of all the texts, end to end."""
    _, starts, utf8 = texts.buffers()
    first, last = np.frombuffer(starts, np.int64)[[texts.offset, texts.offset + len(texts)]]
    return utf8[first:last]
