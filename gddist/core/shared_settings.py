"""Settings of the whole process that a job changes for a while, and that calls from several threads must share."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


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


@SharedSetting
@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limits BLAS to one thread. A job's own threads fill the cores, and idle BLAS threads would spin beside them."""
    blas = ThreadpoolController().select(user_api="blas")
    with ExitStack() as undo:
        # threadpoolctl heeds only the first thread that limited OpenBLAS, for as long as that one lives. Ours ends at
        # once, so that any thread can be the last to leave.
        limit = _on_new_thread(lambda: blas.limit(limits=1))
        undo.callback(_on_new_thread, limit.restore_original_limits)
        if any(library["num_threads"] != 1 for library in blas.info()):  # this thread may be that first one
            undo.enter_context(blas.limit(limits=1))
        yield


def _on_new_thread(work: Callable[[], Any]) -> Any:
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()
