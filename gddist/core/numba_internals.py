"""Every use of Numba's undocumented parts. pyproject.toml bounds its version, and test_compiling.py checks each."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc

# A compiler option: nothing can be allocated, and slicing an array counts no references.
WITHOUT_RUNTIME: dict[str, Any] = {"_nrt": False}


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, changed so that one that can't be read or written costs only time."""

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


def with_disk_cache(compiled: Any, function: Callable[..., Any]) -> Any:
    """Gives the dispatcher or C callback of `function` a cache that loads without the compiler."""
    with suppress(RuntimeError):  # Numba found no folder to write to, so each process compiles for itself
        compiled._cache = _Cache(function)
    compiled._compilation_chain_init_hook = lambda: None  # it would import other packages' extensions to Numba
    return compiled


def compile_callback(function: Callable[..., None], signature: Any, options: dict[str, Any]) -> Any:
    """Does what `numba.cfunc` does, with that cache. The decorator compiles before a cache could be set."""
    compiled = with_disk_cache(CFunc(function, (signature.args, signature.return_type), {}, options), function)
    compiled.compile()
    return compiled
