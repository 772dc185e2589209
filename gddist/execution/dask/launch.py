"""Runs a driver as a task on a scheduler's own workers."""

import uuid
from collections.abc import Callable
from typing import Any

from distributed import fire_and_forget, get_worker, secede

from gddist.execution.dask.connection import Access, DaskConnection


def launch(connection: DaskConnection, driver: Callable[..., None], *args: Any) -> None:
    """Starts `driver(access, *args)` to outlive the client. Dask restarts it if its worker dies, up to three times."""
    fire_and_forget(connection.client.submit(_task, driver, *args, key=f"gddist-driver-{uuid.uuid4().hex}", priority=1))
    connection.client.nthreads()  # a round trip, by when the scheduler has the task


def _task(driver: Callable[..., None], *args: Any) -> None:
    secede()  # the driver mostly waits, and must not keep a thread from its own job
    driver(Access(worker=get_worker()), *args)
