"""A executor on worker processes. A lost worker's seats are set up again on the others, and no sum changes."""

import asyncio
import itertools
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from typing import Any, Concatenate, NamedTuple

from distributed import Client

from gddist.core import environment
from gddist.core.errors import ClusterLost, GddistError, Stopped, Unreachable
from gddist.execution.dask.actor import Call, Failure, Seat, Visit, branches, gathered, pass_on
from gddist.execution.dask.placement import seated
from gddist.execution.dask.workers import BEAT_SECONDS, Member, Members
from gddist.execution.executor import SETTING_UP, Layout, P, Result, Sum, Workspace

_MOST_SETBACKS = 20  # in one call
_WORKER_WAIT = 4  # times the timeout
_LIKE_SIZED = 4  # a resumed run keeps its layout if the cluster is within this factor of its old size


class _Step(NamedTuple):
    work: bytes
    shares: list[tuple[Any, ...]]


class DaskExecutor:
    """One message to each worker per call."""

    def __init__(self, client: Client, tell: Callable[[str], None], by_thread: bool, earlier: Layout | None) -> None:
        self._members, self._tell, self._interrupted = Members(client, tell), tell, False
        try:
            threads = [member.threads for member in self._first_members()]
        except BaseException:
            self.close()
            raise
        like_sized = earlier and 1 / _LIKE_SIZED <= sum(threads) / sum(earlier.threads) <= _LIKE_SIZED
        self.layout = earlier if earlier and like_sized else Layout(threads, by_thread)
        self.threads = self.layout.seats
        self._tree = len(self.threads), self.layout.threads[0] if self.layout.by_thread else 1
        self._seats = [Seat(number, threads, 0) for number, threads in enumerate(self.threads)]
        self._holders: list[Member | None] = [None] * len(self._seats)
        self._held: dict[Member, list[Seat]] = {}
        self._seated_among: list[Member] = []
        self._setup: list[_Step] = []
        self._done = [0] * len(self._seats)  # steps of the setup, by seat

    def _first_members(self) -> list[Member]:
        """All that the scheduler lists, but for any that stay silent."""
        members, deadline = self._members, time.monotonic() + environment.timeout()
        while not 0 < members.expected <= len(members.ready) and time.monotonic() < deadline and not members.refusal:
            time.sleep(0.005)
        if members.refusal or not members.ready:
            raise Unreachable(members.refusal or "The cluster has no worker with a free thread. Start a `dask worker`.")
        return members.ready

    def _some_members(self) -> list[Member]:
        for beat in itertools.count():
            if ready := self._members.ready:
                break
            self._check_wanted()
            if not self._members.connected:
                raise ClusterLost("The scheduler was lost.")
            if beat * BEAT_SECONDS > (longest := _WORKER_WAIT * environment.timeout()):
                raise ClusterLost(self._members.refusal or f"No worker has taken the job for {longest:g} seconds.")
            time.sleep(BEAT_SECONDS)
        return ready

    def _check_wanted(self) -> None:
        if self._interrupted:
            raise Stopped

    def each(
        self, work: Callable[Concatenate[Workspace, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> list[Result]:
        return self._collect(work, _Step(_pickled(work, args, kwargs), [()] * len(self._seats)))

    def assign(self, work: Callable[..., Result], shares: Sequence[Any], *args: Any) -> list[Result]:
        return self._collect(work, _Step(_pickled(work, args, {}), [(share,) for share in shares]))

    def _collect(self, work: Callable[..., Any], step: _Step) -> list[Any]:
        results: dict[int, Any] = {}
        for _ in range(_MOST_SETBACKS):
            if self._set_up():
                results |= (
                    found := self._at(step, [n for n in range(len(step.shares)) if self._due(n, work, results)])
                )
                for number in found if work in SETTING_UP else ():
                    self._done[number] += 1
                if len(results) == len(step.shares):
                    self._setup += [step] if work in SETTING_UP else []
                    return [results[number] for number in range(len(results))]
        raise _too_many_losses()

    def _due(self, number: int, work: Callable[..., Any], results: dict[int, Any]) -> bool:
        return self._done[number] == len(self._setup) if work in SETTING_UP else number not in results

    def total(
        self, work: Callable[Concatenate[Workspace, P], Sum | None], *args: P.args, **kwargs: P.kwargs
    ) -> Sum | None:
        pickled = _pickled(work, args, kwargs)
        for _ in range(_MOST_SETBACKS):
            if self._set_up():
                visits = [self._visit(member, {s.number: () for s in held}) for member, held in self._held.items()]
                calls = branches(Call(pickled, visits, self._tree))
                if len(answers := self._exchange(calls)) == len(calls):
                    total: Sum | None = _unless_failed(gathered(answers, self._tree))[0, len(self._seats)]
                    return total
        raise _too_many_losses()

    def _set_up(self) -> bool:
        """Seats everyone, and catches up the seats that moved. False after a setback."""
        if (members := self._some_members()) is not self._seated_among:
            self._seat(members)
        for index in range(min(self._done), len(self._setup)):
            due = [number for number, done in enumerate(self._done) if done == index]
            for number in (found := self._at(self._setup[index], due)):
                self._done[number] += 1
            if len(found) < len(due):
                return False
        return True

    def _seat(self, members: list[Member]) -> None:
        holders = seated(self.threads, self._holders, {member: member.threads for member in members})
        moved = [number for number, holder in enumerate(holders) if holder is not self._holders[number]]
        for number in moved:
            self._seats[number], self._done[number] = self._seats[number]._replace(serial=time.time_ns()), 0
        if moved and self._seated_among:
            self._tell(f"Loading {len(moved)} of {len(holders)} shares again, on {holders[moved[0]].address}.")
        self._holders, self._seated_among = list(holders), members
        # In the order of their seats, so that neighbours in the tree are neighbours in a branch.
        self._held = {member: [] for member in [*holders, *(member for member in self._held if not member.gone)]}
        for seat, holder in zip(self._seats, holders, strict=True):
            self._held[holder].append(seat)

    def _visit(self, member: Member, shares: dict[int, tuple[Any, ...]]) -> Visit:
        return Visit(member.address, member.key, self._held[member], shares)

    def _at(self, step: _Step, numbers: list[int]) -> dict[int, Any]:
        """The results of those seats that answer."""
        wanted = set(numbers)
        visits = [
            self._visit(member, {seat.number: step.shares[seat.number] for seat in held if seat.number in wanted})
            for member, held in self._held.items()
        ]
        answers = self._exchange([Call(step.work, [visit]) for visit in visits if visit.shares])
        return {number: result for answer in answers for number, result in _unless_failed(answer).items()}

    def _exchange(self, calls: list[Call]) -> list[Any]:
        """The answers to the calls that met no lost worker."""
        exchange = self._members.start(self._exchanged(calls))
        try:
            while not wait([exchange], BEAT_SECONDS).done:
                self._check_wanted()
        finally:
            exchange.cancel()
        self._check_wanted()
        answers: list[Any] = exchange.result()
        return answers

    async def _exchanged(self, calls: list[Call]) -> list[Any]:
        members = {member.key: member for member in self._held}
        tasks = {asyncio.create_task(pass_on(self._members.send, call)): call for call in calls}
        pending, answers = set(tasks), {}
        try:
            while pending:
                done, pending = await asyncio.wait(pending, timeout=BEAT_SECONDS)
                for task in done:
                    if not task.cancelled() and not task.exception():
                        answers[task] = task.result()
                    elif len(tasks[task].visits) == 1:
                        self._members.give_up(members[tasks[task].visits[0].key])
                    else:  # the pings will tell which of the branch it was
                        await asyncio.sleep(4 * BEAT_SECONDS)
                pending = {task for task in pending if not any(members[v.key].gone for v in tasks[task].visits)}
                if any(isinstance(answer, Failure) for answer in answers.values()):
                    return [answer for answer in answers.values() if isinstance(answer, Failure)][:1] * len(calls)
        finally:
            for task in tasks:
                task.cancel()
        return [answers[task] for task in tasks if task in answers]

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        self._members.close()


def _pickled(work: Callable[..., Any], args: Any, kwargs: Any) -> bytes:
    return pickle.dumps((work, args, kwargs), protocol=5)


def _unless_failed(answer: Result | Failure) -> Result:
    if isinstance(answer, Failure):
        raise answer.error
    return answer


def _too_many_losses() -> GddistError:
    return GddistError(
        f"Workers were lost {_MOST_SETBACKS} times in one step. If they ran out of memory, give them more."
    )
