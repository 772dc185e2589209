"""Renders report.html: one file that opens offline."""

import importlib.util
from pathlib import Path
from typing import Any

import jinja2
from pydantic_core import from_json

from gddist.job.overrides import next_command
from gddist.report.curves import curves
from gddist.runs import store
from gddist.runs.cost_log import read_costs

_HERE = Path(__file__).parent
_MOST_NOTICES = 500


def _number(value: float | None, digits: int = 6) -> str:
    return "n/a" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"


def _plotting_library() -> bytes:
    """Read from the package without importing it, which would take longer than the rest of the report."""
    package = importlib.util.find_spec("plotly")
    assert package
    assert package.origin
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()


def render_report(folder: store.RunFolder, summary: dict[str, Any]) -> bytes:
    summary = from_json(store.json_bytes(summary))  # as a reader of summary.json would see it
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE), autoescape=True)
    environment.filters["number"] = _number
    page = environment.get_template("report.html").render(
        run=summary,
        notices=summary["notices"][:_MOST_NOTICES],
        job=folder.read(store.JOB).decode(),
        command=summary["suggested"] and next_command(f"{folder.url}/{store.JOB}", summary["suggested"]),
        curves=curves(read_costs(folder.read(store.COSTS)), summary),
        style=(_HERE / "report.css").read_text("utf-8"),
        script=(_HERE / "report.js").read_text("utf-8"),
    )
    return page.encode().replace(b"<!--plotly-->", b"<script>" + _plotting_library() + b"</script>", 1)
