"""Every use of Dask's undocumented parts. pyproject.toml bounds its version, and test_dask_internals.py checks each."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
from distributed import Nanny, Security
from distributed.protocol.serialize import to_serialize
from distributed.utils import silence_logging_cmgr

Send = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]  # delivers an actor call to the worker at an address


async def call_actor(send: Send, address: str, key: str, method: str, *arguments: bytes) -> bytes:
    """Calls an actor's method. Dask's own handle would adopt the process's default client, and can wait for ever."""
    serialized = [to_serialize(argument) for argument in arguments]
    reply = await send(address, {"function": method, "actor": key, "args": serialized, "kwargs": {}})
    if reply["status"] != "OK":
        raise OSError(reply["exception"])
    result: bytes = reply["result"]
    return result


async def send_directly(client_or_worker: Any, address: str, message: dict[str, Any]) -> Any:
    return await client_or_worker.rpc(address).actor_execute(**message)


async def send_from_client(client: Any, address: str, message: dict[str, Any]) -> Any:
    """Sends through the scheduler, unless the client is known to reach the workers."""
    if client.direct_to_workers:
        return await send_directly(client, address, message)
    return await client.scheduler.proxy(worker=address, msg=message | {"op": "actor_execute"})


def event_loop(client_or_worker: Any) -> asyncio.AbstractEventLoop:
    loop: asyncio.AbstractEventLoop = client_or_worker.loop.asyncio_loop
    return loop


def is_connected(client: Any) -> bool:
    return client.status not in ("closing", "closed")


def is_running(worker: Any) -> bool:
    return worker.status.name in ("running", "paused")


def scheduler_address(client_or_worker: Any) -> str:
    return str(client_or_worker.scheduler.address)


def memory_limit(worker: Any) -> int | None:
    limit: int | None = worker.memory_manager.memory_limit
    return limit


def client_options(worker: Any) -> dict[str, Any]:
    """Options for a Client that runs on this worker's event loop, and shows this worker's certificate."""
    fields = {name: getattr(worker.security, name) for name in Security.__slots__}
    fields |= {"tls_client_cert": fields["tls_worker_cert"], "tls_client_key": fields["tls_worker_key"]}
    return {"security": Security(**fields), "loop": worker.loop, "direct_to_workers": True}


def clients_last_seen(scheduler: Any) -> dict[str, float]:
    """The time of each client's last heartbeat, by its id, in the order of their arrival."""
    return {name: client.last_seen for name, client in scheduler.clients.items()}


def quiet_terminal() -> AbstractContextManager[Any]:
    """Keeps all but critical records from the handler that Dask gives its own logger."""
    return silence_logging_cmgr(logging.CRITICAL)


def variables_set_by_nanny() -> list[str]:
    """The environment variables that a nanny sets in its own process, for a worker to inherit."""
    return [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED", "__DASK_PARENT_PID"]


class HookedNanny(Nanny):
    """A nanny that enters `while_spawning` each time it starts a worker, or replaces one that died."""

    def while_spawning(self) -> AbstractContextManager[None]:
        return nullcontext()

    async def instantiate(self) -> Any:
        with self.while_spawning():
            return await super().instantiate()
