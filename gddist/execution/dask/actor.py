"""A job's partitions on one worker, as a Dask actor. Dask frees it when the job's client goes away."""

import asyncio
import pickle
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

from distributed import get_worker

from gddist.core.errors import GddistError, Stopped
from gddist.core.shared_settings import one_blas_thread
from gddist.execution.dask import internals
from gddist.execution.dask.messages import Call, Failure, Partition, Request, branches, gathered, send_call
from gddist.execution.resources import usable_memory
from gddist.execution.workspace import Workspace


class JobActor:
    """Runs a job's calls on one worker. Calls and results travel as pickles, which Dask doesn't walk through."""

    def __init__(self, label: str) -> None:
        self._label, self._worker = label, get_worker()
        self._runners: dict[Partition, _PartitionRunner] = {}
        # Settings are made and undone on the worker's event loop, the thread on which its owner would make theirs.
        loop, settings = internals.event_loop(self._worker), ExitStack()
        loop.call_soon_threadsafe(settings.enter_context, one_blas_thread())
        weakref.finalize(self, _leave_worker, self._runners, loop, settings).atexit = False

    async def ping(self) -> bytes:
        return b""

    async def call(self, message: bytes) -> bytes:
        call: Call = pickle.loads(message)
        send = partial(internals.send_directly, self._worker)
        own, *others = await asyncio.gather(
            self._work(call.work, call.requests[0]), *(send_call(send, branch) for branch in branches(call, 1))
        )
        if call.tree and not isinstance(own, Failure):
            own = gathered([{(number, number + 1): sums for number, sums in own.items()}, *others], call.tree)
        return pickle.dumps(own, protocol=5)

    async def _work(self, work: bytes, request: Request) -> dict[int, Any] | Failure:
        runners, worker = self._runners, self._worker
        for partition in runners.keys() - request.partitions:
            runners.pop(partition).close()
        for partition in request.partitions - runners.keys():
            memory = internals.memory_limit(worker) or usable_memory()
            workspace = Workspace(worker.address, partition.threads, memory, worker.local_directory)
            runners[partition] = _PartitionRunner(workspace)
        wanted = [partition for partition in request.partitions if partition.number in request.arguments]
        results = await asyncio.gather(*(runners[one].run(work, request.arguments[one.number]) for one in wanted))
        failure = next((result for result in results if isinstance(result, Failure)), None)
        return failure or {partition.number: result for partition, result in zip(wanted, results, strict=True)}


class _PartitionRunner:
    """Runs a partition's calls on a thread of its own, since Dask's one actor thread would queue every job's."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._thread = workspace, ThreadPoolExecutor(1, "gddist-partition")

    def run(self, work: bytes, arguments: tuple[Any, ...]) -> asyncio.Future[Any]:
        return asyncio.wrap_future(self._thread.submit(_perform, self._workspace, work, arguments))

    def close(self) -> None:
        """Closes the workspace without waiting, since the worker's event loop calls this."""
        self._workspace.interrupt()
        self._thread.shutdown(wait=False, cancel_futures=True)
        threading.Thread(target=self._workspace.close).start()


def _leave_worker(
    runners: dict[Partition, _PartitionRunner], loop: asyncio.AbstractEventLoop, settings: ExitStack
) -> None:
    while runners:
        runners.popitem()[1].close()
    if loop.is_closed():  # a worker in its owner's process has gone before its actors
        settings.close()
    else:
        loop.call_soon_threadsafe(settings.close)


def _perform(workspace: Workspace, work: bytes, arguments: tuple[Any, ...]) -> Any:
    try:
        function, args, kwargs = pickle.loads(work)
        return function(workspace, *arguments, *args, **kwargs)
    except Stopped:  # the worker is closing, which the driver should see as a loss
        raise
    except GddistError as error:
        return Failure(error)
    except Exception as error:
        return Failure(_with_traceback_noted(error, workspace.name))


def _with_traceback_noted(error: Exception, address: str) -> Exception:
    """A copy of the error that can be sent. Its traceback is a note, since pickling drops the real one."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    copy.add_note(f"Raised on the worker {address}:\n{''.join(traceback.format_exception(error))}")
    return copy
