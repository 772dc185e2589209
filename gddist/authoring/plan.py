"""What a job would read and keep in memory, as plain data. Nothing is trained or written."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from gddist.core.errors import InvalidInput
from gddist.design.design import Design
from gddist.engine import loading
from gddist.execution.connect import connect
from gddist.execution.workspace import memory_limit
from gddist.job.schema import Job
from gddist.job.sources import open_sources
from gddist.service.run import Run
from gddist.sources.parquet.source import ParquetSource
from gddist.sources.schema import Schema
from gddist.sources.source import Source
from gddist.sources.types import kind_of, plain


def describe_plan(job: Job) -> dict[str, Any]:
    if job.optimizer.init not in ("zeros", "random"):
        Run.open(job.optimizer.init, job.output).check_model()
    with connect(job.cluster) as executor:
        sources = open_sources(executor, job)
        plan, threads, memory = loading.plan(executor, job, sources), executor.threads, executor.each(memory_limit)
    schema = sources.training.schema
    cut_for = 1 if job.optimizer.method == "sgd" else sum(threads)  # sgd's shards don't depend on the workers
    roles = _roles(job, plan)
    return {
        "name": job.name,
        "loss": job.model.loss,
        "method": job.optimizer.method,
        **_size(sources.training),
        "filtered": bool(job.data.filter),
        "validation": _validation(job, plan),
        "columns": [{"name": name, "type": _type(schema, name), "roles": roles[name]} for name in schema.columns],
        "features": plan.features,
        "shards": sum(len(source.shards(plan.design.row_bytes, cut_for)) for source in sources.present),
        "workers": len(threads),
        "threads": sum(threads),
        "memory": {
            "rows": sum(source.rows for source in sources.present) * _row_bytes(plan.design, schema),
            "limit": sum(memory),
        },
        "notices": [asdict(notice) for notice in plan.notices],
    }


def _size(source: Source) -> dict[str, int]:
    assert isinstance(source, ParquetSource)  # a job file names nothing else
    files = source.footers
    return {"rows": source.rows, "files": len(files), "file_bytes": sum(footer.file.size for footer in files)}


def _validation(job: Job, plan: loading.DataPlan) -> dict[str, Any] | None:
    if not job.data.validation:
        return None
    size = _size(plan.sources.validation) if plan.sources.validation else {}
    return job.data.validation.model_dump(mode="json", exclude_defaults=True) | size


def _type(schema: Schema, name: str) -> str:
    try:
        type_ = schema.type_of(name)
    except InvalidInput:  # which is no fault in a column that the job doesn't use
        return "varies"
    return {pa.float32(): "float32", pa.float64(): "float64"}.get(type_) or (
        kind_of(type_).name.lower().replace("_", " ") if type_.num_fields else str(plain(type_))
    )


def _roles(job: Job, plan: loading.DataPlan) -> dict[str, list[str]]:
    data, roles = job.data, defaultdict[str, list[str]](list)
    for role in ("target", "weight", "offset", "exposure"):
        roles[getattr(data, role)].append(role)
    for term in plan.design.terms:
        for name, role in term.roles().items():
            roles[name].append(role)
    for name in dict.fromkeys(condition[0] for condition in data.filter):
        roles[name].append("filter")
    if data.validation:
        for name in filter(None, {data.validation.group, *(condition[0] for condition in data.validation.where)}):
            roles[name].append("validation split")
    return roles


def _row_bytes(design: Design, schema: Schema) -> int:
    """What a row takes in a block. Unlike `Design.row_bytes`, it goes by the columns' types."""
    beside = 1 + bool(design.weight) + bool(design.offset or design.exposure)  # the target is always there
    return 8 * beside + sum(term.stored_bytes(schema) for term in design.terms)
