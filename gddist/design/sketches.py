"""Summaries of rows that merge, and come out the same however the rows were divided."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from gddist.core.arrays import TILE_ROWS, Floats, Ints, Keys, Mask, Reals
from gddist.core.simd import PARTIAL_SUMS
from gddist.design.levels import Levels, first_places, keys_of
from gddist.sources.kernels.columns import add_level_stats, add_moments
from gddist.sources.tiles import Columns, Tiles

T = TypeVar("T")

_HISTOGRAM_BINS = 1 << 17
_KEPT_KEYS = 1 << 14
_SIGN = np.uint64(1 << 63)
_LEAST_PENDING = 1 << 18


@dataclass(frozen=True)
class Moments:
    """Each column's weight, mean and sum of squares, over the values that aren't missing."""

    weight: Floats
    mean: Floats
    squares: Floats  # about the mean; exactly 0 for a constant column

    @classmethod
    def of_tiles(cls, singles: Reals, doubles: Reals, weight: Floats) -> "Moments":
        """The moments of the single columns, then of the double columns."""
        padded = np.zeros((len(singles), TILE_ROWS))
        padded.ravel()[: len(weight)] = weight
        total, linear, square, origin = np.hstack([_sums(tiles, len(weight), padded) for tiles in (singles, doubles)])
        shift = linear / np.where(total > 0, total, 1)
        return cls(total, origin + shift, np.maximum(square - shift * linear, 0))

    @classmethod
    def of(cls, columns: Sequence[Floats], weight: Floats) -> "Moments":
        parts = [Columns(np.array([n]), column[None]) for n, column in enumerate(columns)]
        singles, _, doubles, _ = Tiles.of(len(weight), parts).arrays
        return cls.of_tiles(singles, doubles, weight)

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        fraction, step = other.weight / np.where(weight > 0, weight, 1), other.mean - self.mean
        squares = self.squares + other.squares + (step * self.weight) * (step * fraction)
        return Moments(weight, self.mean + step * fraction, squares)


def _sums(tiles: Reals, rows: int, weight: Floats) -> Floats:
    origins, sums = np.zeros(tiles.shape[1]), np.zeros((3, tiles.shape[1], PARTIAL_SUMS))
    if len(origins):
        add_moments(tiles, rows, weight, origins, sums)
    return np.vstack([sums.sum(axis=2), origins])


@dataclass(frozen=True)
class LevelStats:
    """Each level's rows, weight, and least and greatest target, which are equal if it has one outcome."""

    keys: Keys
    labels: tuple[pa.Array, ...]
    rows: Floats
    weight: Floats
    least: Floats
    greatest: Floats

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def of(cls, levels: Levels, weight: Floats, target: Floats) -> "LevelStats":
        stats = np.tile([0, 0, np.inf, -np.inf], (len(levels.labels[0]), 1))
        add_level_stats(levels.codes.astype(np.uint32), weight, target, stats)
        used = np.flatnonzero(stats[:, 0])
        labels = tuple(texts.take(used) for texts in levels.labels)
        return cls(keys_of(labels), labels, *stats[used].T)

    @classmethod
    def merged(cls, parts: Sequence["LevelStats"]) -> "LevelStats":
        def joined(name: str) -> Floats:
            return np.concatenate([getattr(part, name) for part in parts])

        keys = np.concatenate([part.keys for part in parts])
        firsts = first_places(keys)
        is_first = firsts == np.arange(len(keys))
        example, codes = np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts]
        keys = keys[example]
        labels = tuple(pa.concat_arrays(texts).take(example) for texts in zip(*(p.labels for p in parts), strict=True))
        rows, weight = (np.bincount(codes, joined(name)).astype(np.float64) for name in ("rows", "weight"))
        return cls(keys, labels, rows, weight, *_extremes(codes, len(keys), joined("least"), joined("greatest")))

    def most_frequent(self) -> Mask:
        """Marks the level with the most weight: the first, among ties."""
        marked = np.zeros(len(self), bool)
        marked[np.argmax(self.weight >= self.weight.max() * (1 - 1e-12))] = True
        return marked

    def take(self, order: Ints) -> "LevelStats":
        numbers = (values[order] for values in (self.rows, self.weight, self.least, self.greatest))
        return LevelStats(self.keys[order], tuple(texts.take(order) for texts in self.labels), *numbers)


def _extremes(codes: Ints, count: int, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    least, greatest = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(least, codes, lows)
    np.maximum.at(greatest, codes, highs)
    return least, greatest


@dataclass(frozen=True)
class Histogram:
    """The weight of each distinct value. If there are too many, all lose their last bits until few enough are left."""

    keys: Keys  # the values' bits, arranged to sort as the values do, less `dropped` bits
    weight: Floats
    dropped: int

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def of(cls, values: Reals, weight: Floats) -> "Histogram":
        present = ~np.isnan(values)
        bits = (values[present].astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        return cls.merged([cls(np.where(bits & _SIGN, ~bits, bits | _SIGN), weight[present], 0)])

    @classmethod
    def merged(cls, parts: Sequence["Histogram"]) -> "Histogram":
        dropped = max(part.dropped for part in parts)
        keys = np.concatenate([part.keys >> np.uint64(dropped - part.dropped) for part in parts])
        order = np.argsort(keys)
        keys, weight = keys[order], np.concatenate([part.weight for part in parts])[order]
        changes = keys[1:] ^ keys[:-1]
        more = 0
        if np.count_nonzero(changes) >= _HISTOGRAM_BINS:
            more = int(np.partition(changes, -_HISTOGRAM_BINS)[-_HISTOGRAM_BINS]).bit_length()
        firsts = np.flatnonzero(np.concatenate([[len(keys)], (changes >> np.uint64(more)).astype(bool)]))
        return cls(keys[firsts] >> np.uint64(more), np.add.reduceat(weight, firsts), dropped + more)

    def edges(self, bins: int) -> tuple[float, ...]:
        """The least value of each quantile bin but the first. Ties may leave fewer bins."""
        if not len(self):
            return ()
        cumulative = np.cumsum(self.weight)
        goals = cumulative[-1] * np.arange(1, bins) / bins * (1 + 1e-12)  # a tie is decided the same in any order
        places = np.unique(np.searchsorted(cumulative, goals, side="right").clip(1))
        keys = self.keys[places[places < len(self)]] << np.uint64(self.dropped)
        return tuple(np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64).tolist())


@dataclass(frozen=True)
class Distinct:
    """Counts distinct values from their smallest keys: exactly if they are few, else to about 1%."""

    smallest: Keys
    rows: int

    def __add__(self, other: "Distinct") -> "Distinct":
        return Distinct(_smallest(np.concatenate([self.smallest, other.smallest])), self.rows + other.rows)

    @classmethod
    def of(cls, levels: Levels) -> "Distinct":
        (texts,) = levels.labels
        rows = np.bincount(levels.codes, minlength=len(texts)) * np.asarray(texts.is_valid())
        return cls(_smallest(keys_of(levels.labels)[rows > 0]), int(rows.sum()))

    @property
    def count(self) -> float:
        few = len(self.smallest) < _KEPT_KEYS
        return len(self.smallest) if few else (_KEPT_KEYS - 1) * 2.0**64 / float(self.smallest[-1])


def _smallest(keys: Keys) -> Keys:
    keys = np.sort(keys)  # np.unique hashes, which takes ten times as long
    return np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])[:_KEPT_KEYS]


class Merging(Generic[T]):
    """Collects summaries, and merges only when they have doubled, so that the work stays linear."""

    def __init__(self, merge: Callable[[Sequence[T]], T], size: Callable[[T], int]) -> None:
        self._merge, self._size = merge, size
        self._parts: list[T] = []
        self._pending = 0
        self.known = 0  # the merged size is at least this

    def add(self, part: T) -> None:
        self._parts.append(part)
        self._pending += self._size(part)
        if self._pending > max(2 * self.known, _LEAST_PENDING):
            self.result()

    def result(self) -> T:
        merged = self._merge(self._parts)
        self._parts, self._pending, self.known = [merged], 0, self._size(merged)
        return merged
