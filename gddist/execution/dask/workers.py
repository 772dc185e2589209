"""Which workers a job has: it takes on those that arrive, and gives up those that die or fall silent."""

import asyncio
import itertools
import uuid
from collections.abc import Callable, Coroutine
from concurrent.futures import Future as LocalFuture
from dataclasses import dataclass
from typing import Any

from distributed import Client, Future

from gddist.core import environment
from gddist.core.build import build, mismatch
from gddist.execution.dask import internals
from gddist.execution.dask.actor import JobActor

BEAT_SECONDS = 0.25
_BEATS_PER_CHECK = 4
_PINGS_PER_SECOND = 100  # however large the cluster


@dataclass(eq=False)
class WorkerHandle:
    address: str
    threads: int
    actor: Future[Any]
    gone: bool = False

    @property
    def key(self) -> str:
        return str(self.actor.key)


class WorkerPool:
    """Keeps the list of a job's live workers, on the client's event loop so that a frozen peer blocks no driver."""

    def __init__(self, client: Client, tell: Callable[[str], None]) -> None:
        self._client, self._tell = client, tell
        self._patience = environment.timeout() / BEAT_SECONDS  # in beats, which stop while this process is frozen
        self._watches: dict[str, asyncio.Task[None]] = {}
        self.ready: list[WorkerHandle] = []  # replaced, never changed in place
        self.expected = 0  # workers that the scheduler has listed, and that have not been refused
        self.refusal: str | None = None
        self._discovery = self.start(self._discover())

    def start(self, work: Coroutine[Any, Any, Any]) -> LocalFuture[Any]:
        return asyncio.run_coroutine_threadsafe(work, internals.event_loop(self._client))

    @property
    def connected(self) -> bool:
        return internals.is_connected(self._client)

    async def send(self, address: str, message: dict[str, Any]) -> Any:
        return await internals.send_from_client(self._client, address, message)

    async def _discover(self) -> None:
        try:
            while self.connected:
                workers = await self._answer(self._listed())
                self._watches = {address: watch for address, watch in self._watches.items() if not watch.done()}
                for address in sorted((workers or {}).keys() - self._watches.keys()):
                    self._watches[address] = asyncio.create_task(self._watch(address, workers[address]))
                self.expected = len(self._watches)
                await asyncio.sleep(BEAT_SECONDS * (_BEATS_PER_CHECK if self.ready else 1))
        finally:
            for watch in self._watches.values():
                watch.cancel()

    async def _answer(self, question: Coroutine[Any, Any, Any], unless: Callable[[], bool] = lambda: False) -> Any:
        """Awaits the answer. None if it fails, doesn't come in time, or `unless` comes true first."""
        task = asyncio.create_task(question)
        try:
            for beat in itertools.count():
                if beat >= self._patience or unless() or (await asyncio.wait([task], timeout=BEAT_SECONDS))[0]:
                    return task.result() if task.done() and not task.cancelled() and not task.exception() else None
        finally:
            task.cancel()

    async def _listed(self) -> Any:
        return await self._client.nthreads()

    async def _version_at(self, address: str) -> Any:
        """Asks for the worker's build without a task, which a worker that lacks gddist could not even receive."""
        found = await self._client.run(build, workers=[address], on_error="return")
        return found[address]

    async def _watch(self, address: str, threads: int) -> None:
        """Starts the job's actor, and pings it until it is lost. A worker that is still listed gets another chance."""
        version = await self._answer(self._version_at(address))
        if version != build():
            if isinstance(version, str | ImportError):
                self.refusal = mismatch(f"The worker {address}", version)
            return
        key = f"gddist-{uuid.uuid4().hex}"
        worker = WorkerHandle(
            address, threads, self._client.submit(JobActor, key, key=f"{key}-actor", workers=[address], actor=True)
        )
        try:
            for pause in itertools.count(1):
                if worker.actor.status != "pending" or pause > self._patience * 4:
                    break
                await asyncio.sleep(min(pause * 0.002, BEAT_SECONDS))
            if worker.actor.status == "finished":
                self.ready = sorted([*self.ready, worker], key=lambda one: one.address)
                await self._while_alive(worker)
                self.give_up(worker)
        finally:
            worker.actor.release()

    async def _while_alive(self, worker: WorkerHandle) -> None:
        def dead() -> bool:
            return worker.gone or worker.actor.status != "finished"

        while await self._answer(self._pinged(worker), unless=dead):
            await asyncio.sleep(max(BEAT_SECONDS * _BEATS_PER_CHECK, len(self.ready) / _PINGS_PER_SECOND))

    async def _pinged(self, worker: WorkerHandle) -> bool:
        await internals.call_actor(self.send, worker.address, worker.key, "ping")
        return True

    def give_up(self, worker: WorkerHandle) -> None:
        if not worker.gone:
            worker.gone, self.ready = True, [other for other in self.ready if other is not worker]
            self._tell(f"The worker {worker.address} was lost.")

    def close(self) -> None:
        self._discovery.cancel()
