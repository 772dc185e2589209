"""Starts a LocalCluster that only this user can reach."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import LocalCluster

from gddist.core.shared_settings import SharedSetting
from gddist.execution.dask import internals
from gddist.execution.resources import memory_per_worker, threads_per_worker
from gddist.options.sections import Cluster

_LOOPBACK = "127.0.0.1"
_LOCAL_SETTINGS = {
    # TLS does not cover the HTTP routes, which serve logs and exceptions.
    "distributed.scheduler.http.routes": ["distributed.http.health"],
    "distributed.worker.http.routes": ["distributed.http.health"],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    # gddist keeps to its memory by streaming. Dask has nothing to spill, and pausing would only stall.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # Dask's default makes malloc hand every freed buffer back to the system, to be faulted in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 << 20,
}
_starting = threading.Lock()


# Dask prints a traceback for each fault, which gddist mends or reports in its own words.
_quiet_terminal = SharedSetting(internals.quiet_terminal)


class _Nanny(internals.HookedNanny):
    """Starts workers, and leaves this process as it was."""

    @contextmanager
    def while_spawning(self) -> Iterator[None]:
        with _main_module_hidden(), _environment_kept():
            yield


@contextmanager
def local_cluster(settings: Cluster) -> Iterator[LocalCluster]:
    with _quiet_terminal():
        with _starting, dask.config.set(_LOCAL_SETTINGS):  # its servers read them as they start
            cluster = _started(settings)
        with cluster:
            yield cluster


def _started(settings: Cluster) -> LocalCluster:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Couldn't detect a suitable IP")  # Dask looks for a route that it won't use
        return LocalCluster(
            n_workers=settings.workers,
            threads_per_worker=threads_per_worker(settings),
            memory_limit=memory_per_worker(settings),
            processes=True,
            worker_class=_Nanny,
            protocol="tls://",
            host=_LOOPBACK,
            security=True,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )


@SharedSetting
@contextmanager
def _environment_kept() -> Iterator[None]:
    """Restores the variables that a nanny sets."""
    earlier = {name: os.environ.get(name) for name in internals.variables_set_by_nanny()}
    try:
        yield
    finally:
        for name, value in earlier.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@SharedSetting
@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Hides which script is the main one, since a spawned worker would run it again."""
    main = vars(sys.modules["__main__"])
    saved: dict[str, Any] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
    main.update(dict.fromkeys(saved))
    try:
        yield
    finally:
        main.update(saved)
