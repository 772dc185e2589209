"""What was done to the data, in words."""

from collections import Counter
from dataclasses import dataclass

from gddist.core.messages import plural

Counts = Counter[tuple[str, str]]  # (kind, column) -> how many

_COUNTED = {
    "null_target": "{count} left out, with no target value",
    "zero_weight": "{count} left out, with weight 0",
    "dropped": "{count} with a missing value, left out",
    "not_predicted": "{count} with a missing value, predicted as null",
    "imputed": "{count} with a missing value, given the training mean",
    "zero_filled": "{count} with a missing sparse vector or entry, read as zeros",
    "null_level": "{count} with a missing value, which is a level of its own",
    "unseen": "{count} with a level that training never saw, which contributes 0",
    "filtered": "{count} left out by the filter",
}


class DataWarning(UserWarning):
    """A notice from `model.predict`, such as of levels that training never saw."""


@dataclass(frozen=True)
class Notice:
    kind: str
    column: str | None
    count: int | None
    message: str

    @classmethod
    def about(cls, kind: str, column: str | None, text: str, count: int | None = None) -> "Notice":
        return cls(kind, column, count, f"{column}: {text}." if column else f"{text}.")


def counted(counts: Counts, noun: str = "row") -> list[Notice]:
    return [
        Notice.about(kind, column or None, _COUNTED[kind].format(count=plural(count, noun)), count)
        for (kind, column), count in sorted(counts.items())
        if count
    ]
