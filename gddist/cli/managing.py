"""The commands that need only the run store, and so work when the cluster is gone."""

from typing import Annotated

import typer

from gddist.cli import terminal
from gddist.cli.options import AsJson, RequireConverged, RunName, Store
from gddist.cli.running import finish
from gddist.core.errors import StorageError
from gddist.core.messages import printable


def list_(store: Store = None, as_json: AsJson = False) -> None:
    """List the runs in the store, the newest last."""
    from gddist.core.paths import default_store
    from gddist.runs.index import read_store

    runs, unreadable = read_store(store)
    for error in unreadable.values():
        terminal.show_notice(f"{error} The run is left out.")
    text = terminal.runs_text(runs) if runs else f"There are no runs in {printable(default_store(store))}."
    terminal.show(runs, "" if as_json else text, as_json)
    raise typer.Exit(1 if any(isinstance(error, StorageError) for error in unreadable.values()) else 0)


def status(run: RunName, store: Store = None, as_json: AsJson = False) -> None:
    """Show how far a run has come, or how it ended."""
    from gddist.service.run import Run

    summary = Run.open(run, store).summary
    terminal.show(summary, terminal.summary_text(summary), as_json)


def logs(
    run: RunName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Print a run's log: its phases, notices, costs, and what happened to its workers."""
    from gddist.runs.index import find_run
    from gddist.service.watch import log_lines

    lines = log_lines(find_run(run, store), follow)
    if as_json:
        return terminal.show(list(lines), "", as_json)
    for line in lines:
        typer.echo(printable(line))
    return None


def wait(
    run: RunName, store: Store = None, require_converged: RequireConverged = False, as_json: AsJson = False
) -> None:
    """Wait until a run ends or is lost, and exit as submit would."""
    from gddist.runs import status
    from gddist.service.run import Run

    opened = Run.open(run, store)
    if require_converged and opened.summary["verdict"] != "converged":
        try:
            status.require_converged(opened.folder)
        except StorageError as error:  # waiting needs only the right to read
            terminal.show_notice(f"{error} So latest:NAME may give this run, whatever its verdict.")
    finish(opened.wait().summary, require_converged, as_json)


def cancel(run: RunName, store: Store = None, as_json: AsJson = False) -> None:
    """Stop a run at a checkpoint, from which it can be resumed."""
    from gddist.service.run import Run

    summary = Run.open(run, store).cancel().summary
    terminal.show(summary, terminal.summary_text(summary), as_json)


def report(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="One run to rebuild, or several to compare.")],
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Rebuild a run's report, mid-run too, or compare runs in the last one's comparison.html."""
    from gddist.report.page import write_report
    from gddist.runs.index import find_run

    url = write_report([find_run(run, store) for run in runs])
    terminal.show({"report": url}, url, as_json)


COMMANDS = {
    list_: "gddist list --store s3://models/runs",
    status: "gddist status latest --json",
    logs: "gddist logs latest --follow",
    wait: "gddist wait latest --require-converged",
    cancel: "gddist cancel latest",
    report: "gddist report latest:nightly latest",
}
