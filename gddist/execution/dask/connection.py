"""A job's Dask client: of a LocalCluster of its own, or of a scheduler that it shares."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from distributed import Client, Security, Worker

from gddist.core.build import build, mismatch
from gddist.core.errors import ClusterLost, InvalidInput, Unreachable
from gddist.execution.dask import internals, queue
from gddist.execution.dask.executor import DaskExecutor
from gddist.execution.dask.local_cluster import local_cluster
from gddist.execution.executor import Executor, Layout
from gddist.options.sections import Cluster

DaskClient: TypeAlias = Client  # for annotations outside this package

_CONNECT_SECONDS = 5
_TLS_HELP = "For tls://, set Dask's distributed.comm.tls.ca-file, client.cert and client.key."


@dataclass(frozen=True)
class Access:
    """How to reach a scheduler, where Dask's own settings don't say."""

    security: Security | None = None
    worker: Worker | None = None  # that this code runs on

    def check_worker(self) -> None:
        """Raises ClusterLost if this code runs on a worker that is going away."""
        if self.worker and not internals.is_running(self.worker):
            raise ClusterLost("The driver's worker is closing.")


@dataclass(frozen=True)
class DaskConnection:
    client: Client
    shared: bool  # with other runs

    def executor(
        self, tell: Callable[[str], None] = lambda _: None, by_thread: bool = False, earlier: Layout | None = None
    ) -> Executor:
        return DaskExecutor(self.client, tell, by_thread and self.shared, earlier)

    def runs_to_wait_for(self) -> int:
        if not self.shared:
            return 0
        try:
            return int(self.client.run_on_scheduler(queue.runs_to_wait_for, self.client.id))
        except (OSError, AttributeError):  # a closed client has no scheduler
            raise ClusterLost("The scheduler was lost.") from None


@contextmanager
def start_local_cluster(settings: Cluster) -> Iterator[DaskConnection]:
    with local_cluster(settings) as cluster, Client(cluster, direct_to_workers=True, set_as_default=False) as client:
        yield DaskConnection(client, shared=False)


@contextmanager
def join_scheduler(address: str, access: Access | None = None, run: str | None = None) -> Iterator[DaskConnection]:
    """Connects to a scheduler that has this build of gddist. With a `run`, it takes a place in the queue."""
    access, name = access or Access(), queue.ticket(run) if run else None
    options: dict[str, Any] = {"security": access.security}
    if worker := access.worker:  # the job's address may be a tunnel's, and a worker has no client's certificate
        address, options = internals.scheduler_address(worker), internals.client_options(worker)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, name=name, set_as_default=False, **options)
    except (OSError, ssl.SSLError) as error:
        raise Unreachable(_why_unreachable(address, error)) from None
    except (TypeError, ValueError, RuntimeError) as error:
        advice = _TLS_HELP if address.startswith("tls") else ""
        reason = str(error).partition(".")[0]
        raise InvalidInput(f"cluster.address {address} can't be used: {reason}. {advice}") from None
    try:
        try:
            version = client.run_on_scheduler(build)
        except ImportError:
            version = None
        if version != build():
            raise Unreachable(mismatch(f"The scheduler at {address}", version))
        yield DaskConnection(client, shared=True)
    finally:
        with suppress(OSError, RuntimeError):  # the scheduler, or the worker under this driver, has gone
            client.close(timeout=_CONNECT_SECONDS)


def _why_unreachable(address: str, error: BaseException) -> str:
    if not address.startswith("tls"):
        return f"No Dask scheduler answers at {address}. Check cluster.address, and whether it should be tls://."
    return f"No Dask scheduler at {address} accepts this client ({error.__cause__ or error}). {_TLS_HELP}"
