"""A job's workspaces, as one Dask actor on each worker. Dask frees them when the job's client goes away."""

import asyncio
import pickle
import uuid
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Concatenate

from distributed import Client, get_worker
from distributed.system import MEMORY_LIMIT

from gddist.errors import GddistError
from gddist.team import P, Result, Workspace

_POLL_SECONDS, _START_SECONDS = 1.0, 300.0
_in_this_process: weakref.WeakValueDictionary[str, Workspace] = weakref.WeakValueDictionary()


class Host:
    """The actor. A call and its result travel as one pickle each, which Dask passes on without walking through."""

    def __init__(self, key: str) -> None:
        worker = get_worker()
        memory = worker.memory_manager.memory_limit or MEMORY_LIMIT
        self._workspace = Workspace(worker.state.nthreads, memory, worker.local_directory)
        self._caller = ThreadPoolExecutor(1, "gddist-call")  # Dask's one actor thread would queue every job's calls
        _in_this_process[key] = self._workspace
        weakref.finalize(self, self._workspace.close)

    async def call(self, message: bytes) -> bytes:
        return await asyncio.wrap_future(self._caller.submit(self._answer, message))

    def _answer(self, message: bytes) -> bytes:
        work, args, kwargs = pickle.loads(message)
        return pickle.dumps(work(self._workspace, *args, **kwargs), protocol=5)


class ActorTeam:
    """One message to each worker per call, and none to a worker inside this process."""

    def __init__(self, client: Client) -> None:
        threads = dict(sorted(client.nthreads().items()))
        self.threads = list(threads.values())
        self._loop = client.loop.asyncio_loop  # type: ignore[union-attr]
        keys = [f"gddist-{uuid.uuid4().hex}" for _ in threads]
        self._futures = [
            client.submit(Host, f"{key}-host", key=key, workers=[address], actor=True)
            for key, address in zip(keys, threads, strict=True)
        ]
        try:
            self._actors = [future.result(_START_SECONDS) for future in self._futures]
        except TimeoutError:
            raise GddistError("A worker did not take the job. Check that it is alive and has a free thread.") from None
        self._beside = _in_this_process.get(f"{keys[0]}-host") if len(keys) == 1 else None

    def each(
        self, work: Callable[Concatenate[Workspace, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> list[Result]:
        if self._beside:
            return [work(self._beside, *args, **kwargs)]
        return self._send([pickle.dumps((work, args, kwargs), protocol=5)] * len(self._actors))

    def assign(self, work: Callable[..., Result], shares: Sequence[Any], *args: Any) -> list[Result]:
        if self._beside:
            return [work(self._beside, shares[0], *args)]
        return self._send([pickle.dumps((work, (share, *args), {}), protocol=5) for share in shares])

    def _send(self, messages: list[bytes]) -> list[Any]:
        async def call_all() -> list[bytes]:
            calls = [actor.call(message) for actor, message in zip(self._actors, messages, strict=False)]
            return [await call for call in calls]

        self._check_alive()
        answers = asyncio.run_coroutine_threadsafe(call_all(), self._loop)
        while not wait([answers], _POLL_SECONDS).done:  # a call to a dead worker may never return
            self._check_alive()
        try:
            return [pickle.loads(answer) for answer in answers.result()]
        except OSError as error:
            raise _lost() from error

    def _check_alive(self) -> None:
        if any(future.status != "finished" for future in self._futures):
            raise _lost()

    def close(self) -> None:
        if self._beside:
            self._beside.close()
        for future in self._futures:
            future.release()


def _lost() -> GddistError:
    return GddistError("A worker was lost. If it ran out of memory, give it more. Then submit the job again.")
