"""How gddist compiles: without the GIL, cached on disk, and with no allocation inside a kernel."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = [*sorted(Path(__file__).parent.glob("*/kernels/*.py")), Path(__file__).parent / "data/block.py"]
# Numba checks only a kernel's own file for edits, so each cache entry is named after every kernel's source.
_SOURCE_DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))

# Without the runtime, slicing an array counts no references. NaN and infinity keep their meaning.
_EXACT = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}}
_ANY_ORDER = _EXACT | {"fastmath": {"contract", "reassoc", "nsz"}}


def _named(function: Function, variant: str) -> Function:
    # Processes that cache two signatures under one name at once can swap their files. So: one name, one signature.
    function.__qualname__ = f"{function.__name__}_{variant}{_SOURCE_DIGEST:08x}"
    return function


def kernel(function: Function, variant: str = "") -> Function:
    """An entry point, always called with the same types. Its sums may be reordered, which lets them vectorise."""
    return cast(Function, numba.njit(nogil=True, cache=True, **_ANY_ORDER)(_named(function, variant)))


def inlined(function: Function) -> Function:
    """A part of a kernel."""
    return cast(Function, register_jitable(forceinline=True, **_ANY_ORDER)(function))


def scalar(function: Function) -> Function:
    """A formula that is inlined into its caller's loop, and evaluated in the order written."""
    return cast(Function, register_jitable(forceinline=True, **_EXACT)(function))


def callback(function: Callable[..., None], signature: Any, variant: str) -> Any:
    """A function that kernels call by its `address`, so that they are compiled once for all such functions."""
    return numba.cfunc(signature, cache=True, **_EXACT)(_named(function, variant))
