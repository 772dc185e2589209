"""Adds partitions' sums up a fixed tree, so that the total is the same to the last bit wherever the partitions are."""

from typing import Any

from gddist.execution.executor import added

Partial = dict[tuple[int, int], Any]  # the sum over each range of partitions


def fold(parts: Partial, low: int, high: int, stride: int) -> None:
    """Joins the siblings among `parts`. Each `stride` partitions, which began on one worker, make a subtree."""
    if (low, high) in parts or not any(low <= start and stop <= high for start, stop in parts):
        return
    unit = stride if high - low > stride else 1
    middle = low + (unit << ((high - low - 1) // unit).bit_length() - 1)
    fold(parts, low, middle, stride)
    fold(parts, middle, high, stride)
    if (low, middle) in parts and (middle, high) in parts:
        parts[low, high] = added([parts.pop((low, middle)), parts.pop((middle, high))])
