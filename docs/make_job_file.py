"""Writes the tables of job-file.md from the job's models: make docs."""

import re
from pathlib import Path

from pydantic.fields import FieldInfo

from gddist.job.schema import Job
from gddist.options import sections

PAGE = Path(__file__).with_name("job-file.md")
SECTIONS = [Job, *(section for section in sections.Section.__subclasses__() if section is not sections.FitOptions)]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.json_schema_extra, dict):
        return str(field.json_schema_extra[sections.DEFAULT_IN_WORDS])
    match field.default:
        case bool() | str():
            return f"`{str(field.default).lower()}`"
        case (int() | float() as number) | (number,):
            return f"{number:g}"
    return ""


def _table(section: type[sections.Section]) -> str:
    rows = [
        f"| `{key}` | {_default(field)} | {field.description} |".replace("|  |", "| |")
        for key, field in section.model_fields.items()
        if field.annotation not in SECTIONS
    ]
    return "\n".join(["| Key | Default | Meaning |", "| --- | --- | --- |", *rows, ""])


def with_tables(page: str) -> str:
    """Each section's table goes under its marker, in place of the one that is there."""
    for section in SECTIONS:
        marker = f"<!-- table: {section.__name__.lower()} -->\n"
        if marker not in page:
            raise SystemExit(f"{PAGE} has no place for a table. Add the line {marker}")
        before, _, after = page.partition(marker)
        page = f"{before}{marker}\n{_table(section)}" + re.sub(r"\A\n(\|.*\n)+", "", after)
    return page


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text("utf-8")), "utf-8")
