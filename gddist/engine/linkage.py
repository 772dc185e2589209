"""Finds the categories that are nested or linked, such as postcodes in districts, or customers and their stores.

Two categories are linked if rows that share a level of one share a level of the other more often than by chance. Their
Hessian then needs the sums of their pairs of levels. Other categories are nearly independent, and need none.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gddist.core.arrays import Floats
from gddist.engine.block_cache import TaggedBlock, over_blocks
from gddist.engine.kernels.level_sums import count_matches
from gddist.execution.executor import added
from gddist.execution.workspace import Workspace

_MOST_ROWS, _MOST_COMPARISONS = 150_000, 1e8  # on each thread
_OVER_CHANCE, _AGREEMENT, _SIGNIFICANT = 1.5, 0.3, 5.0  # a ratio, Cohen's κ, and standard errors
_MOST_LINKS = 45


class Group(NamedTuple):
    columns: tuple[int, ...]  # of a block's codes
    likely_pairs: float  # of levels, among every two of them


def matches(workspace: Workspace, slots: int, categories: int, sample: bool) -> Floats | None:
    """Of rows that repeat a level of category a, how many repeat that row's level of b too, as [a, b]."""

    def count(blocks: Iterator[TaggedBlock]) -> Floats:
        found, last_rows, seen = np.zeros((categories, categories)), np.zeros(slots, np.int64), 0
        wanted = min(_MOST_ROWS, int(_MOST_COMPARISONS / categories**2) + 1)
        for block in (block for block, is_validation in blocks if not is_validation):
            count_matches(codes := block.codes[: wanted - seen], last_rows, seen + 1, found)
            if (seen := seen + len(codes)) >= wanted:
                break
        return found

    return added(over_blocks(workspace, count, sample))


def linked_groups(counts: Floats, shares: Sequence[Floats], rows: int, most_pairs: float) -> list[Group]:
    """Puts every category in a group, joining the most closely linked first, within a budget of pairs of levels.

    `counts` are from `matches`. `shares` are each category's levels' shares of the rows.
    """
    sizes, chance = np.array([len(share) for share in shares]), np.array([share @ share for share in shares])
    repeats = np.maximum(counts.diagonal(), 1)[:, None]
    agreement = counts / repeats
    excess = agreement - chance
    kappa = excess / np.maximum(1 - chance, 1e-9)
    clear = excess > _SIGNIFICANT * np.sqrt(chance * (1 - chance) / repeats + repeats**-2.0)
    linked = clear & ((agreement > _OVER_CHANCE * chance) | (kappa > _AGREEMENT))
    # A row makes a new pair only if it is the first of its level, or differs from that level's row before it.
    likely = np.minimum(sizes[:, None] + (1 - agreement) * rows, np.minimum(np.outer(sizes, sizes), rows))
    likely = np.minimum(likely, likely.T)
    groups = [Group((column,), 0.0) for column in range(len(sizes))]
    for a, b in sorted(zip(*np.nonzero(linked), strict=True), key=lambda pair: -kappa[pair]):
        first, second = (next(group for group in groups if column in group.columns) for column in (a, b))
        if first is second:
            continue
        between = sum(likely[pair] for pair in itertools.product(first.columns, second.columns))
        joined = Group(first.columns + second.columns, first.likely_pairs + second.likely_pairs + between)
        after = [joined, *(group for group in groups if group is not first and group is not second)]
        links = sum(len(group.columns) * (len(group.columns) - 1) // 2 for group in after)
        if sum(group.likely_pairs for group in after) <= most_pairs and links <= _MOST_LINKS:
            groups = after
    return groups
