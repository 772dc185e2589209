"""A plan, for people."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from rich.filesize import decimal

from gddist.core.messages import plural
from gddist.job.yaml_text import inline

_MOST_COLUMNS, _WIDEST_NAME = 40, 40


def plan_lines(plan: dict[str, Any]) -> Iterator[str]:
    rows, limit = plan["memory"]["rows"], plan["memory"]["limit"]
    workers = f"{plural(plan['workers'], 'worker')} with {plural(plan['threads'], 'thread')}"
    facts = {
        "model": f"loss {plan['loss']}, {plural(len(plan['features']), 'feature')}, method {plan['method']}",
        "rows": _size(plan),
        "validation": _validation(plan["validation"]),
        "shards": f"{plan['shards']:,}, on {workers}",
        "memory": f"about {decimal(rows)} for the rows, of {decimal(limit)}",
    }
    if plan["filtered"]:
        facts["rows"] += ", before the filter tests single rows"
    if rows > limit:
        facts["memory"] += "; the rest is read again at each pass"
    yield from (f"{title:<12}{fact}" for title, fact in facts.items())
    yield ""
    table = [("column", "type", "role"), *_columns(plan["columns"])]
    names, types = (min(max(len(row[n]) for row in table), _WIDEST_NAME) for n in range(2))
    yield from (f"{name:<{names}}  {type_:<{types}}  {role}" for name, type_, role in table)
    yield ""
    yield "The job fits the files' columns. Their values are checked when it runs."


def _size(files: dict[str, Any]) -> str:
    return f"{files['rows']:,} in {plural(files['files'], 'file')} of {decimal(files['file_bytes'])}"


def _validation(validation: dict[str, Any] | None) -> str:
    if not validation:
        return "none"
    if "path" in validation:
        return f"another {_size(validation)}"
    if "where" in validation:
        return f"the rows where {json.dumps(validation['where'], ensure_ascii=False)}"
    what = f"the groups of {inline(validation['group'])}" if "group" in validation else "the rows"
    if "folds" in validation:
        return f"{validation['folds']} folds of {what}"
    return f"{validation['fraction'] * 100:g}% of {what}"


def _columns(columns: list[dict[str, Any]]) -> Iterator[tuple[str, str, str]]:
    """Each column's name, type and roles. In a wide table, a run of like columns takes one line."""
    for (type_, roles), run in itertools.groupby(columns, lambda column: (column["type"], column["roles"])):
        names = [inline(column["name"]) for column in run]
        if len(columns) > _MOST_COLUMNS and len(names) > 3:
            names = [f"{names[0]} to {names[-1]} ({len(names):,})"]
        yield from ((name, type_, "; ".join(roles) or "not used") for name in names)
