"""A job's seats on one worker, as a Dask actor. Dask frees it when the job's client goes away."""

import asyncio
import pickle
import threading
import weakref
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from distributed import get_worker
from distributed.protocol.serialize import to_serialize
from distributed.system import MEMORY_LIMIT
from threadpoolctl import threadpool_limits

from gddist.core.errors import Stopped
from gddist.execution.dask.tree_sum import Partial, fold
from gddist.execution.executor import Workspace

FAN_OUT = 8  # the most workers that the driver, or any worker, exchanges sums with

Send = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]  # a message to the worker at an address


class Seat(NamedTuple):
    number: int
    threads: int
    serial: int  # new at each move, so that a seat that comes back starts empty


class Visit(NamedTuple):
    """What one worker is to do."""

    address: str
    key: str
    held: list[Seat]  # it gives up any others
    shares: dict[int, tuple[Any, ...]]  # the seats to work at, each with its own arguments


class Call(NamedTuple):
    work: bytes  # the function and its common arguments, pickled once
    visits: Sequence[Visit]  # the first is the receiver's own. It passes the others on
    tree: tuple[int, int] | None = None  # the count of seats and their stride, if the results are to be added


class Failure(NamedTuple):
    """The work raised, as opposed to the worker being lost."""

    error: Exception


async def ask(send: Send, address: str, key: str, method: str, *messages: bytes) -> Any:
    """What an Actor handle sends. A handle would adopt the process's default client, and can wait for ever."""
    arguments = [to_serialize(message) for message in messages]
    reply = await send(address, {"function": method, "actor": key, "args": arguments, "kwargs": {}})
    if reply["status"] != "OK":
        raise OSError(reply["exception"])
    return pickle.loads(reply["result"])


async def pass_on(send: Send, call: Call) -> Any:
    address, key, *_ = call.visits[0]
    return await ask(send, address, key, "call", pickle.dumps(call, protocol=5))


def branches(call: Call, first: int = 0) -> list[Call]:
    """The visits from `first` on, in runs of a power of two, which the tree can add up before they travel."""
    size = 1 << (max(len(call.visits) - 1, 0) // FAN_OUT).bit_length()
    runs = (call.visits[max(start, first) : start + size] for start in range(0, len(call.visits), size))
    return [call._replace(visits=run) for run in runs if run]


def gathered(answers: Sequence[Partial | Failure], tree: tuple[int, int]) -> Partial | Failure:
    parts: Partial = {}
    for answer in answers:
        if isinstance(answer, Failure):
            return answer
        parts |= answer
    fold(parts, 0, *tree)
    return parts


class _Place(NamedTuple):
    workspace: Workspace
    caller: ThreadPoolExecutor  # Dask's one actor thread would queue every job's calls

    def close(self) -> None:
        """Without waiting, since the worker's event loop calls this."""
        self.workspace.interrupt()
        self.caller.shutdown(wait=False, cancel_futures=True)
        threading.Thread(target=self.workspace.close).start()


def _close_all(places: dict[Seat, _Place]) -> None:
    while places:
        places.popitem()[1].close()


def new_workspace(worker: Any, threads: int) -> Workspace:
    return Workspace(
        worker.address, threads, worker.memory_manager.memory_limit or MEMORY_LIMIT, worker.local_directory
    )


class Host:
    """A call and its result travel as one pickle each, which Dask passes on without walking through."""

    def __init__(self, label: str) -> None:
        self._label, self._worker = label, get_worker()
        self._places: dict[Seat, _Place] = {}
        weakref.finalize(self, _close_all, self._places)
        threadpool_limits(1, "blas")  # as under a nanny. The seats' threads already fill the cores

    async def ping(self) -> bytes:
        return pickle.dumps(None)

    async def call(self, message: bytes) -> bytes:
        call: Call = pickle.loads(message)
        own, *others = await asyncio.gather(
            self._work(call.work, call.visits[0]), *(pass_on(self._send, branch) for branch in branches(call, 1))
        )
        if call.tree and not isinstance(own, Failure):
            own = gathered([{(number, number + 1): sums for number, sums in own.items()}, *others], call.tree)
        return pickle.dumps(own, protocol=5)

    async def _send(self, address: str, message: dict[str, Any]) -> Any:
        return await self._worker.rpc(address).actor_execute(**message)

    async def _work(self, work: bytes, visit: Visit) -> dict[int, Any] | Failure:
        places = self._places
        for seat in places.keys() - visit.held:
            places.pop(seat).close()
        for seat in visit.held - places.keys():
            places[seat] = _Place(new_workspace(self._worker, seat.threads), ThreadPoolExecutor(1, "gddist-seat"))
        seats = [seat for seat in visit.held if seat.number in visit.shares]
        results = await asyncio.gather(
            *(
                asyncio.wrap_future(
                    places[s].caller.submit(_perform, places[s].workspace, work, visit.shares[s.number])
                )
                for s in seats
            )
        )
        failure = next((result for result in results if isinstance(result, Failure)), None)
        return failure or {seat.number: result for seat, result in zip(seats, results, strict=True)}


def _perform(workspace: Workspace, work: bytes, share: tuple[Any, ...]) -> Any:
    try:
        function, args, kwargs = pickle.loads(work)
        return function(workspace, *share, *args, **kwargs)
    except Stopped:  # the worker is closing, which the driver should see as a loss
        raise
    except Exception as error:
        return Failure(error)
