"""From a job file or dict, and its overrides, to a checked job whose paths are absolute."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gddist.core import limits
from gddist.core.errors import InvalidInput
from gddist.core.messages import listing, nearest
from gddist.core.paths import absolute, default_store
from gddist.job import yaml_text
from gddist.job.schema import Job
from gddist.job.yaml_text import Document, Key
from gddist.options import rules, sections
from gddist.options.values import Filter

JobSource = str | os.PathLike[str] | Mapping[str, Any]

_SECTIONS: dict[Key, type[sections.Section]] = {
    (): Job,
    ("data",): sections.Data,
    ("data", "validation"): sections.Validation,
    ("model",): sections.Model,
    ("optimizer",): sections.Optimizer,
    ("stop",): sections.Stop,
    ("cluster",): sections.Cluster,
}


def load_job(source: JobSource, overrides: Sequence[str] = (), store: str | None = None) -> Job:
    """`overrides` are KEY=VALUE texts. `store` takes the place of the job's `output`."""
    if isinstance(source, Mapping):
        document, folder = Document("the job", _plain(source)), Path.cwd()
    else:
        document, folder = _read(Path(source)), Path(source).absolute().parent
    overridden = [_override(document.value, text) for text in overrides]

    def is_overridden(key: Key) -> bool:
        return any(key[: len(other)] == other for other in overridden)

    def place(key: Key) -> str:
        if is_overridden(key) or (key not in document.lines and any(other[: len(key)] == key for other in overridden)):
            return "--set"
        lines = [document.lines[key[:n]] for n in range(1, len(key) + 1) if key[:n] in document.lines]
        return f"{document.source}, line {lines[-1]}" if lines else document.source

    try:
        job = Job.model_validate(document.value)
    except ValidationError as error:
        raise _refusal([_explain(detail) for detail in _root_causes(error)], place) from None
    job = _located(job, lambda *key: Path.cwd() if is_overridden(key) else folder, store)
    if conflicts := [(tuple(key.split(".")), f"{key} {problem}") for key, problem in rules.conflicts(job)]:
        raise _refusal(conflicts, place)
    return rules.with_defaults(job)


def load_cluster(overrides: Sequence[str]) -> sections.Cluster:
    """For the commands that take no job."""
    if others := [text for text in overrides if not text.startswith("cluster.")]:
        raise InvalidInput(f"--set {others[0]}: only the cluster's settings apply here, such as cluster.workers=4.")
    return load_job({"data": {"path": ".", "target": "y"}, "model": {"loss": "squared"}}, overrides).cluster


def parse_filter(text: str) -> Filter:
    try:
        return TypeAdapter(Filter).validate_python(yaml_text.parse(text, "--filter", ("filter",)).value)
    except ValidationError as error:
        raise InvalidInput(f"--filter {_problem(error.errors()[0])}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy and pandas values
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else copy.copy(value)


def _read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            text = file.read(limits.JOB_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Can't read the job file {path}: {error.strerror}.") from None
    if text.startswith(b"PAR1"):
        raise InvalidInput(f"{path} is Parquet data. Submit a YAML job file that names it in data.path.")
    if len(text) > limits.JOB_BYTES:
        raise InvalidInput(f"{path} is over {limits.JOB_BYTES:,} bytes. Name features by pattern, such as x*.")
    document = yaml_text.parse(text, str(path))
    if not isinstance(document.value, dict):
        raise InvalidInput(f"{path} holds no job. It needs data.path, data.target and model.loss.")
    if not document.value.get("name"):
        document.value["name"] = path.stem[:200]
    return document


def _override(settings: dict[str, Any], text: str) -> Key:
    dotted, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"--set {text}: write KEY=VALUE, such as model.l2=0.01.")
    key = tuple(dotted.strip().split(".", 2))  # the third part may be a column name with dots
    for part in key[:-1]:
        if not isinstance(settings.get(part), dict):
            earlier = settings.get(part)
            settings[part] = {"fraction": earlier} if part == "validation" and isinstance(earlier, float) else {}
        settings = settings[part]
    settings[key[-1]] = yaml_text.parse(value, f"--set {dotted}", key).value
    return key


def _located(job: Job, base: Callable[..., Path], store: str | None) -> Job:
    data, optimizer = job.data, job.optimizer
    data = data.model_copy(update={"path": tuple(absolute(path, base("data", "path")) for path in data.path)})
    if data.validation:
        paths = tuple(absolute(path, base("data", "validation", "path")) for path in data.validation.path)
        data = data.model_copy(update={"validation": data.validation.model_copy(update={"path": paths})})
    if optimizer.init not in ("zeros", "random"):
        folder = absolute(optimizer.init, base("optimizer", "init"))
        if "/" in optimizer.init or os.path.isdir(folder):  # otherwise it is a run's id
            optimizer = optimizer.model_copy(update={"init": folder})
    output = absolute(job.output, base("output")) if job.output and not store else default_store(store)
    cluster = job.cluster
    if not (cluster.address or cluster.workers or cluster.threads or cluster.memory):
        cluster = cluster.model_copy(update={"address": os.environ.get("DASK_SCHEDULER_ADDRESS") or None})
    return job.model_copy(update={"data": data, "optimizer": optimizer, "output": output, "cluster": cluster})


def _root_causes(error: ValidationError) -> list[Any]:
    """A bad item also makes its list too short, and a misspelt key also leaves one missing."""
    details = error.errors()
    causes = [detail for detail in details if detail["type"] not in ("missing", "too_short")]
    return causes or details


def _explain(detail: Any) -> tuple[Key, str]:
    parts = [part for part in detail["loc"] if not str(part).startswith(("<", "[key]"))]
    key, dotted = tuple(map(str, parts)), ".".join(part for part in parts if isinstance(part, str))
    if detail["type"] != "extra_forbidden":
        return key, f"{dotted} {_problem(detail)}"
    homes = [".".join((*home, key[-1])) for home, section in _SECTIONS.items() if key[-1] in section.model_fields]
    if homes:
        return key, f"{dotted} is not a setting. Did you mean {homes[0]}? Check the indentation."
    if "." in key[-1]:
        return key, f"{dotted} is not a setting. In a file, write each part of a dotted key on its own, indented line."
    return key, f"{dotted} is not a setting. {nearest(key[-1], _SECTIONS[key[:-1]].model_fields)}"


def _problem(detail: Any) -> str:
    kind, given = detail["type"], detail["input"]
    if kind == "missing":
        section = _SECTIONS.get(tuple(detail["loc"]))
        required = [name for name, field in section.model_fields.items() if field.is_required()] if section else []
        return f"is required, with {listing(required)}." if required else "is required."
    if kind in ("model_type", "dict_type"):
        return f"should hold `key: value` lines, with a space after each colon, not {given!r:.60}."
    if kind in ("too_short", "too_long"):
        bound = detail["ctx"].get("min_length") or detail["ctx"]["max_length"]
        return f"should have at {'least' if kind == 'too_short' else 'most'} {bound:,} item{'s' * (bound != 1)}."
    message = str(detail["ctx"]["error"]) if kind == "value_error" else detail["msg"].removeprefix("Input ")
    return message if message.endswith((".", "?")) else f"{message.partition(', unable')[0]} (found {given!r:.60})."


def _refusal(problems: list[tuple[Key, str]], place: Callable[[Key], str]) -> InvalidInput:
    return InvalidInput(*(f"{place(key)}: {problem}" for key, problem in problems[:5]))
