"""Marks the functions that are compiled into a loss. Numba is imported only once a loss is first evaluated."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Terms = tuple[float, float, float]  # a row's loss, and its slope and curvature in the predictor

UNREGISTERED: list[Callable[..., Any]] = []


def formula(function: Function) -> Function:
    """It is inlined into its caller's loop, and evaluated in the order written."""
    UNREGISTERED.append(function)
    return function
