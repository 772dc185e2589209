"""The commands that help to write a job. Each imports what it needs only when it runs."""

import json
import os
import shlex
from typing import Annotated

import typer

from gddist.cli.options import AsJson, DataPaths, JobFile, JobStore, Overrides
from gddist.core.messages import printable


def init(
    data: DataPaths,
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
    from gddist.core.messages import listing, plural

    output = os.path.expanduser(output)
    suggestion = write_job(data, target, output, settings or (), overwrite)
    left_out = [name for name, advice in suggestion.columns.items() if not advice.use]
    doubts = listing(name for name, advice in suggestion.columns.items() if advice.doubt)
    facts = {
        "wrote": f"{output}, with {plural(len(suggestion.columns) - len(left_out), 'feature')}",
        "loss": f"{suggestion.loss} ({suggestion.reason})",
        "left out": listing(left_out),
        "check": doubts and f"{doubts}: see the comments in the file",
        "next": shlex.join(["gddist", "submit", f"./{output}" if output.startswith("-") else output]),
    }
    typer.echo("\n".join(printable(f"{title:<12}{fact}") for title, fact in facts.items() if fact))


def validate(
    job: JobFile,
    overrides: Overrides = None,
    store: JobStore = None,
    as_json: AsJson = False,
) -> None:
    """Check a job against its data, and print the plan. Trains nothing."""
    from gddist.job.load import load_job

    checked = load_job(job, overrides or (), store)
    from gddist.authoring.plan import describe_plan  # slow to import, so a bad job is refused first
    from gddist.authoring.plan_text import plan_lines

    plan = describe_plan(checked)
    for notice in plan["notices"]:
        typer.echo(printable(f"notice: {notice['message']}"), err=True)
    typer.echo(json.dumps(plan, indent=2) if as_json else "\n".join(map(printable, plan_lines(plan))))


def schema() -> None:
    """Print the job file's JSON Schema, for editors."""
    from gddist.authoring.json_schema import job_schema

    typer.echo(json.dumps(job_schema(), indent=2))


COMMANDS = {
    init: "gddist init flights/ --target late",
    validate: "gddist validate job.yaml --set data.validation=0.2",
    schema: "gddist schema > job.schema.json",
}
