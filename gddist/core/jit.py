"""How gddist compiles: without the GIL, cached on disk, and with no allocation inside a kernel."""

import threading
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from gddist.core.numba_internals import WITHOUT_RUNTIME, compile_callback, with_disk_cache

Function = TypeVar("Function", bound=Callable[..., Any])


def digest(paths: Iterable[Path]) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(paths)))


# Numba checks only a kernel's own file for edits, so each cache entry is named after every kernel's source.
_SOURCES = ("*/kernels/*.py", "core/simd.py", "core/arrays.py", "design/block.py")
_SOURCE_DIGEST = digest(path for pattern in _SOURCES for path in Path(__file__).parent.parent.glob(pattern))

# NaN and infinity keep their meaning.
_EXACT = {"error_model": "numpy", "fastmath": {"contract"}} | WITHOUT_RUNTIME
_ANY_ORDER = _EXACT | {"fastmath": {"contract", "reassoc", "nsz"}}

_callbacks: dict[tuple[str, str], Any] = {}  # machine code lives only as long as its Python object
_making_callback = threading.Lock()


def _named(function: Function, variant: str) -> Function:
    # Processes that cache two signatures under one name at once can swap their files. So: one name, one signature.
    named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    named.__qualname__ = f"{function.__name__}_{variant}{_SOURCE_DIGEST:08x}"
    return cast(Function, named)


def kernel(function: Function, variant: str = "") -> Function:
    """Compiles an entry point, always called with the same types. Its sums may be reordered, to vectorise."""
    named = _named(function, variant)
    return cast(Function, with_disk_cache(numba.njit(nogil=True, **_ANY_ORDER)(named), named))


def for_each_float(function: Function) -> Function:
    """A kernel whose first argument is float32 or float64. Each is compiled only if it is met."""
    kernels = {size: kernel(function, f"float{8 * size}") for size in (4, 8)}
    return cast(Function, lambda values, *others: kernels[values.itemsize](values, *others))


def inlined(function: Function) -> Function:
    """Compiles a part of a kernel into its caller."""
    return cast(Function, register_jitable(forceinline=True, **_ANY_ORDER)(function))


def scalar(function: Function) -> Function:
    """A formula that is inlined into its caller's loop, and evaluated in the order written."""
    return cast(Function, register_jitable(forceinline=True, **_EXACT)(function))


def callback(function: Callable[..., None], signature: Any, variant: str = "", exact: bool = False) -> int:
    """The address of a function for kernels to `call`, so that they are compiled once for all such functions."""
    with _making_callback:
        if (key := (function.__name__, variant)) not in _callbacks:
            _callbacks[key] = compile_callback(_named(function, variant), signature, _EXACT if exact else _ANY_ORDER)
    return int(_callbacks[key].address)


def _call(typing: Any, address: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        passed = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, numba.types.Array) else value
            for kind, value in zip(values, cgutils.unpack_tuple(builder, arguments[1]), strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), passed)

    return numba.types.void(address, values), generate


call = intrinsic(_call)  # call(address, arguments); an array is passed as a pointer to its values
