"""What a job would read and hold, as plain data. Nothing is trained or written."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from gddist.core.errors import InvalidInput
from gddist.design.design import Design, Term
from gddist.engine import loading
from gddist.execution.connect import connect
from gddist.execution.workspace import Workspace
from gddist.job.schema import Job
from gddist.service.run import Run
from gddist.sources.parquet.catalog import Catalog
from gddist.sources.parquet.shards import cut_shards
from gddist.sources.types import VECTORS, kind_of, plain


def describe_plan(job: Job) -> dict[str, Any]:
    if job.optimizer.init not in ("zeros", "random"):
        Run.open(job.optimizer.init, job.output).check_model()
    with connect(job.cluster) as executor:
        plan, threads, memory = loading.plan(executor, job), executor.threads, executor.each(_memory_limit)
    catalogs = [catalog for catalog in (plan.catalog, plan.validation_catalog) if catalog]
    cut_for = 1 if job.optimizer.method == "sgd" else sum(threads)  # sgd's shards don't depend on the workers
    roles = _roles(job, plan)
    return {
        "name": job.name,
        "loss": job.model.loss,
        "method": job.optimizer.method,
        **_size(plan.catalog),
        "filtered": bool(job.data.filter),
        "validation": _validation(job, plan),
        "columns": [
            {"name": name, "type": _type(plan.catalog, name), "roles": roles[name]} for name in plan.catalog.columns
        ],
        "features": plan.features,
        "shards": sum(len(cut_shards(catalog, plan.design.row_bytes, cut_for)) for catalog in catalogs),
        "workers": len(threads),
        "threads": sum(threads),
        "memory": {
            "rows": sum(catalog.rows for catalog in catalogs) * _row_bytes(plan.design, plan.catalog),
            "limit": sum(memory),
        },
        "notices": [asdict(notice) for notice in plan.notices],
    }


def _memory_limit(workspace: Workspace) -> int:
    return workspace.memory


def _size(catalog: Catalog) -> dict[str, int]:
    files = catalog.footers
    return {"rows": catalog.rows, "files": len(files), "file_bytes": sum(footer.file.size for footer in files)}


def _validation(job: Job, plan: loading.DataPlan) -> dict[str, Any] | None:
    if not job.data.validation:
        return None
    size = _size(plan.validation_catalog) if plan.validation_catalog else {}
    return job.data.validation.model_dump(mode="json", exclude_defaults=True) | size


def _type(catalog: Catalog, name: str) -> str:
    try:
        type_ = catalog.type_of(name)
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
        first, *second = term.columns
        if second:
            for name, other in {first: second[0], second[0]: first}.items():
                roles[name].append(f"interaction with {other}")
        else:
            roles[first].append(_feature_role(job, term))
    for name in dict.fromkeys(condition[0] for condition in data.filter):
        roles[name].append("filter")
    if data.validation:
        for name in filter(None, {data.validation.group, *(condition[0] for condition in data.validation.where)}):
            roles[name].append("validation split")
    return roles


def _feature_role(job: Job, term: Term) -> str:
    if term.vector:
        return f"{'vector' if term.dense else 'sparse vector'} of {term.width:,}"
    if not term.factors:
        return "number"
    if bins := job.data.bins.get(term.name):
        return f"{bins:,} quantile bins" if isinstance(bins, int) else f"{len(bins) + 1:,} bins"
    return f"category, hashed to {buckets:,}" if (buckets := term.factors[0].buckets) else "category"


def _row_bytes(design: Design, catalog: Catalog) -> int:
    """`Design.row_bytes` takes every number for a float32. An integer counts as one here: most fit."""

    def term_bytes(term: Term) -> int:
        if term.factors:
            return 4 + 8 * len(term.numbers)
        if term.stored_values:
            return 12 * term.stored_values
        type_ = catalog.type_of(term.columns[0])
        if kind_of(type_) in VECTORS:
            type_ = (type_["values"].type if pa.types.is_struct(type_) else type_).value_type
        narrow = pa.types.is_integer(type_) or type_ in (pa.bool_(), pa.float16(), pa.float32())
        return term.width * (4 if narrow and len(term.columns) == 1 else 8)

    beside = 1 + bool(design.weight) + bool(design.offset or design.exposure)  # the target is always there
    return 8 * beside + sum(map(term_bytes, design.terms))
