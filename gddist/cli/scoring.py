"""The commands that use a trained model."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from gddist.cli.options import AsJson, DataPaths, RunName, Store
from gddist.cli.terminal import metrics_text, show
from gddist.core.messages import printable

if TYPE_CHECKING:
    from gddist.model.fitted import FittedModel
    from gddist.options.sections import Cluster

ClusterSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="cluster.KEY=VALUE", help="The cluster to use. Default: this process's threads."),
]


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
    from gddist.core import paths
    from gddist.service import scoring

    result = scoring.predict(*inputs, paths.absolute(output), keep or (), overwrite)
    meaning = f". Each prediction is the probability that {result['positive']}" if result["positive"] else ""
    _show_scored(result, printable(f"Wrote {result['rows']:,} rows to {result['output']}{meaning}"), as_json)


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
    from gddist.job.load import parse_filter
    from gddist.service import scoring

    result = scoring.evaluate(*inputs, None if conditions is None else parse_filter(conditions))
    _show_scored(result, metrics_text(result, "\n"), as_json)


def _scoring_inputs(
    run: str, store: str | None, data: list[str], settings: list[str] | None
) -> tuple["FittedModel", list[str], "Cluster"]:
    from gddist.core.paths import absolute
    from gddist.job.load import load_cluster
    from gddist.service.run import Run

    cluster = load_cluster(settings or ())
    return Run.open(run, store).model, [absolute(path) for path in data], cluster


def _show_scored(result: dict[str, Any], text: str, as_json: bool) -> None:
    for notice in result["notices"]:
        typer.echo(printable(f"notice: {notice['message']}"), err=True)
    show(result, text, as_json)


COMMANDS = {
    predict: "gddist predict latest new_rows/ --output scores --keep id",
    evaluate: "gddist evaluate latest test_rows/ --filter '[[year, ==, 2026]]'",
}
