"""Settings of the whole process that a job changes for a while, and that calls from several threads must share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from threadpoolctl import threadpool_limits


class SharedSetting:
    """Wraps a context manager so that, of uses that overlap, the last to end restores what the first found."""

    def __init__(self, applied: Callable[[], AbstractContextManager[Any]]) -> None:
        self._applied, self._undo, self._lock, self._users = applied, ExitStack(), threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._undo.enter_context(self._applied())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


# A job's own threads fill the cores, and idle BLAS threads would spin beside them.
one_blas_thread = SharedSetting(lambda: threadpool_limits(1, "blas"))
