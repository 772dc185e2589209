"""Prediction and evaluation: a saved model, streamed over Parquet on the cluster."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from gddist.core import notices
from gddist.core.errors import InvalidInput
from gddist.core.messages import listing
from gddist.core.notices import Counts
from gddist.core.paths import is_url
from gddist.core.shared_settings import one_blas_thread
from gddist.design.compatibility import check_like_training
from gddist.design.prescan import has_values
from gddist.design.raw_block import DecodedBatch
from gddist.execution.connect import connect
from gddist.execution.executor import Executor
from gddist.model.fitted import FittedModel
from gddist.model.metrics import Scores, scores_for
from gddist.options.sections import Cluster
from gddist.options.values import Filter
from gddist.service.predictions_folder import check_output, staged, write_part
from gddist.sources.batch import Batch
from gddist.sources.parquet.discovery import open_parquet
from gddist.sources.parquet.source import ParquetSource
from gddist.sources.scan import ShardBatches, all_batches, scan


@contextmanager
def _opened(
    model: FittedModel,
    paths: Sequence[str],
    cluster: Cluster,
    conditions: Filter,
    labelled: bool,
) -> Iterator[tuple[Executor, ParquetSource]]:
    design = model.encoding.design
    with one_blas_thread(), connect(cluster) as executor:
        source = open_parquet(executor, paths, "DATA", conditions, partition_types=design.column_types)
        source.schema.require(
            [*design.columns(labelled), *(condition[0] for condition in conditions)], "The model needs a column"
        )
        has_any = functools.partial(has_values, executor, source)
        check_like_training(design, model.encoding.vocabularies, source.schema.typed, has_any, labelled)
        yield executor, source


def _notices(source: ParquetSource, counts: Sequence[Counts]) -> list[dict[str, Any]]:
    return [asdict(notice) for notice in [*source.notices, *notices.counted(sum(counts, Counts()))]]


def evaluate(
    model: FittedModel, paths: Sequence[str], cluster: Cluster, conditions: Filter | None = None
) -> dict[str, Any]:
    """Measures the model on the files: under the job's own filter, unless `conditions` are given."""
    design = model.encoding.design
    conditions = design.filter if conditions is None else conditions
    with _opened(model, paths, cluster, conditions, labelled=True) as (executor, source):
        selection = design.selection(design.other_columns(), conditions)
        parts = scan(executor, source, selection, _score, model)
    if not any(scores.sums for scores, *_ in parts):
        hint = f" The filter is {[list(c) for c in conditions]}; --filter '[]' turns it off." if conditions else ""
        raise InvalidInput(f"There are no labelled rows to evaluate in {listing(paths)}.{hint}")
    scores, exposures, counts = zip(*parts, strict=True)
    metrics = functools.reduce(Scores.absorb, scores).metrics(sum(exposures))
    return {**metrics, "notices": _notices(source, counts)}


def _score(shards: ShardBatches, model: FittedModel) -> tuple[Scores, float, Counts]:
    scores, exposure, counts = scores_for(model.encoding.design.family, model.constant), 0.0, Counts()
    for batch in all_batches(shards):
        rows = DecodedBatch(batch, model.encoding.design)
        counts += rows.counts
        if rows.usable.any():
            raw = rows.raw_block(rows.usable)
            scores.add(model.encoding.finish(raw, counts), model.linear)
            exposure += raw.exposure
    return scores, exposure, counts


def predict(
    model: FittedModel,
    paths: Sequence[str],
    cluster: Cluster,
    output: str,
    keep: Sequence[str] = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes a folder of Parquet files, in the input's order. It appears whole or not at all."""
    design, keep = model.encoding.design, list(dict.fromkeys(keep))
    if clashes := set(keep) & set(model.output_schema().names):
        raise InvalidInput(f"--keep {min(clashes)}: the predictions have a column of that name. Rename it in the data.")
    check_output(output, overwrite)
    with _opened(model, paths, cluster, (), labelled=False) as (executor, source):
        if any(_contains(output, footer.file.url) for footer in source.footers):
            raise InvalidInput(f"--output {output} holds the input. Choose another folder.")
        source.schema.require(keep, "--keep")
        selection = design.selection([*keep, *design.other_columns(labelled=False)], ())
        schema = pa.schema([*((name, source.schema.type_of(name)) for name in keep), *model.output_schema()])
        with staged(output, overwrite) as folder:
            counts = scan(executor, source, selection, _write_predictions, model, schema, keep, folder)
            if not source.rows:
                write_part(folder, 0, schema, iter(()))
    return {
        "output": output,
        "rows": source.rows,
        "columns": schema.names,
        "positive": model.encoding.positive_label,
        "notices": _notices(source, counts),
    }


def _contains(folder: str, url: str) -> bool:
    if not is_url(folder) and not is_url(url):
        folder, url = os.path.realpath(folder), os.path.realpath(url)
    return url.startswith(f"{folder}/")


def _write_predictions(
    shards: ShardBatches, model: FittedModel, schema: pa.Schema, keep: list[str], folder: str
) -> Counts:
    counts = Counts()

    def table(batch: Batch) -> pa.Table:
        return pa.table([*batch.table.select(keep).columns, *model.predictions(batch, counts).columns], schema=schema)

    for shard, batches in shards:
        write_part(folder, shard.number, schema, map(table, batches))
    return counts
