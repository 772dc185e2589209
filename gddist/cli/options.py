"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value on stdout.")]
Store = Annotated[
    str | None, typer.Option(help="The run store. Default: GDDIST_STORE, else ./runs.", show_default=False)
]
RunName = Annotated[
    str, typer.Argument(metavar="RUN", help="A run folder, an id or its start, latest, or latest:NAME.")
]
RequireConverged = Annotated[bool, typer.Option("--require-converged", help="Exit 1 on any other verdict.")]
DataPaths = Annotated[list[str], typer.Argument(metavar="DATA", help="Parquet files, folders, globs or URLs.")]
JobFile = Annotated[Path, typer.Argument(help="The job file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: a dotted key and a YAML value."),
]
JobStore = Annotated[str | None, typer.Option(help="The run store. Default: the job's output, GDDIST_STORE or ./runs.")]
