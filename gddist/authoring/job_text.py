"""A suggestion as a commented job file. Whatever comes from the data goes through `inline`, in comments too."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from gddist.authoring.guesses import ColumnAdvice
from gddist.authoring.suggestion import SuggestedJob
from gddist.core.errors import InvalidInput
from gddist.core.messages import plural
from gddist.core.paths import absolute, is_url
from gddist.job.yaml_text import inline
from gddist.options.sections import Cluster

_MOST_LISTED = 200
_NOTE_COLUMN = 28


def seen_from(folder: Path, path: str) -> str:
    """`path`, which was typed on the command line, as a job in `folder` should give it."""
    if is_url(whole := absolute(path)):
        return whole
    if os.fsencode(whole).decode(errors="replace") != whole:
        raise InvalidInput(f"The path {whole} is not UTF-8 text, so a job can't name it. Rename it.")
    relative = os.path.relpath(whole, folder)
    # If the folder is a link, ".." depends on the way in.
    linked = os.path.realpath(absolute(relative, folder.resolve())) != os.path.realpath(whole)
    if relative.startswith("..") and (linked or os.path.isabs(os.path.expanduser(path))):
        return whole
    return f"./{relative}" if relative.startswith("~") else relative


def job_text(suggestion: SuggestedJob, paths: Sequence[str], cluster: Cluster) -> str:
    path = ", ".join(map(inline, paths))
    basis = plural(suggestion.rows, "row")
    if suggestion.sampled:
        basis = f"a sample of the {basis}"
    lines = [
        f"# Drafted by gddist init, from {basis}. Leave out any feature that is not known before the target.",
        "data:",
        f"  path: {path if len(paths) == 1 else f'[{path}]'}",
        f"  target: {inline(suggestion.target)}",
        *_features(suggestion),
        _noted(
            f"  {'' if suggestion.validate else '# '}validation: 0.1",
            "the share of rows held out, to measure the model",
        ),
        "model:",
        _noted(f"  loss: {suggestion.loss}", suggestion.reason),
        _noted("  # l2: 0", "no penalty; the default shrinks the categories that have rare levels"),
    ]
    if settings := cluster.model_dump(exclude_none=True):
        lines.append("cluster:")
        lines += [f"  {key}: {inline(value) if isinstance(value, str) else value}" for key, value in settings.items()]
    return "\n".join([*lines, ""])


def _features(suggestion: SuggestedJob) -> Iterator[str]:
    columns = suggestion.columns
    used = sum(advice.use for advice in columns.values())
    if used > _MOST_LISTED and "" not in columns:  # a nameless column can't be excluded
        yield _noted("  exclude:", f"the other {used:,} columns are the features")
        yield from (_noted(f"    - {inline(name)}", advice.note) for name, advice in columns.items() if not advice.use)
    else:
        yield "  features:" if used else _noted("  features: []", "none, so only the intercept; to add some, remove []")
        for name, advice in columns.items():
            yield _noted(f"    {'' if advice.use else '# '}- {inline(name)}", advice.note)
    yield from _categories(columns)


def _categories(columns: dict[str, ColumnAdvice]) -> Iterator[str]:
    unhashed = {inline(name): advice for name, advice in columns.items() if advice.codes and not advice.buckets}
    if sure := [name for name, advice in unhashed.items() if not advice.doubt]:
        yield _noted(f"  categorical: [{', '.join(sure)}]", "numbers to treat as categories")
    elif doubtful := list(unhashed)[:_MOST_LISTED]:
        yield _noted(f"  # categorical: [{', '.join(doubtful)}]", "numbers to treat as categories")
    if hashed := [f"{inline(name)}: {advice.buckets}" for name, advice in columns.items() if advice.buckets]:
        yield _noted(f"  hash: {{{', '.join(hashed)}}}", "too many levels to give each a coefficient")


def _noted(line: str, note: str) -> str:
    return f"{line:<{_NOTE_COLUMN}}  # {note}" if note else line
