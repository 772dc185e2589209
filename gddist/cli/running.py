"""The commands that start a run, or take one up again."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from gddist.cli import terminal
from gddist.cli.options import AsJson, JobFile, JobStore, Overrides, RequireConverged, Store
from gddist.core.errors import GddistError, InvalidInput
from gddist.progress import Progress

if TYPE_CHECKING:
    from gddist.runs.summary import Summary
    from gddist.service.run import Run

Detach = Annotated[bool, typer.Option("--detach", help="Return once the run is recorded, and let it go on.")]


def submit(
    job: JobFile,
    overrides: Overrides = None,
    detach: Detach = False,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Makes a retry safe: it returns, awaits or resumes this run.")
    ] = None,
    store: JobStore = None,
    require_converged: RequireConverged = False,
    as_json: AsJson = False,
) -> None:
    """Train a job, and write its run folder."""
    from gddist import api

    if detach and require_converged:
        raise InvalidInput("--detach returns before there is a verdict. Give --require-converged to `gddist wait`.")
    start = partial(api.submit, job, overrides or (), store=store, detach=detach, run_id=run_id)
    summary = _watched(lambda progress: start(require_converged=require_converged, progress=progress))
    finish(summary, require_converged, as_json, str(job), overrides or ())


def resume(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run folder, an id or its start, or latest.")
    ] = None,
    lost: Annotated[
        bool, typer.Option("--lost", help="Resume, detached, every run that is lost or met a storage error.")
    ] = False,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Raise a stop limit, or give other cluster settings."),
    ] = None,
    detach: Detach = False,
    store: Store = None,
    require_converged: RequireConverged = False,
    as_json: AsJson = False,
) -> None:
    """Take up a run that was cancelled, lost or failed, or that stopped at a limit."""
    from gddist import api

    if (run is None) != lost:
        raise InvalidInput("Give either a run to resume, or --lost.")
    if require_converged and (detach or lost):
        raise InvalidInput("A detached run has no verdict yet. Give --require-converged to `gddist wait`.")
    if run is None:
        return _resume_lost(overrides or (), store, as_json)
    start = partial(api.resume, run, overrides or (), store=store, detach=detach)
    summary = _watched(lambda progress: start(require_converged=require_converged, progress=progress))
    return finish(summary, require_converged, as_json)


def _resume_lost(overrides: Sequence[str], store: str | None, as_json: bool) -> None:
    """Resumes every run that should be retried. One that can't be resumed doesn't hold the others back."""
    from gddist import api
    from gddist.runs.index import read_store
    from gddist.runs.status import should_be_retried

    summaries, unreadable = read_store(store)
    for damage in unreadable.values():
        terminal.show_error(damage)
    resumed, failures = [], len(unreadable)
    for summary in filter(should_be_retried, summaries):
        try:
            resumed.append(api.resume(summary["run_dir"], overrides, detach=True).summary)
        except GddistError as error:
            first, *others = error.lines
            terminal.show_error(GddistError(f"{summary['run_id']}: {first}", *others))
            failures += 1
    terminal.show(resumed, terminal.runs_text(resumed) if resumed else "No run was resumed.", as_json)
    raise typer.Exit(1 if failures else 0)


def _watched(start: Callable[[Progress], "Run"]) -> "Summary":
    from gddist.runs.status import read_summary
    from gddist.service.start import Interrupted

    with terminal.watching() as progress:
        try:
            return start(progress).summary
        except Interrupted as interruption:
            return read_summary(interruption.folder)


def finish(
    summary: "Summary",
    require_converged: bool,
    as_json: bool,
    job: str | None = None,
    overrides: Sequence[str] = (),
) -> None:
    from gddist.runs.status import exit_status

    terminal.show(summary, terminal.summary_text(summary, job, overrides), as_json)
    rejected = require_converged and summary["verdict"] != "converged"
    raise typer.Exit(exit_status(summary) or (1 if rejected else 0))


COMMANDS = {
    submit: "gddist submit job.yaml --set model.l2=0.01",
    resume: "gddist resume latest --set stop.max_iterations=50000",
}
