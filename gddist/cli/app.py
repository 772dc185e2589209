"""The commands. Each imports what it needs only when it runs."""

import gc
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gddist.errors import GddistError

if TYPE_CHECKING:
    from gddist.job.schema import Cluster
    from gddist.model.fitted import FittedModel

_CANCELLED = 130

app = typer.Typer(
    help="Train linear models on large Parquet data over Dask.", no_args_is_help=True, pretty_exceptions_enable=False
)

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value on stdout.")]
Store = Annotated[
    str | None, typer.Option(help="The run store. Default: GDDIST_STORE, else ./runs.", show_default=False)
]
RunName = Annotated[
    str, typer.Argument(metavar="RUN", help="A run folder, an id or its start, latest, or latest:NAME.")
]
DataPaths = Annotated[list[str], typer.Argument(metavar="DATA", help="Parquet files, folders, globs or URLs.")]
ClusterSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="cluster.KEY=VALUE", help="The cluster to use. Default: a local one."),
]


@app.command(epilog="Example: gddist submit job.yaml --set model.l2=0.01")
def submit(
    job: Annotated[Path, typer.Argument(help="The job file.")],
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: a dotted key and a YAML value."),
    ] = None,
    store: Annotated[
        str | None, typer.Option(help="The run store. Default: the job's output, GDDIST_STORE or ./runs.")
    ] = None,
    require_converged: Annotated[
        bool, typer.Option("--require-converged", help="Exit 1 on any other verdict.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train a job, and write its run folder."""
    from gddist import api
    from gddist.cli import terminal

    with terminal.watching() as progress:
        summary = api.submit(job, overrides or (), store=store, progress=progress).summary
    _show(summary, terminal.summary_text(summary, job, overrides or ()), as_json)
    if summary["state"] != "succeeded" or (require_converged and summary["verdict"] != "converged"):
        raise typer.Exit(1)


@app.command(epilog="Example: gddist predict latest new_rows/ --output scores --keep id")
def predict(
    run: RunName,
    data: DataPaths,
    output: Annotated[str, typer.Option("--output", "-o", help="The folder to write Parquet files to.")],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy an input column to the output.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier predictions.")] = False,
    settings: ClusterSettings = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Write a prediction for each row, in the input's order."""
    inputs = _scoring_inputs(run, store, data, settings)
    from gddist import paths, scoring

    result = scoring.predict(*inputs, paths.absolute(output), keep or (), overwrite)
    _show_scored(result, f"Wrote {result['rows']:,} rows to {result['output']}", as_json)


@app.command(epilog="Example: gddist evaluate latest test_rows/ --filter '[[year, ==, 2026]]'")
def evaluate(
    run: RunName,
    data: DataPaths,
    conditions: Annotated[
        str | None, typer.Option("--filter", metavar="LIST", help="In place of the job's filter.")
    ] = None,
    settings: ClusterSettings = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on labelled rows."""
    inputs = _scoring_inputs(run, store, data, settings)
    from gddist import scoring
    from gddist.cli.terminal import metrics_text
    from gddist.job.load import parse_filter

    result = scoring.evaluate(*inputs, None if conditions is None else parse_filter(conditions))
    _show_scored(result, metrics_text(result, "\n"), as_json)


@app.command(epilog="Example: gddist report latest:nightly latest")
def report(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="One run to rebuild, or several to compare.")],
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Rebuild a run's report, or compare runs in comparison.html, in the last run's folder."""
    from gddist.report.page import write_report
    from gddist.runs.store import find_run

    url = write_report([find_run(run, store) for run in runs])
    _show({"report": url}, url, as_json)


def _scoring_inputs(
    run: str, store: str | None, data: list[str], settings: list[str] | None
) -> tuple["FittedModel", list[str], "Cluster"]:
    from gddist.job.load import load_cluster
    from gddist.paths import absolute
    from gddist.runs.run import Run

    cluster = load_cluster(settings or ())
    return Run.open(run, store).model, [absolute(path) for path in data], cluster


def _show_scored(result: dict[str, Any], text: str, as_json: bool) -> None:
    from gddist.cli.terminal import printable

    for notice in result["notices"]:
        typer.echo(printable(f"notice: {notice['message']}"), err=True)
    _show(result, text, as_json)


def _show(value: dict[str, Any], text: str, as_json: bool) -> None:
    from gddist.runs.store import json_bytes

    typer.echo(text, err=as_json)
    if as_json:
        typer.echo(json_bytes(value), nl=False)


class _WithoutPandas:
    """No command needs pandas, but Arrow imports it if it can, which takes a fifth of a small job's time."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    sys.meta_path.insert(0, _WithoutPandas())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except GddistError as error:
        from gddist.cli.terminal import printable

        typer.echo("\n".join(map(printable, f"error: {error}".split("\n"))), err=True)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(_CANCELLED)
    finally:
        gc.freeze()  # spares the interpreter a last collection on its way out
