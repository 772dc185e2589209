"""How gddist compiles: without the GIL, cached on disk, and with no allocation inside a kernel."""

import threading
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def digest(paths: Iterable[Path]) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(paths)))


# Numba checks only a kernel's own file for edits, so each cache entry is named after every kernel's source.
_SOURCES = ("*/kernels/*.py", "core/simd.py", "core/arrays.py", "design/block.py")
_SOURCE_DIGEST = digest(path for pattern in _SOURCES for path in Path(__file__).parent.parent.glob(pattern))

# Without the runtime, slicing an array counts no references. NaN and infinity keep their meaning.
_EXACT = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}}
_ANY_ORDER = _EXACT | {"fastmath": {"contract", "reassoc", "nsz"}}

_callbacks: dict[tuple[str, str], Any] = {}  # machine code lives only as long as its Python object
_making_callback = threading.Lock()


def _named(function: Function, variant: str) -> Function:
    # Processes that cache two signatures under one name at once can swap their files. So: one name, one signature.
    named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    named.__qualname__ = f"{function.__name__}_{variant}{_SOURCE_DIGEST:08x}"
    return cast(Function, named)


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache that can't be read or written costs only time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import and register all of its compiler, which takes longer than a small job does.
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            with suppress(OSError):
                self.flush()  # the index is written first, and may now point at an older Numba's code


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # Numba found no folder to write to, so each process compiles for itself
        compiled._cache = _Cache(function)
    compiled._compilation_chain_init_hook = lambda: None  # it would import other packages' extensions to Numba
    return compiled


def kernel(function: Function, variant: str = "") -> Function:
    """An entry point, always called with the same types. Its sums may be reordered, which lets them vectorise."""
    named = _named(function, variant)
    return cast(Function, _cached(numba.njit(nogil=True, **_ANY_ORDER)(named), named))


def for_each_float(function: Function) -> Function:
    """A kernel whose first argument is float32 or float64. Each is compiled only if it is met."""
    kernels = {size: kernel(function, f"float{8 * size}") for size in (4, 8)}
    return cast(Function, lambda values, *others: kernels[values.itemsize](values, *others))


def inlined(function: Function) -> Function:
    """A part of a kernel."""
    return cast(Function, register_jitable(forceinline=True, **_ANY_ORDER)(function))


def scalar(function: Function) -> Function:
    """A formula that is inlined into its caller's loop, and evaluated in the order written."""
    return cast(Function, register_jitable(forceinline=True, **_EXACT)(function))


def callback(function: Callable[..., None], signature: Any, variant: str = "", exact: bool = False) -> int:
    """The address of a function for kernels to `call`, so that they are compiled once for all such functions."""
    with _making_callback:
        if (key := (function.__name__, variant)) not in _callbacks:
            named, options = _named(function, variant), _EXACT if exact else _ANY_ORDER
            (compiled := _cached(CFunc(named, (signature.args, signature.return_type), {}, options), named)).compile()
            _callbacks[key] = compiled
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
