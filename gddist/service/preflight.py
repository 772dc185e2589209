"""Checks, before a run is handed over or taken up again, that it can work where it is going."""

import glob
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from gddist.core.errors import GddistError, InvalidInput, Unreachable
from gddist.core.messages import listing
from gddist.core.paths import filesystem, storage_errors
from gddist.execution.connect import connect
from gddist.execution.executor import Executor
from gddist.execution.workspace import Workspace
from gddist.job.schema import Job
from gddist.job.sources import open_sources
from gddist.options.sections import Cluster
from gddist.runs.inputs import check_inputs, partition_types_of
from gddist.runs.store import RunFolder

if TYPE_CHECKING:
    from gddist.execution.dask.connection import Access, DaskConnection


@contextmanager
def checked(job: Job, folder: RunFolder, access: "Access | None", detach: bool) -> Iterator["DaskConnection | None"]:
    """Checks the job's inputs and workers, and gives the connection to its scheduler, if it has one."""
    if not job.cluster.address:
        check_inputs(folder, versions_seen_here(job, folder))
        yield None
        return
    from gddist.execution.dask.connection import join_scheduler

    with join_scheduler(job.cluster.address, access) as connection:
        with closing(connection.executor()) as executor:
            _check_data(executor, job)
            if detach:
                _check_store(executor, os.path.dirname(folder.url))
            check_inputs(folder, open_sources(executor, job, partition_types_of(folder)).versions)
        yield connection


def versions_seen_here(job: Job, folder: RunFolder) -> dict[str, str]:
    """The versions of the job's input files, as this machine finds them."""
    with connect(Cluster()) as here:
        return open_sources(here, job, partition_types_of(folder)).versions


def _check_data(executor: Executor, job: Job) -> None:
    found = executor.each(_data_problem, [*job.data.path, *(job.data.validation.path if job.data.validation else ())])
    if problems := dict(filter(None, found)):
        invalid = all(found) and all(isinstance(error, InvalidInput) for error in problems.values())
        raise (InvalidInput if invalid else Unreachable)(*_refusal("reach the data", problems))


def _data_problem(workspace: Workspace, urls: Sequence[str]) -> tuple[str, GddistError] | None:
    try:
        for url in urls:
            fs, path = filesystem(url)
            with storage_errors("read", url, InvalidInput):
                while glob.has_magic(path) and not fs.exists(path):
                    path = os.path.dirname(path)
                fs.info(path)
    except GddistError as error:
        return workspace.name, error
    return None


def _check_store(executor: Executor, store: str) -> None:
    """Checks that each worker finds a file put in the store, since it may have another folder of the same name."""
    folder, probe = RunFolder(store), f".probe-{uuid.uuid4().hex}"
    folder.write(probe, b"")
    try:
        if problems := dict(filter(None, executor.each(_store_problem, store, probe))):
            raise Unreachable(*_refusal("use the run store", problems))
    finally:
        folder.remove(probe)


def _store_problem(workspace: Workspace, store: str, probe: str) -> tuple[str, GddistError] | None:
    try:
        if not (folder := RunFolder(store)).has(probe):
            raise Unreachable(f"It doesn't see what is written to {store}. Use a shared volume, or s3://.")
        folder.write(probe, b"")
    except GddistError as error:
        return workspace.name, error
    return None


def _refusal(what: str, problems: dict[str, GddistError]) -> list[str]:
    return [f"These workers can't {what}: {listing(problems)}.", *next(iter(problems.values())).lines]
