"""Progress on stderr: live in a terminal, plain lines in a log. And the words that a run ends with."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from gddist.job.overrides import next_command
from gddist.notices import Notice, plural
from gddist.progress import Progress

_COLOURS = {"converged": "green", "early_stopped": "green", "diverged": "red"}
_MOST_NOTICES = 30
_LONGEST_SILENCE = 30.0


def printable(text: str) -> str:
    """Names come from the data, and must not steer the terminal or forge a log line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class LogProgress(Progress):
    def __init__(self) -> None:
        self._due = 0.0
        self._notices = 0

    def write(self, line: str) -> None:
        typer.echo(printable(line), err=True)

    def phase(self, name: str, detail: str = "") -> None:
        if detail:
            self.write(f"{name}: {detail}")

    def notice(self, notice: Notice) -> None:
        self._notices += 1
        if self._notices <= _MOST_NOTICES + 1:
            self.write(f"notice: {notice.message if self._notices <= _MOST_NOTICES else 'The rest are in the report.'}")

    def iteration(self, candidate: int, iteration: int, cost: float, validation_cost: float, seconds: float) -> None:
        if seconds >= self._due:
            self._due = seconds + min(max(seconds / 2, 1.0), _LONGEST_SILENCE)
            self.write(f"{iteration_text(candidate, iteration, cost, validation_cost)}  {seconds:.1f}s")


def iteration_text(candidate: int, iteration: int, cost: float, validation_cost: float) -> str:
    validation = "" if math.isnan(validation_cost) else f"  validation {validation_cost:.8g}"
    return f"{f'candidate {candidate}  ' if candidate else ''}iteration {iteration:,}  cost {cost:.10g}{validation}"


@contextmanager
def watching() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield LogProgress()
        return
    from gddist.cli.live import LiveProgress

    with (progress := LiveProgress()).display:
        yield progress


def metrics_text(metrics: dict[str, Any], separator: str) -> str:
    numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
    return separator.join(
        f"{name} {value:{',' if isinstance(value, int) else '.6g'}}" for name, value in numbers.items()
    )


def summary_text(summary: dict[str, Any], job: Path, overrides: Sequence[str]) -> str:
    verdict = summary["verdict"]
    effort = f"{plural(summary['iterations'], 'iteration')}, {plural(summary['passes'], 'pass')}"
    lines = [
        f"{typer.style(verdict, _COLOURS.get(verdict, 'yellow'), bold=True)} after {effort}. {summary['evidence']}"
    ]
    if len(summary["candidates"]) > 1:
        chosen = {key: summary[key] for key in ("l1", "l2", "learning_rate") if summary[key]}
        lines.append(
            f"chosen      {metrics_text(chosen, '  ') or 'no penalty'}, of {len(summary['candidates'])} candidates"
        )
    for title, key in (("training", "metrics"), ("validation", "validation_metrics")):
        if summary.get(key):
            lines.append(f"{title:<12}{metrics_text(summary[key], '  ')}")
    if summary["suggested"] or verdict not in ("converged", "early_stopped"):
        lines.append(f"advice      {printable(summary['advice'])}")
    if summary["suggested"]:
        lines.append(f"next        {printable(next_command(str(job), summary['suggested'], overrides))}")
    return "\n".join([*lines, f"report      {printable(summary['run_dir'])}/report.html"])
