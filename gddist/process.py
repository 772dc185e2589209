"""Sets up a process that gddist has to itself."""

import gc
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _WithoutPandas:
    """No command needs pandas, but Arrow imports it if it can, which takes a fifth of a small job's time."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


@contextmanager
def as_command() -> Iterator[None]:
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    sys.meta_path.insert(0, _WithoutPandas())
    logging.disable()  # Dask logs a traceback for each fault, which gddist mends or reports in its own words
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        gc.freeze()  # spares the interpreter a last collection on its way out
