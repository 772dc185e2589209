"""What the commands print: progress on stderr, and results on stdout."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from gddist.core.errors import GddistError
from gddist.core.messages import NOTHING_TO_CHANGE, plural, printable
from gddist.job.overrides import next_command
from gddist.progress import LineProgress, Progress

if TYPE_CHECKING:
    from gddist.runs.summary import Summary

_COLOURS = {"converged": "green", "early_stopped": "green", "diverged": "red", "failed": "red", "lost": "red"}
_COLUMNS = ("run_id", "name", "state", "verdict", "iterations", "cost", "started")


def show(value: Any, text: str, as_json: bool) -> None:
    from gddist.runs.store import json_bytes

    if text:
        typer.echo(text, err=as_json)
    if as_json:
        typer.echo(json_bytes(value), nl=False)


def show_error(error: GddistError) -> None:
    typer.echo(f"error: {error}", err=True)


def show_notice(text: str) -> None:
    typer.echo(f"notice: {printable(text)}", err=True)


def _marked(word: str) -> str:
    return word if os.environ.get("NO_COLOR") else typer.style(word, _COLOURS.get(word, "yellow"), bold=True)


@contextmanager
def watching() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield LineProgress(lambda line: typer.echo(line, err=True))
        return
    from gddist.cli.live import LiveProgress

    with (progress := LiveProgress()).display:
        yield progress


def metrics_text(metrics: dict[str, Any], separator: str) -> str:
    numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
    return separator.join(
        f"{name} {value:{',' if isinstance(value, int) else '.6g'}}" for name, value in numbers.items()
    )


def summary_text(summary: "Summary", job: str | None = None, overrides: Sequence[str] = ()) -> str:
    if not (verdict := summary["verdict"]):
        return _unfinished_text(summary)
    effort = f"{plural(summary['iterations'] or 0, 'iteration')}, {plural(summary['passes'] or 0, 'pass')}"
    if learning := summary.get("learning_passes"):
        effort += f" ({learning:,} to learn, {(summary['passes'] or 0) - learning:,} to check)"
    lines = [f"{_marked(verdict)} after {effort}. {printable(summary['evidence'] or '')}"]
    if len(summary["candidates"]) > 1:
        chosen = {key: summary[key] for key in ("l1", "l2", "learning_rate") if summary[key]}
        lines.append(
            f"chosen      {metrics_text(chosen, '  ') or 'no penalty'}, of {len(summary['candidates'])} candidates"
        )
    if positive := summary.get("positive"):
        lines.append(f"predicts    the probability that {printable(positive)}")
    for title, metrics in (("training", summary["metrics"]), ("validation", summary.get("validation_metrics"))):
        if metrics:
            lines.append(f"{title:<12}{metrics_text(metrics, '  ')}")
    if summary["advice"] != NOTHING_TO_CHANGE:
        lines.append(f"advice      {printable(summary['advice'] or '')}")
    if summary["suggested"]:
        command = next_command(job or f"{summary['run_dir']}/job.yaml", summary["suggested"], overrides)
        lines.append(f"next        {printable(command)}")
    return "\n".join([*lines, f"report      {printable(summary['run_dir'])}/report.html"])


def _unfinished_text(summary: "Summary") -> str:
    state, run = summary["state"], printable(shlex.quote(summary["run_dir"]))
    place = "" if summary["iterations"] is None else f" at iteration {summary['iterations']:,}"
    cost = "" if summary["cost"] is None else f", cost {summary['cost']:.10g}"
    phase = f" ({summary['phase']})" if state == "running" else ""
    lines = [f"{_marked(state)}{phase}{place}{cost}: {printable(summary['run_id'])}"]
    lines += [f"error       {printable(line)}" for line in (summary["error"] or "").splitlines()]
    action = "logs --follow" if state in ("queued", "running") else "resume"
    return "\n".join([*lines, f"next        gddist {action} {run}"])


def runs_text(summaries: Sequence["Summary"]) -> str:
    def cell(summary: Mapping[str, Any], key: str) -> str:
        if isinstance(value := summary[key], int | float):
            return f"{value:{',' if isinstance(value, int) else '.6g'}}"
        return f"{value[:19]}Z" if key == "started" else printable(value or "-")

    rows = [[key.upper() for key in _COLUMNS], *([cell(summary, key) for key in _COLUMNS] for summary in summaries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
