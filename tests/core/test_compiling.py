import ctypes
import inspect
import os
import subprocess
import sys

import numba
import pytest
from numba import types
from numba.core.caching import FunctionCache
from samples import table

from gddist.core.numba_internals import WITHOUT_RUNTIME, compile_callback


def test_a_first_run_compiles_only_for_the_columns_it_has(command, job_file, tmp_path):
    command("submit", job_file(table()), env={"NUMBA_CACHE_DIR": str(cache := tmp_path / "kernels")})
    compiled = " ".join(path.name for path in cache.rglob("*.nbc"))
    assert "doubles_forward" in compiled
    assert [kind for kind in ("singles", "float32", "levels_", "sparse", "logistic") if kind in compiled] == []


def test_every_cached_kernel_runs_without_the_compiler():
    script = "import gddist.warmup, sys; gddist.warmup.main(); print(*sys.modules)"
    *_, modules = (subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(2))
    assert "numba" in modules
    assert "numba.np.arraymath" not in modules


KERNEL = """
import os, resource, signal, sys
from gddist.core.jit import kernel

@kernel
def double(x):
    return 2 * x

if sys.argv[1] == "full":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
if sys.argv[1] == "gone":
    os.rename(cache := os.environ["NUMBA_CACHE_DIR"], cache + "-old")
    open(cache, "w").close()
print(double(21))
"""


@pytest.mark.parametrize("fault", ["none to be had", "full", "gone"])
def test_a_kernel_needs_no_writable_cache(tmp_path, fault):
    (script := tmp_path / "script.py").write_text(KERNEL)
    cache = (script if fault == "none to be had" else tmp_path) / "kernels"  # even root can't write below a file
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    assert subprocess.check_output([sys.executable, script, fault], env=env, text=True) == "42\n"
    assert not list(tmp_path.rglob("*.nbc"))


def test_numbas_private_parts_are_as_the_adapter_expects():
    """If this fails after an upgrade, mend gddist/core/numba_internals.py."""

    def store_double(address, value):
        address[0] = 2 * value

    callback = compile_callback(store_double, types.void(types.CPointer(types.float64), types.float64), WITHOUT_RUNTIME)
    callback.ctypes(result := ctypes.c_double(), 21)
    assert result.value == 42
    for compiled in (numba.njit(store_double), numba.cfunc("void(CPointer(float64), float64)")(store_double)):
        assert hasattr(compiled, "_cache"), "The adapter sets an attribute that Numba no longer reads."
    assert hasattr(numba.njit(store_double), "_compilation_chain_init_hook")
    assert list(inspect.signature(FunctionCache._load_overload).parameters) == ["self", "sig", "target_context"]
