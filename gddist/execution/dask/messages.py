"""What the driver and the workers send each other, and how a call is relayed so that none talks to more than a few."""

import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

from gddist.execution.dask.internals import Send, call_actor
from gddist.execution.dask.tree_sum import Partial, fold

FAN_OUT = 8  # the most workers that the driver, or any worker, exchanges sums with


class Partition(NamedTuple):
    number: int
    threads: int
    serial: int  # new at each move, so that a partition that comes back starts empty


class Request(NamedTuple):
    """What one worker is to do."""

    address: str
    key: str  # of the job's actor there
    partitions: list[Partition]  # all that the worker is to hold. It drops any others
    arguments: dict[int, tuple[Any, ...]]  # the partitions to work on, by number, each with its own arguments


class Call(NamedTuple):
    work: bytes  # the function and its common arguments, pickled once
    requests: Sequence[Request]  # the first is the receiver's own. It passes the others on
    tree: tuple[int, int] | None = None  # the count of partitions and their stride, if the results are to be added


class Failure(NamedTuple):
    """The work raised, as opposed to the worker being lost."""

    error: Exception


async def send_call(send: Send, call: Call) -> Any:
    """Sends a call to the worker of its first request, and returns the answer."""
    first = call.requests[0]
    return pickle.loads(await call_actor(send, first.address, first.key, "call", pickle.dumps(call, protocol=5)))


def branches(call: Call, first: int = 0) -> list[Call]:
    """Splits the requests from `first` on into runs of a power of two, which the tree adds up before they travel."""
    size = 1 << (max(len(call.requests) - 1, 0) // FAN_OUT).bit_length()
    runs = (call.requests[max(start, first) : start + size] for start in range(0, len(call.requests), size))
    return [call._replace(requests=run) for run in runs if run]


def gathered(answers: Sequence[Partial | Failure], tree: tuple[int, int]) -> Partial | Failure:
    """The answers, added as far as the tree allows, or else the first failure."""
    parts: Partial = {}
    for answer in answers:
        if isinstance(answer, Failure):
            return answer
        parts |= answer
    fold(parts, 0, *tree)
    return parts
