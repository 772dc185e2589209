"""Tells a damaged file in a run folder from a sound one, and names it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gddist.core.errors import GddistError, InvalidInput


def damaged(url: str, advice: str = "") -> InvalidInput:
    return InvalidInput(f"{url} is damaged. {advice}" if advice else f"{url} is damaged, or was not written by gddist.")


@contextmanager
def parsing(url: str, advice: str = "") -> Iterator[None]:
    """For work on bytes that are already in memory, where only the bytes can be at fault."""
    try:
        yield
    except (GddistError, MemoryError):
        raise
    except Exception as error:
        raise damaged(url, advice) from error


def has_shape(value: Any, shape: Any) -> bool:
    """`shape` is a type, a list of the shape of every item, or a dict of the shapes of the keys that must be there."""
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(key in value and has_shape(value[key], shape[key]) for key in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(has_shape(item, shape[0]) for item in value)
    return isinstance(value, shape)
