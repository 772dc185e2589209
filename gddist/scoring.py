"""Prediction and evaluation: a saved model, streamed over Parquet on the cluster."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from gddist import notices
from gddist.cluster.connect import connect
from gddist.data.batch import Batch
from gddist.data.catalog import Catalog, open_catalog
from gddist.data.compatibility import check_like_training
from gddist.data.draft import Rows
from gddist.data.probes import has_values
from gddist.data.reader import Reader
from gddist.data.scan import ShardBatches, all_batches, scan
from gddist.errors import InvalidInput, listing
from gddist.job.schema import Cluster
from gddist.job.values import Filter
from gddist.model.fitted import FittedModel
from gddist.model.metrics import Scores
from gddist.notices import Counts
from gddist.paths import is_url
from gddist.predictions_folder import check_output, staged, write_part
from gddist.shared_settings import one_blas_thread
from gddist.team import Team


@contextmanager
def _opened(
    model: FittedModel,
    paths: Sequence[str],
    cluster: Cluster,
    conditions: Filter,
    labelled: bool,
) -> Iterator[tuple[Team, Catalog]]:
    recipe = model.encoding.recipe
    with one_blas_thread(), connect(cluster) as team:
        catalog = open_catalog(team, paths, "DATA", conditions, partition_types=recipe.column_types)
        catalog.require(
            [*recipe.columns(labelled), *(condition[0] for condition in conditions)], "The model needs a column"
        )
        has_any = functools.partial(has_values, team, catalog)
        check_like_training(recipe, model.encoding.vocabularies, catalog.typed, has_any, labelled)
        yield team, catalog


def _notices(catalog: Catalog, counts: Sequence[Counts]) -> list[dict[str, Any]]:
    return [asdict(notice) for notice in catalog.notices + notices.counted(sum(counts, Counts()))]


def evaluate(
    model: FittedModel, paths: Sequence[str], cluster: Cluster, conditions: Filter | None = None
) -> dict[str, Any]:
    """Under the job's own filter, unless `conditions` are given."""
    recipe = model.encoding.recipe
    conditions = recipe.filter if conditions is None else conditions
    with _opened(model, paths, cluster, conditions, labelled=True) as (team, catalog):
        reader = Reader.of_model(catalog, recipe, recipe.other_columns(), conditions)
        parts = scan(team, catalog, reader, _score, model)
    if not any(scores.sums for scores, *_ in parts):
        hint = f" The filter is {[list(c) for c in conditions]}; --filter '[]' turns it off." if conditions else ""
        raise InvalidInput(f"There are no labelled rows to evaluate in {listing(paths)}.{hint}")
    scores, exposures, counts = zip(*parts, strict=True)
    metrics = functools.reduce(Scores.absorb, scores).metrics(sum(exposures))
    return {**metrics, "notices": _notices(catalog, counts)}


def _score(shards: ShardBatches, model: FittedModel) -> tuple[Scores, float, Counts]:
    scores, exposure, counts = Scores(model.encoding.recipe.loss, model.constant), 0.0, Counts()
    for batch in all_batches(shards):
        rows = Rows(batch, model.encoding.recipe)
        counts += rows.counts
        if rows.usable.any():
            draft = rows.draft(rows.usable)
            scores.add(model.encoding.finish(draft, counts), model.linear)
            exposure += draft.exposure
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
    recipe, keep = model.encoding.recipe, list(dict.fromkeys(keep))
    if clashes := set(keep) & set(model.output_schema().names):
        raise InvalidInput(f"--keep {min(clashes)}: the predictions have a column of that name. Rename it in the data.")
    check_output(output, overwrite)
    with _opened(model, paths, cluster, (), labelled=False) as (team, catalog):
        if any(_holds(output, footer.file.url) for footer in catalog.footers):
            raise InvalidInput(f"--output {output} holds the input. Choose another folder.")
        catalog.require(keep, "--keep")
        reader = Reader.of_model(catalog, recipe, [*keep, *recipe.other_columns(labelled=False)], ())
        schema = pa.schema([*((name, reader.types[name]) for name in keep), *model.output_schema()])
        with staged(output, overwrite) as folder:
            counts = scan(team, catalog, reader, _write_predictions, model, schema, keep, folder)
            if not catalog.rows:
                write_part(folder, 0, schema, iter(()))
    return {
        "output": output,
        "rows": catalog.rows,
        "columns": schema.names,
        "positive": model.encoding.positive_label,
        "notices": _notices(catalog, counts),
    }


def _holds(folder: str, url: str) -> bool:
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
