"""Renders report.html: one file that opens offline."""

import importlib.util
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pyarrow as pa
from pydantic_core import from_json

from gddist.job import yaml_text
from gddist.job.overrides import next_command
from gddist.report.log import Log
from gddist.runs import store
from gddist.runs.cost_log import read_costs
from gddist.runs.damage import damaged, parsing
from gddist.runs.status import read_summary
from gddist.runs.summary import Summary

_HERE = Path(__file__).parent
_MOST_NOTICES = 500


def _number(value: float | None, digits: int = 6) -> str:
    if not isinstance(value, int | float):
        return "n/a"
    return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"


def _plotting_library() -> bytes:
    """Read from the package without importing it, which would take longer than the rest of the report."""
    package = importlib.util.find_spec("plotly")
    assert package
    assert package.origin
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE), autoescape=True)
    environment.filters["number"] = _number
    return environment.get_template(name)


def _render(page_name: str, **values: Any) -> bytes:
    assets = {name: (_HERE / f"report.{name}").read_text("utf-8") for name in ("css", "js")}
    page = template(page_name).render(values | assets)
    return page.encode().replace(b"<!--plotly-->", b"<script>" + _plotting_library() + b"</script>", 1)


def render_report(folder: store.RunFolder, summary: Summary, costs: pa.Table) -> bytes:
    summary = from_json(store.json_bytes(summary))  # as a reader of summary.json would see it
    log = Log(costs, summary)
    return _render(
        "run.html",
        run=summary,
        notices=summary["notices"][:_MOST_NOTICES],
        job=_job_text(folder),
        command=summary["suggested"] and next_command(f"{folder.url}/{store.JOB}", summary["suggested"]),
        rules=log.classic_rules(),
        labels=log.labels(),
        plots={"curves": [log.curve(number) for number in log.numbers], "best": log.best_cost},
    )


def _render_comparison(folders: Sequence[store.RunFolder]) -> bytes:
    found = [read_costs(folder, read_summary(folder)) for folder in folders]
    summaries, logs = [summary for _, summary in found], [Log(*pair) for pair in found]
    jobs = [_job_settings(folder) for folder in folders]
    keys = dict.fromkeys(key for job in jobs for key in job)
    differences = {key: values for key in keys if len(set(values := [job.get(key, "") for job in jobs])) > 1}
    titles = [f"{number}: {summary['name']}" for number, summary in enumerate(summaries, 1)]
    curves = [
        log.curve(log.chosen) | {"label": title, "chosen": False} for log, title in zip(logs, titles, strict=True)
    ]
    bests = [log.best_cost for log in logs if log.best_cost is not None]
    plots = {"curves": curves, "best": min(bests, default=None), "comparing": True}
    return _render("comparison.html", runs=summaries, titles=titles, differences=differences, plots=plots)


def _job_text(folder: store.RunFolder) -> str:
    """It is checked without being parsed, which takes long for a job with many features."""
    content, url = folder.read(store.JOB), f"{folder.url}/{store.JOB}"
    with parsing(url):
        text = content.decode()
    if not all(f"{section}:" in text.splitlines() for section in ("data", "model", "optimizer", "stop", "cluster")):
        raise damaged(url)
    return text


def _job_settings(folder: store.RunFolder) -> dict[str, str]:
    text, url = _job_text(folder), f"{folder.url}/{store.JOB}"
    with parsing(url):
        return dict(_settings(yaml_text.parse(text, url).value))


def _settings(job: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, section in job.items():
        for key, value in section.items() if isinstance(section, dict) else [(None, section)]:
            yield (
                f"{name}.{key}" if key else name,
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
            )


def write_report(folders: Sequence[store.RunFolder]) -> str:
    """One run's report, or a comparison in the last run's folder. Returns where it is."""
    last, shown = folders[-1], None
    if len(folders) > 1:
        last.write(store.COMPARISON, _render_comparison(folders))
        return f"{last.url}/{store.COMPARISON}"
    # If the run ends meanwhile, this would have replaced its final report with an earlier view.
    while (summary := read_summary(last))["state"] != shown:
        costs, summary = read_costs(last, summary)
        last.write(store.REPORT, render_report(last, summary, costs))
        shown = summary["state"]
    return f"{last.url}/{store.REPORT}"
