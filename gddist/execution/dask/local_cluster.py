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
from dask.system import CPU_COUNT
from distributed import LocalCluster, Nanny, Worker
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr

from gddist.core.shared_settings import SharedSetting
from gddist.options.sections import Cluster
from gddist.options.values import byte_count

_LOOPBACK = "127.0.0.1"
_SAFE_SHARE = 0.75  # of the machine's or the container's memory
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


class _EmbeddedWorker(Worker):
    """Its health route stays on loopback. LocalCluster's own option for that would also start a dashboard."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.update(dashboard_address=f"{_LOOPBACK}:0", dashboard=False)
        super().__init__(*args, **options)


class _Nanny(Nanny):
    """Leaves this process as it was, when it starts a worker and when it replaces one that died."""

    async def instantiate(self) -> Any:
        with _main_module_hidden(), _environment_kept():
            return await super().instantiate()


@contextmanager
def local_cluster(settings: Cluster) -> Iterator[LocalCluster]:
    with _dask_logs_silenced():
        with _starting, dask.config.set(_LOCAL_SETTINGS):  # its servers read them as they start
            cluster = _started(settings)
        with cluster:
            yield cluster


def _started(settings: Cluster) -> LocalCluster:
    workers = settings.workers or 1
    options: dict[str, Any] = {"processes": False, "protocol": "inproc://", "worker_class": _EmbeddedWorker}
    if settings.workers:
        options = {"processes": True, "protocol": "tls://", "host": _LOOPBACK, "security": True}
        options |= {"preload": ["gddist.service.process"], "worker_class": _Nanny}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Couldn't detect a suitable IP")  # Dask looks for a route that it won't use
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=settings.threads or max(CPU_COUNT // workers, 1),
            memory_limit=byte_count(settings.memory) if settings.memory else int(MEMORY_LIMIT * _SAFE_SHARE / workers),
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            **options,
        )


@SharedSetting
@contextmanager
def _dask_logs_silenced() -> Iterator[None]:
    """Dask logs a traceback for each fault, which gddist mends or reports in its own words."""
    with silence_logging_cmgr(logging.CRITICAL):
        yield


@SharedSetting
@contextmanager
def _environment_kept() -> Iterator[None]:
    """A nanny sets variables in its own process for the worker to inherit."""
    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED", "__DASK_PARENT_PID"]
    earlier = {name: os.environ.get(name) for name in names}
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
    """A spawned worker runs the main script again, unless it can't tell which that is. It needs nothing from it."""
    main = vars(sys.modules["__main__"])
    saved: dict[str, Any] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
    main.update(dict.fromkeys(saved))
    try:
        yield
    finally:
        main.update(saved)
