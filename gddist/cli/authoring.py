"""The commands that help to write a job. Each imports what it needs only when it runs."""

import json
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer


def init(
    data: Annotated[list[str], typer.Argument(metavar="DATA", help="Parquet files, folders, globs or URLs.")],
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The job file to write.")] = "job.yaml",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="cluster.KEY=VALUE", help="The cluster that reads the data and runs the job."),
    ] = None,
) -> None:
    """Write a first job file for a table."""
    from gddist.authoring.init import write_job
    from gddist.cli.terminal import printable
    from gddist.errors import listing
    from gddist.notices import plural

    output = os.path.expanduser(output)
    draft = write_job(data, target, output, settings or (), overwrite)
    left_out = [name for name, advice in draft.columns.items() if not advice.use]
    doubts = listing(name for name, advice in draft.columns.items() if advice.doubt)
    facts = {
        "wrote": f"{output}, with {plural(len(draft.columns) - len(left_out), 'feature')}",
        "loss": f"{draft.loss} ({draft.reason})",
        "left out": listing(left_out),
        "check": doubts and f"{doubts}: see the comments in the file",
        "next": shlex.join(["gddist", "submit", f"./{output}" if output.startswith("-") else output]),
    }
    typer.echo("\n".join(printable(f"{title:<12}{fact}") for title, fact in facts.items() if fact))


def validate(
    job: Annotated[Path, typer.Argument(help="The job file.")],
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: a dotted key and a YAML value."),
    ] = None,
    store: Annotated[
        str | None, typer.Option(help="The run store. Default: the job's output, GDDIST_STORE or ./runs.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON value on stdout.")] = False,
) -> None:
    """Check a job against its data, and print the plan. Trains nothing."""
    from gddist.job.load import load_job

    checked = load_job(job, overrides or (), store)
    from gddist.authoring.plan import describe_plan  # slow to import, so a bad job is refused first
    from gddist.authoring.plan_text import plan_lines
    from gddist.cli.terminal import printable

    plan = describe_plan(checked)
    for notice in plan["notices"]:
        typer.echo(printable(f"notice: {notice['message']}"), err=True)
    typer.echo(json.dumps(plan, indent=2) if as_json else "\n".join(map(printable, plan_lines(plan))))


def schema() -> None:
    """Print the job file's JSON Schema, for editors."""
    from gddist.authoring.json_schema import job_schema

    typer.echo(json.dumps(job_schema(), indent=2))


COMMANDS: dict[Callable[..., None], str] = {
    init: "Example: gddist init flights/ --target late",
    validate: "Example: gddist validate job.yaml --set data.validation=0.2",
    schema: "Example: gddist schema > job.schema.json",
}
