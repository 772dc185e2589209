"""Categories as integer codes. A level is known by its text, and found by that text's 64-bit key."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.core.arrays import Floats, Ints, Keys, ragged_take
from gddist.sources.kernels.columns import hash_texts
from gddist.sources.kernels.key_table import EMPTY, find_keys, insert_keys
from gddist.sources.text import TEXT, as_text
from gddist.sources.types import comparable, plain

_NULL_KEY = 0
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_DIRECT_RANGE = 256
_NUMBER = r"^-?\d+(\.\d+)?(e[+-]?\d+)?$"


def mixed(keys: Keys) -> Keys:
    """SplitMix64's output function: every bit of the result depends on every bit of the key."""
    keys = keys + _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def uniform(keys: Keys, seed: int) -> Floats:
    """A draw from [0, 1) that only the key and the seed decide."""
    return (mixed(keys * _GOLDEN + mixed(np.array([seed], np.uint64))) >> np.uint64(11)) * 2.0**-53


def keys_of(labels: Sequence[pa.Array]) -> Keys:
    """One key for each level; `labels` has an array of texts for each column that is crossed."""
    keys = np.zeros(len(labels[0]), np.uint64)
    if not len(keys):
        return keys
    for texts in labels:
        _, starts, utf8 = texts.buffers()
        starts, utf8 = np.frombuffer(starts, np.int64)[texts.offset :], np.frombuffer(utf8 or b"", np.uint8)
        starts.flags.writeable = utf8.flags.writeable = False
        hash_texts(starts, utf8, hashes := np.empty_like(keys))
        if texts.null_count:
            hashes[np.asarray(texts.is_null())] = _NULL_KEY
        keys = mixed(keys ^ hashes)
    return keys


def _key_table(keys: Keys) -> tuple[Ints, Ints]:
    table, firsts = np.full(1 << (2 * len(keys)).bit_length(), EMPTY, np.int32), np.empty(len(keys), np.int64)
    insert_keys(table, keys, firsts)
    return table, firsts


def first_places(keys: Keys) -> Ints:
    """For each key, the position at which it first comes."""
    return _key_table(keys)[1]


@dataclass(frozen=True)
class Levels:
    """Each row's place in a short list of labels, which may repeat itself or hold labels that no row has."""

    codes: Ints
    labels: tuple[pa.Array, ...]

    @classmethod
    def of(cls, column: pa.Array) -> "Levels":
        if (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)) and not column.null_count:
            values = column.to_numpy(zero_copy_only=False)
            least, greatest = (int(values.min()), int(values.max())) if len(values) else (0, 0)
            if greatest - least < _DIRECT_RANGE:  # no hashing needed
                labels = pa.array(np.array(range(least, greatest + 1), values.dtype))
                return cls(values.astype(np.uint8) - np.uint8(least % _DIRECT_RANGE), (as_text(labels),))
        if not pa.types.is_dictionary(column.type):
            type_ = plain(column.type)
            column = column.cast(TEXT if pa.types.is_null(type_) else comparable(type_)).dictionary_encode()
        labels, codes = as_text(column.dictionary), column.indices
        if codes.null_count:
            labels, codes = pa.concat_arrays([labels, pa.nulls(1, TEXT)]), codes.cast(pa.int32()).fill_null(len(labels))
        return cls(np.asarray(codes).astype(np.min_scalar_type(len(labels))), (labels,))

    @classmethod
    def binned(cls, values: Floats, edges: Sequence[float], stored: pa.DataType) -> "Levels":
        """Each value's bin. A value that stands for an edge, as nearly as the `stored` type can, is on that edge."""
        lowest = np.asarray(edges, np.float64)
        if plain(stored) in (pa.float16(), pa.float32()):
            with np.errstate(over="ignore"):
                lowest = lowest.astype(np.float32).astype(np.float64)
        elif pa.types.is_decimal(plain(stored)):  # Arrow's cast to float64 can be off in the last bits
            lowest = lowest - 4 * np.abs(np.spacing(lowest))
        codes = np.searchsorted(lowest, values, side="right").astype(np.int32)
        codes[np.isnan(values)] = len(edges) + 1
        return cls(codes, (pa.array([*bin_labels(edges), None], TEXT),))

    def hashed(self, buckets: int) -> "Levels":
        (texts,) = self.labels
        numbers = pa.array(keys_of(self.labels) % np.uint64(buckets), mask=np.asarray(texts.is_null()))
        return Levels(self.codes, (numbers.cast(TEXT),))

    def crossed(self, other: "Levels") -> "Levels":
        count = len(other.labels[0])
        pairs = pa.array(self.codes.astype(np.int64) * count + other.codes).dictionary_encode()
        own, others = np.divmod(np.asarray(pairs.dictionary), count)
        return Levels(np.asarray(pairs.indices), (self.labels[0].take(own), other.labels[0].take(others)))

    def take(self, rows: Ints) -> "Levels":
        if len(rows) >= len(self.labels[0]):
            return Levels(self.codes[rows], self.labels)
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Levels(codes, tuple(texts.take(used) for texts in self.labels))


@dataclass(frozen=True)
class LevelEntries:
    """Compressed sparse rows whose entries are known by level, not by index."""

    starts: Ints
    levels: Levels  # of each entry
    values: Floats

    def take(self, rows: Ints) -> "LevelEntries":
        starts, entries = ragged_take(self.starts, rows)
        return LevelEntries(starts, self.levels.take(entries), self.values[entries])

    def by_entry(self, by_row: Floats) -> Floats:
        """Repeats each row's value for each of its entries. An empty array stays empty."""
        return np.repeat(by_row, np.diff(self.starts)) if len(by_row) else by_row


def natural_sort_keys(texts: pa.Array) -> list[pa.Array]:
    """Keys that sort texts by value if they all spell numbers, else by code point."""
    # The first few settle it for most text.
    if all(pc.all(pc.match_substring_regex(some, _NUMBER), min_count=0).as_py() for some in (texts[:100], texts)):
        return [texts.cast(pa.float64()), texts]
    return [texts]


def bin_labels(edges: Sequence[float]) -> list[str]:
    texts = [repr(float(edge)).removesuffix(".0") for edge in edges]
    return [f"(-inf, {texts[0] if texts else 'inf'})"] + [f"[{a}, {b})" for a, b in itertools.pairwise([*texts, "inf"])]


class Vocabulary:
    """The levels that training saw, in the order of their coefficients."""

    def __init__(self, labels: Sequence[pa.Array]) -> None:
        self.labels = tuple(labels)
        self._keys = keys_of(labels)
        self._table, _ = _key_table(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, labels: Sequence[pa.Array]) -> Ints:
        """Each label's position, or -1."""
        keys = keys_of(labels)
        find_keys(self._table, self._keys, keys, found := np.empty(len(keys), np.int64))
        return found
