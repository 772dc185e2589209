"""A job's connection to its cluster: a LocalCluster of its own, or a scheduler that it shares."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from distributed import Client, Security, Worker

from gddist.core.build import build, mismatch
from gddist.core.errors import ClusterLost, InvalidInput, Unreachable
from gddist.execution.dask import queue
from gddist.execution.dask.actor import new_workspace
from gddist.execution.dask.executor import DaskExecutor
from gddist.execution.dask.local_cluster import local_cluster
from gddist.execution.executor import Executor, Layout, LocalExecutor
from gddist.options.sections import Cluster

_CONNECT_SECONDS = 5
_TLS_HELP = "For tls://, set Dask's distributed.comm.tls.ca-file, client.cert and client.key."


@dataclass(frozen=True)
class Access:
    """How to reach a scheduler, where Dask's own settings don't say."""

    security: Security | None = None
    worker: Worker | None = None  # that this code runs on


@dataclass(frozen=True)
class Connection:
    client: Client | None = None
    embedded: Worker | None = None
    shared: bool = False

    def executor(
        self, tell: Callable[[str], None] = lambda _: None, by_thread: bool = False, earlier: Layout | None = None
    ) -> Executor:
        """`by_thread`: whether a worker's rows may be divided, so that several others can take them over."""
        if self.client is None:
            assert self.embedded
            return LocalExecutor(new_workspace(self.embedded, self.embedded.state.nthreads))
        return DaskExecutor(self.client, tell, by_thread and self.shared, earlier)

    def runs_to_wait_for(self) -> int:
        if not (self.client and self.shared):
            return 0
        try:
            return int(self.client.run_on_scheduler(queue.runs_to_wait_for, self.client.id))
        except (OSError, AttributeError):  # a closed client has no scheduler
            raise ClusterLost("The scheduler was lost.") from None


@contextmanager
def open_connection(settings: Cluster, access: Access | None = None, run: str | None = None) -> Iterator[Connection]:
    """With a `run`, it takes a place in the scheduler's queue."""
    with ExitStack() as stack:
        if settings.address:
            client = stack.enter_context(_join(settings.address, access or Access(), run and queue.ticket(run)))
            yield Connection(client, shared=True)
        elif settings.workers:
            cluster = stack.enter_context(local_cluster(settings))
            yield Connection(stack.enter_context(Client(cluster, direct_to_workers=True, set_as_default=False)))
        else:
            (worker,) = stack.enter_context(local_cluster(settings)).workers.values()
            yield Connection(embedded=worker)


@contextmanager
def connect(settings: Cluster, access: Access | None = None) -> Iterator[Executor]:
    with open_connection(settings, access) as connection, closing(connection.executor()) as executor:
        yield executor


@contextmanager
def _join(address: str, access: Access, name: str | None) -> Iterator[Client]:
    options: dict[str, Any] = {"security": access.security}
    if worker := access.worker:  # the job's address may be a tunnel's, and a worker has no client's certificate
        address = worker.scheduler.address
        options = {"security": _as_client(worker.security), "loop": worker.loop, "direct_to_workers": True}
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, name=name, set_as_default=False, **options)
    except (OSError, ssl.SSLError) as error:
        raise Unreachable(_why_unreachable(address, error)) from None
    except (TypeError, ValueError, RuntimeError) as error:
        mend = _TLS_HELP if address.startswith("tls") else ""
        raise InvalidInput(f"cluster.address {address} can't be used: {str(error).partition('.')[0]}. {mend}") from None
    try:
        try:
            version = client.run_on_scheduler(build)
        except ImportError:
            version = None
        if version != build():
            raise Unreachable(mismatch(f"The scheduler at {address}", version))
        yield client
    finally:
        with suppress(OSError, RuntimeError):  # the scheduler, or the worker under this driver, has gone
            client.close(timeout=_CONNECT_SECONDS)


def _why_unreachable(address: str, error: BaseException) -> str:
    if not address.startswith("tls"):
        return f"No Dask scheduler answers at {address}. Check cluster.address, and whether it should be tls://."
    return f"No Dask scheduler at {address} accepts this client ({error.__cause__ or error}). {_TLS_HELP}"


def _as_client(security: Any) -> Security:
    fields = {name: getattr(security, name) for name in Security.__slots__}
    return Security(**fields | {"tls_client_cert": security.tls_worker_cert, "tls_client_key": security.tls_worker_key})
