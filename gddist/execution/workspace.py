"""What a job owns for one partition of its rows: threads, a memory limit, and the data that it keeps."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from gddist.core.errors import Stopped

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_SCRATCH_BYTES = 4 << 20


class Workspace:
    """One partition's threads and data. All work that an executor runs gets one as its first argument."""

    def __init__(self, name: str, threads: int, memory: int, scratch_folder: str) -> None:
        self.name, self.threads = name, threads
        self.memory = memory  # the limit on the whole process
        self.scratch_folder = scratch_folder
        self._kept: dict[type, Any] = {}
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), "gddist")
        self._closed = threading.Event()
        # Once glibc has freed this much at a stroke, it keeps smaller scratch arrays, not faulting each in afresh.
        bytes(_SCRATCH_BYTES)

    def kept(self, kind: type[_Item]) -> _Item:
        """This workspace's one instance of `kind`."""
        if kind not in self._kept:
            self._kept[kind] = kind()
        found: _Item = self._kept[kind]
        return found

    def map_threads(
        self, work: Callable[[Iterator[_Item]], _Result], batches: Sequence[Iterable[_Item]]
    ) -> list[_Result]:
        """Runs `work` on each batch of items, a thread for each. Fixed batches make sums repeat to the last bit."""
        if len(batches) <= 1:
            return [work(self.while_open(batch)) for batch in batches]
        futures = [self._pool.submit(self._run_batch, work, batch) for batch in batches[1:]]
        try:
            return [self._run_batch(work, batches[0]), *(future.result() for future in futures)]
        except Stopped:
            for future in futures:  # another thread's failure may be what stopped this one
                if (error := future.exception()) and not isinstance(error, Stopped):
                    raise error from None
            raise

    def _run_batch(self, work: Callable[[Iterator[_Item]], _Result], batch: Iterable[_Item]) -> _Result:
        try:
            return work(self.while_open(batch))
        except BaseException:
            self._closed.set()  # the job has failed, so the other threads can stop
            raise

    def while_open(self, items: Iterable[_Item]) -> Iterator[_Item]:
        for item in items:
            self.check_open()
            yield item

    @property
    def is_open(self) -> bool:
        return not self._closed.is_set()

    def check_open(self) -> None:
        if not self.is_open:
            raise Stopped

    def interrupt(self) -> None:
        self._closed.set()

    def close(self) -> None:
        self.interrupt()
        self._pool.shutdown()
        self._kept.clear()


def memory_limit(workspace: Workspace) -> int:
    """For the driver to ask of each partition."""
    return workspace.memory
