"""What to read from a source."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from gddist.options.values import Condition


@dataclass(frozen=True)
class Selection:
    """A reader gives `all_columns` of the rows that meet `conditions`. It is free to ignore the other fields."""

    columns: Collection[str]
    conditions: Sequence[Condition]
    row_bytes: int  # roughly, once decoded
    batch_rows: int | None = None  # if not the usual number for that size of row
    as_written: frozenset[str] = frozenset()  # numbers that become levels or bins, where the last digit counts
    tiled: Mapping[str, int] = field(default_factory=dict)  # numbers that may go straight to tiles, and their slots
    beside_tiles: frozenset[str] = frozenset()  # the columns that a batch's table must then still have

    @property
    def all_columns(self) -> set[str]:
        return {*self.columns, *(condition[0] for condition in self.conditions)}
