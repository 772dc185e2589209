"""Connects a job to its cluster: threads in this process, a LocalCluster of its own, or a scheduler that it shares."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from gddist.core.messages import plural
from gddist.execution.executor import Executor, Layout
from gddist.execution.local import LocalExecutor
from gddist.execution.resources import memory_per_worker, scratch_folder, threads_per_worker
from gddist.execution.workspace import Workspace
from gddist.options.sections import Cluster

if TYPE_CHECKING:
    from gddist.execution.dask.connection import Access


class Connection(Protocol):
    def executor(
        self, tell: Callable[[str], None] = ..., by_thread: bool = False, earlier: Layout | None = None
    ) -> Executor:
        """Makes a new executor, which the caller closes.

        `tell` hears of lost workers. `by_thread` allows a partition for each thread, so that several workers can take
        over a lost one's rows. `earlier` is the layout of the run that is being resumed.
        """

    def runs_to_wait_for(self) -> int:
        """How many runs ahead in the cluster's queue must end before this one may start."""


@dataclass(frozen=True)
class LocalConnection:
    """Threads in this process."""

    threads: int
    memory: int

    def executor(
        self, tell: Callable[[str], None] = lambda _: None, by_thread: bool = False, earlier: Layout | None = None
    ) -> Executor:
        return LocalExecutor(Workspace("this machine", self.threads, self.memory, scratch_folder()))

    def runs_to_wait_for(self) -> int:
        return 0


def open_connection(
    settings: Cluster, access: "Access | None" = None, run: str | None = None
) -> AbstractContextManager[Connection]:
    """Starts or joins the cluster. With a `run`, it takes a place in the scheduler's queue."""
    if not (settings.address or settings.workers):
        return nullcontext(LocalConnection(threads_per_worker(settings), memory_per_worker(settings)))
    from gddist.execution.dask.connection import join_scheduler, start_local_cluster  # Dask is slow to import

    return join_scheduler(settings.address, access, run) if settings.address else start_local_cluster(settings)


@contextmanager
def connect(settings: Cluster, access: "Access | None" = None) -> Iterator[Executor]:
    """Gives one executor on the cluster, and closes both afterwards."""
    with open_connection(settings, access) as connection, closing(connection.executor()) as executor:
        yield executor


def describe_cluster(settings: Cluster) -> str:
    if settings.address:
        return f"the Dask scheduler at {settings.address}"
    threads = plural(threads_per_worker(settings), "thread")
    if settings.workers:
        return f"a Dask LocalCluster of {plural(settings.workers, 'worker')}, with {threads} each"
    return f"{threads} in this process"
