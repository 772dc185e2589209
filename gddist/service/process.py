"""Start-up time: what can be spared in any process, and in one that gddist has to itself."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SELDOM = 700_000  # imports make many objects and little garbage
_LESS_SELDOM = 5_000  # in a caller's process, whose later collections would pay for what is put off


class _WithoutPandas:
    """No command needs pandas, but Arrow imports it if it can, which takes a fifth of a small job's time."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _take_over() -> None:
    gc.set_threshold(_SELDOM)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # gddist uses no more, and each would spin as it starts
    sys.meta_path.insert(0, _WithoutPandas())


@contextmanager
def as_command() -> Iterator[None]:
    _take_over()
    logging.disable()  # Dask logs a traceback for each fault, which gddist mends or reports in its own words
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        gc.freeze()  # spares the interpreter a last collection on its way out


@contextmanager
def collecting_seldom() -> Iterator[None]:
    usual, in_main = gc.get_threshold(), threading.current_thread() is threading.main_thread()
    if in_main and usual[0]:
        gc.set_threshold(max(usual[0], _LESS_SELDOM))
    try:
        yield
    finally:
        if in_main:
            gc.set_threshold(*usual)


def dask_setup(_: Any) -> None:
    """A LocalCluster's worker processes preload this module."""
    _take_over()


def dask_teardown(_: Any) -> None:
    gc.freeze()
