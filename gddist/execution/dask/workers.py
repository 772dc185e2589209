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
from gddist.execution.dask.actor import Host, ask

BEAT_SECONDS = 0.25
_BEATS_PER_LOOK = 4
_PINGS_PER_SECOND = 100  # however large the cluster


@dataclass(eq=False)
class Member:
    address: str
    threads: int
    actor: Future[Any]
    gone: bool = False

    @property
    def key(self) -> str:
        return str(self.actor.key)


class Members:
    """Its work is done on the client's event loop, so that a frozen peer never blocks the driver."""

    def __init__(self, client: Client, tell: Callable[[str], None]) -> None:
        self._client, self._tell = client, tell
        self._patience = environment.timeout() / BEAT_SECONDS  # in beats, which stop while this process is frozen
        self._watches: dict[str, asyncio.Task[None]] = {}
        self.ready: list[Member] = []  # replaced, never changed in place
        self.expected = 0  # workers that the scheduler has listed, and that have not been refused
        self.refusal: str | None = None
        self._looking = self.start(self._look_out())

    def start(self, work: Coroutine[Any, Any, Any]) -> LocalFuture[Any]:
        return asyncio.run_coroutine_threadsafe(work, self._client.loop.asyncio_loop)  # type: ignore[union-attr]

    @property
    def connected(self) -> bool:
        return self._client.status not in ("closing", "closed")

    async def send(self, address: str, message: dict[str, Any]) -> Any:
        client: Any = self._client
        if client.direct_to_workers:
            return await client.rpc(address).actor_execute(**message)
        return await client.scheduler.proxy(worker=address, msg=message | {"op": "actor_execute"})

    async def _look_out(self) -> None:
        try:
            while self.connected:
                workers = await self._answer(self._listed())
                self._watches = {address: watch for address, watch in self._watches.items() if not watch.done()}
                for address in sorted((workers or {}).keys() - self._watches.keys()):
                    self._watches[address] = asyncio.create_task(self._watch(address, workers[address]))
                self.expected = len(self._watches)
                await asyncio.sleep(BEAT_SECONDS * (_BEATS_PER_LOOK if self.ready else 1))
        finally:
            for watch in self._watches.values():
                watch.cancel()

    async def _answer(self, question: Coroutine[Any, Any, Any], unless: Callable[[], bool] = bool) -> Any:
        """None if it fails, or doesn't come in time."""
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
        """Before any task, which a worker that lacks gddist could not even receive."""
        found = await self._client.run(build, workers=[address], on_error="return")
        return found[address]

    async def _watch(self, address: str, threads: int) -> None:
        """Ends when the worker is given up. If the scheduler still lists it, it then gets another chance."""
        version = await self._answer(self._version_at(address))
        if version != build():
            if isinstance(version, str | ImportError):
                self.refusal = mismatch(f"The worker {address}", version)
            return
        key = f"gddist-{uuid.uuid4().hex}"
        member = Member(
            address, threads, self._client.submit(Host, key, key=f"{key}-host", workers=[address], actor=True)
        )
        try:
            for pause in itertools.count(1):
                if member.actor.status != "pending" or pause > self._patience * 4:
                    break
                await asyncio.sleep(min(pause * 0.002, BEAT_SECONDS))
            if member.actor.status == "finished":
                self.ready = sorted([*self.ready, member], key=lambda one: one.address)
                await self._while_alive(member)
                self.give_up(member)
        finally:
            member.actor.release()

    async def _while_alive(self, member: Member) -> None:
        def dead() -> bool:
            return member.gone or member.actor.status != "finished"

        while await self._answer(self._pinged(member), unless=dead):
            await asyncio.sleep(max(BEAT_SECONDS * _BEATS_PER_LOOK, len(self.ready) / _PINGS_PER_SECOND))

    async def _pinged(self, member: Member) -> bool:
        await ask(self.send, member.address, member.key, "ping")
        return True

    def give_up(self, member: Member) -> None:
        if not member.gone:
            member.gone, self.ready = True, [other for other in self.ready if other is not member]
            self._tell(f"The worker {member.address} was lost.")

    def close(self) -> None:
        self._looking.cancel()
