"""Wording for messages."""

import difflib
from collections.abc import Iterable

NOTHING_TO_CHANGE = "Nothing to change."


def printable(text: str) -> str:
    """Names come from the data, and must not steer the terminal or forge a log line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short if there are many."""
    texts = [printable(str(name)) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name closest to a wrong one, or else the valid names."""
    by_folded = {choice.casefold(): choice for choice in valid}
    if close := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {listing(by_folded.values(), 16)}."
