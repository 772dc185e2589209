"""The Python entry points, which the command line uses too."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gddist.errors import InvalidInput
from gddist.job.load import JobSource, load_job
from gddist.progress import Progress
from gddist.runs.run import Run
from gddist.service.start import Starter

if TYPE_CHECKING:
    from distributed import Client

Store = str | os.PathLike[str] | None


def submit(
    job: JobSource,
    overrides: Sequence[str] = (),
    *,
    store: Store = None,
    client: "Client | None" = None,
    detach: bool = False,
    run_id: str | None = None,
    progress: Progress | None = None,
) -> Run:
    """Runs a job, given as a file or a dict, to its end. `overrides` are KEY=VALUE texts, as for `--set`.

    With a `client`, the job goes to its cluster. With `detach`, this returns once the run is recorded.
    Raises InvalidInput for a bad job or bad data. A run that diverges is returned, with state `failed`.
    """
    starter, overrides = _starter(client, detach, progress, overrides)
    return Run(starter.submit(load_job(job, overrides, os.fspath(store or "")), run_id))


def resume(
    run: Run | str | os.PathLike[str],
    overrides: Sequence[str] = (),
    *,
    store: Store = None,
    client: "Client | None" = None,
    detach: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Takes a run up from its checkpoint. `overrides` may raise its `stop` limits, or move it to another cluster."""
    folder = (run if isinstance(run, Run) else Run.open(run, store)).folder
    starter, overrides = _starter(client, detach, progress, overrides)
    starter.resume(folder, overrides)
    return Run(folder)


def _starter(
    client: "Client | None", detach: bool, progress: Progress | None, overrides: Sequence[str]
) -> tuple[Starter, list[str]]:
    if isinstance(overrides, str):
        raise InvalidInput(f"overrides should be a list, such as [{overrides!r}].")
    if client is None:
        return Starter(progress or Progress(), detach), list(overrides)
    from gddist.cluster.connect import Access

    if not client.scheduler:
        raise InvalidInput("The client is closed. Give a live one.")
    starter = Starter(progress or Progress(), detach, Access(client.security))
    return starter, [*overrides, f"cluster={{address: {client.scheduler.address!r}}}"]
