"""Checks, before a run is handed over or taken up again, that it can work where it is going."""

import glob
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from gddist.core.errors import GddistError, InvalidInput, Unreachable
from gddist.core.messages import listing
from gddist.core.paths import filesystem, storage_errors
from gddist.execution.executor import Executor, LocalExecutor, Workspace
from gddist.job.schema import Job
from gddist.job.sources import outline
from gddist.runs.inputs import check_inputs, partition_types_of
from gddist.runs.store import RunFolder

if TYPE_CHECKING:
    from gddist.execution.connect import Access, Connection


@contextmanager
def checked(job: Job, folder: RunFolder, access: "Access | None", detach: bool) -> Iterator["Connection | None"]:
    """Gives the connection to the job's scheduler, if it has one."""
    if not job.cluster.address:
        check_inputs(folder, versions_seen_here(job, folder))
        yield None
        return
    from gddist.execution.connect import open_connection

    with open_connection(job.cluster, access) as connection:
        with closing(connection.executor()) as executor:
            _check_data(executor, job)
            if detach:
                _check_store(executor, os.path.dirname(folder.url))
            check_inputs(folder, outline(executor, job, partition_types_of(folder)).versions)
        yield connection


def versions_seen_here(job: Job, folder: RunFolder) -> dict[str, str]:
    """Of the job's input files, as this machine finds them."""
    with closing(LocalExecutor(Workspace("this machine", os.cpu_count() or 1, 0, tempfile.gettempdir()))) as here:
        return outline(here, job, partition_types_of(folder)).versions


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
    """A worker may have a folder of the same name that is not the same folder, so it must find a file put there."""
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
