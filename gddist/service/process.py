"""Sets up a process that gddist has to itself: a command, or a detached driver."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gddist.service.crash import recent_warnings

_COLLECTION_THRESHOLD = 700_000  # imports make many objects and little garbage


class _WithoutPandas:
    """Makes importing pandas fail. Arrow imports it if it can, which takes a fifth of a small job's time."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


@contextmanager
def as_command() -> Iterator[None]:
    """Spares start-up time, keeps libraries' logs for a crash report, and treats SIGTERM as Ctrl-C."""
    gc.set_threshold(_COLLECTION_THRESHOLD)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # gddist uses no more, and each would spin as it starts
    sys.meta_path.insert(0, _WithoutPandas())
    logging.basicConfig(handlers=[recent_warnings])  # with a root handler there, Dask adds none for the terminal
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        gc.freeze()  # spares the interpreter a last collection on its way out
