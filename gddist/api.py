"""The Python entry points, which the command line uses too."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gddist.core.errors import InvalidInput
from gddist.job.load import JobSource, load_job
from gddist.progress import Progress
from gddist.service.run import Run
from gddist.service.start import Starter

if TYPE_CHECKING:
    from gddist.execution.dask.connection import DaskClient

Store = str | os.PathLike[str] | None


def submit(
    job: JobSource,
    overrides: Sequence[str] = (),
    *,
    store: Store = None,
    client: "DaskClient | None" = None,
    detach: bool = False,
    run_id: str | None = None,
    require_converged: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Runs a job, given as a file or a dict, to its end. `overrides` are KEY=VALUE texts, as for `--set`.

    With a `client`, the job goes to its cluster. With `detach`, this returns once the run is recorded.
    With `require_converged`, `latest:NAME` passes over the run unless that is its verdict.
    Raises InvalidInput for a bad job or bad data. A run that diverges is returned, with state `failed`.
    """
    starter, overrides = _starter(client, detach, require_converged, progress, overrides)
    return Run(starter.submit(load_job(job, overrides, os.fspath(store or "")), run_id))


def resume(
    run: Run | str | os.PathLike[str],
    overrides: Sequence[str] = (),
    *,
    store: Store = None,
    client: "DaskClient | None" = None,
    detach: bool = False,
    require_converged: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Takes a run up from its checkpoint. `overrides` may raise its `stop` limits, or move it to another cluster."""
    folder = (run if isinstance(run, Run) else Run.open(run, store)).folder
    starter, overrides = _starter(client, detach, require_converged, progress, overrides)
    starter.resume(folder, overrides)
    return Run(folder)


def _starter(
    client: "DaskClient | None",
    detach: bool,
    require_converged: bool,
    progress: Progress | None,
    overrides: Sequence[str],
) -> tuple[Starter, list[str]]:
    if isinstance(overrides, str):
        raise InvalidInput(f"overrides should be a list, such as [{overrides!r}].")
    warn = progress.event if progress else warnings.warn
    starter = Starter(progress or Progress(), warn, detach, require_converged)
    if client is None:
        return starter, list(overrides)
    from gddist.execution.dask.connection import Access
    from gddist.execution.dask.internals import scheduler_address

    if not client.scheduler:
        raise InvalidInput("The client is closed. Give a live one.")
    starter = replace(starter, access=Access(client.security))
    return starter, [*overrides, f"cluster={{address: {scheduler_address(client)!r}}}"]
