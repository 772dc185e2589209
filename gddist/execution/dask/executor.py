"""An executor on Dask workers. A lost worker's partitions are set up again on the others, and no sum changes."""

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
from gddist.execution.dask.messages import Call, Failure, Partition, Request, branches, gathered, send_call
from gddist.execution.dask.placement import place_partitions
from gddist.execution.dask.workers import BEAT_SECONDS, WorkerHandle, WorkerPool
from gddist.execution.executor import SETTING_UP, Layout, P, Result, Sum
from gddist.execution.workspace import Workspace

_MOST_SETBACKS = 20  # in one call
_WORKER_WAIT = 4  # times the timeout
_LIKE_SIZED = 4  # a resumed run keeps its layout if the cluster is within this factor of its old size


class _Step(NamedTuple):
    work: bytes
    arguments: list[tuple[Any, ...]]


class DaskExecutor:
    """Runs work on a job's actors, with one message to each worker per call."""

    def __init__(self, client: Client, tell: Callable[[str], None], by_thread: bool, earlier: Layout | None) -> None:
        self._pool, self._tell, self._interrupted = WorkerPool(client, tell), tell, False
        try:
            threads = [worker.threads for worker in self._initial_workers()]
        except BaseException:
            self.close()
            raise
        like_sized = earlier and 1 / _LIKE_SIZED <= sum(threads) / sum(earlier.threads) <= _LIKE_SIZED
        self.layout = earlier if earlier and like_sized else Layout(threads, by_thread)
        self.threads = self.layout.partition_threads
        self._tree = len(self.threads), self.layout.threads[0] if self.layout.by_thread else 1
        self._partitions = [Partition(number, threads, 0) for number, threads in enumerate(self.threads)]
        self._holders: list[WorkerHandle | None] = [None] * len(self._partitions)
        self._partitions_of: dict[WorkerHandle, list[Partition]] = {}
        self._placed_among: list[WorkerHandle] = []
        self._setup: list[_Step] = []
        self._done = [0] * len(self._partitions)  # steps of the setup, by partition

    def _initial_workers(self) -> list[WorkerHandle]:
        """Waits for all the workers that the scheduler lists, but for any that stay silent."""
        pool, deadline = self._pool, time.monotonic() + environment.timeout()
        while not 0 < pool.expected <= len(pool.ready) and time.monotonic() < deadline and not pool.refusal:
            time.sleep(0.005)
        if pool.refusal or not pool.ready:
            raise Unreachable(pool.refusal or "The cluster has no worker with a free thread. Start a `dask worker`.")
        return pool.ready

    def _wait_for_workers(self) -> list[WorkerHandle]:
        for beat in itertools.count():
            if ready := self._pool.ready:
                break
            self._check_wanted()
            if not self._pool.connected:
                raise ClusterLost("The scheduler was lost.")
            if beat * BEAT_SECONDS > (longest := _WORKER_WAIT * environment.timeout()):
                raise ClusterLost(self._pool.refusal or f"No worker has taken the job for {longest:g} seconds.")
            time.sleep(BEAT_SECONDS)
        return ready

    def _check_wanted(self) -> None:
        if self._interrupted:
            raise Stopped

    def each(
        self, work: Callable[Concatenate[Workspace, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> list[Result]:
        return self._collect(work, _Step(_pickled(work, args, kwargs), [()] * len(self._partitions)))

    def assign(self, work: Callable[..., Result], parts: Sequence[Any], *args: Any) -> list[Result]:
        return self._collect(work, _Step(_pickled(work, args, {}), [(part,) for part in parts]))

    def _collect(self, work: Callable[..., Any], step: _Step) -> list[Any]:
        """Runs a step on every partition, again on those that are lost meanwhile, and gives all the results."""
        results: dict[int, Any] = {}
        numbers, is_setup = range(len(step.arguments)), work in SETTING_UP
        for _ in range(_MOST_SETBACKS):
            if not self._set_up():
                continue
            if is_setup:  # a partition that has answered and then moved must do it again
                due = [number for number in numbers if self._done[number] == len(self._setup)]
                results |= self._run_setup(step, due)
            else:
                results |= self._run_step(step, [number for number in numbers if number not in results])
            if len(results) == len(numbers):
                if is_setup:
                    self._setup.append(step)
                return [results[number] for number in numbers]
        raise _too_many_losses()

    def total(
        self, work: Callable[Concatenate[Workspace, P], Sum | None], *args: P.args, **kwargs: P.kwargs
    ) -> Sum | None:
        pickled = _pickled(work, args, kwargs)
        for _ in range(_MOST_SETBACKS):
            if self._set_up():
                requests = [
                    self._request(worker, {partition.number: () for partition in partitions})
                    for worker, partitions in self._partitions_of.items()
                ]
                calls = branches(Call(pickled, requests, self._tree))
                if len(answers := self._exchange(calls)) == len(calls):
                    total: Sum | None = _unless_failed(gathered(answers, self._tree))[0, len(self._partitions)]
                    return total
        raise _too_many_losses()

    def _set_up(self) -> bool:
        """Places the partitions, and repeats the setup on those that moved. False if a worker was lost meanwhile."""
        if (workers := self._wait_for_workers()) is not self._placed_among:
            self._place(workers)
        for index in range(min(self._done), len(self._setup)):
            due = [number for number, done in enumerate(self._done) if done == index]
            if len(self._run_setup(self._setup[index], due)) < len(due):
                return False
        return True

    def _run_setup(self, step: _Step, numbers: list[int]) -> dict[int, Any]:
        results = self._run_step(step, numbers)
        for number in results:
            self._done[number] += 1
        return results

    def _place(self, workers: list[WorkerHandle]) -> None:
        holders = place_partitions(self.threads, self._holders, {worker: worker.threads for worker in workers})
        moved = [number for number, holder in enumerate(holders) if holder is not self._holders[number]]
        for number in moved:
            self._partitions[number], self._done[number] = self._partitions[number]._replace(serial=time.time_ns()), 0
        if moved and self._placed_among:
            self._tell(f"Loading {len(moved)} of {len(holders)} partitions again, on {holders[moved[0]].address}.")
        self._holders, self._placed_among = list(holders), workers
        # In the order of their partitions, so that neighbours in the tree are neighbours in a branch.
        self._partitions_of = {
            worker: [] for worker in [*holders, *(worker for worker in self._partitions_of if not worker.gone)]
        }
        for partition, holder in zip(self._partitions, holders, strict=True):
            self._partitions_of[holder].append(partition)

    def _request(self, worker: WorkerHandle, arguments: dict[int, tuple[Any, ...]]) -> Request:
        return Request(worker.address, worker.key, self._partitions_of[worker], arguments)

    def _run_step(self, step: _Step, numbers: list[int]) -> dict[int, Any]:
        """Runs a step on these partitions, and gives the results of those that answer."""
        wanted = set(numbers)
        requests = [
            self._request(
                worker,
                {
                    partition.number: step.arguments[partition.number]
                    for partition in partitions
                    if partition.number in wanted
                },
            )
            for worker, partitions in self._partitions_of.items()
        ]
        answers = self._exchange([Call(step.work, [request]) for request in requests if request.arguments])
        return {number: result for answer in answers for number, result in _unless_failed(answer).items()}

    def _exchange(self, calls: list[Call]) -> list[Any]:
        """Sends the calls, and gives the answers to those that met no lost worker."""
        exchange = self._pool.start(self._exchanged(calls))
        try:
            while not wait([exchange], BEAT_SECONDS).done:
                self._check_wanted()
        finally:
            exchange.cancel()
        self._check_wanted()
        answers: list[Any] = exchange.result()
        return answers

    async def _exchanged(self, calls: list[Call]) -> list[Any]:
        workers = {worker.key: worker for worker in self._partitions_of}
        tasks = {asyncio.create_task(send_call(self._pool.send, call)): call for call in calls}
        pending, answers = set(tasks), {}
        try:
            while pending:
                done, pending = await asyncio.wait(pending, timeout=BEAT_SECONDS)
                for task in done:
                    if not task.cancelled() and not task.exception():
                        answers[task] = task.result()
                    elif len(tasks[task].requests) == 1:
                        self._pool.give_up(workers[tasks[task].requests[0].key])
                    else:  # the pings will tell which of the branch it was
                        await asyncio.sleep(4 * BEAT_SECONDS)
                pending = {task for task in pending if not any(workers[one.key].gone for one in tasks[task].requests)}
                if any(isinstance(answer, Failure) for answer in answers.values()):
                    return [answer for answer in answers.values() if isinstance(answer, Failure)][:1] * len(calls)
        finally:
            for task in tasks:
                task.cancel()
        return [answers[task] for task in tasks if task in answers]

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        self._pool.close()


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
