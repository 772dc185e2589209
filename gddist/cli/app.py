"""The `gddist` command. Each subcommand imports what it needs only when it runs."""

import sys
from typing import Annotated

import typer

from gddist.cli import authoring, managing, running, scoring
from gddist.cli.terminal import show_error
from gddist.core.errors import CANCELLED_STATUS, GddistError
from gddist.service.crash import recorded_crash
from gddist.service.process import as_command

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)

_PANELS = {"Write a job": authoring, "Train": running, "Manage runs": managing, "Use a model": scoring}
for panel, module in _PANELS.items():
    for command, example in module.COMMANDS.items():
        app.command(command.__name__.rstrip("_"), epilog=f"Example: {example}", rich_help_panel=panel)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        import importlib.metadata

        typer.echo(f"gddist {importlib.metadata.version('gddist')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train linear models on large Parquet data over Dask."""


def main() -> None:
    with as_command():
        try:
            app()
        except GddistError as error:
            show_error(error)
            sys.exit(error.exit_status)
        except KeyboardInterrupt:
            sys.exit(CANCELLED_STATUS)
        except Exception as error:
            if not (line := recorded_crash(error)):
                raise
            show_error(GddistError(line))
            sys.exit(GddistError.exit_status)
