"""A source that gddist has never heard of, loaded and measured like any other."""

from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from samples import spark_vectors, table, with_categories

from gddist import InvalidInput
from gddist.engine import loading
from gddist.engine.coordinates import Coordinates
from gddist.engine.objective import MeanLoss
from gddist.engine.training_data import TrainingData
from gddist.execution.local import LocalExecutor
from gddist.execution.workspace import Workspace
from gddist.job.sources import open_sources
from gddist.options.sections import FitOptions
from gddist.sources.batch import Batch
from gddist.sources.schema import Schema, StoredColumns
from gddist.sources.selection import Selection
from gddist.sources.source import Reader, Source, Sources


class Slice(NamedTuple):
    number: int
    first: int
    rows: int


@dataclass
class TableReader(Reader):
    table: pa.Table
    selection: Selection

    def batches(self, workspace, shard):
        batch = Batch(self.table.slice(shard.first, shard.rows), np.arange(shard.first, shard.first + shard.rows))
        batch = batch.where(batch.meets(self.selection.conditions))
        if len(batch.row_ids):
            yield batch

    def working_bytes(self, shard):
        return shard.rows * self.selection.row_bytes


class TableSource(Source):
    name, rows, schema, versions = "the table", None, None, None

    def __init__(self, table):
        self.table, self.rows, self.versions = table, len(table), {}
        self.schema = Schema({self.name: StoredColumns.of(table.schema)})

    def shards(self, row_bytes, threads):
        return [Slice(n, first, min(100, self.rows - first)) for n, first in enumerate(range(0, self.rows, 100))]

    def sample_shards(self, rows):
        return [shard._replace(rows=shard.rows * rows // self.rows) for shard in self.shards(0, 1)]

    def reader(self, selection):
        return TableReader(self.table.select(list(selection.all_columns)), selection)


@pytest.fixture
def executor(tmp_path):
    with closing(LocalExecutor(Workspace("test", 2, 1 << 34, str(tmp_path)))) as made:
        yield made


def options(path="unused", **data):
    settings = {"data": {"path": str(path), "target": "y", **data}, "model": {"loss": "squared"}}
    return FitOptions.model_validate(settings)


def load(executor, settings, sources):
    return loading.load(executor, settings, loading.plan(executor, settings, sources))


def test_a_table_in_memory_gives_what_its_files_give(executor, folder, tmp_path):
    frame = with_categories(table(), zone=4)
    frame.loc[::7, "x1"] = np.nan
    rows, found = pa.Table.from_pandas(frame), []
    settings = options(
        folder(rows), bins={"x2": 3}, interactions=[["x1", "zone"]], filter=["x0", ">", 0.1], validation=0.2
    )
    for sources in (Sources(TableSource(rows)), open_sources(executor, settings)):
        with closing(LocalExecutor(Workspace("fresh", 2, 1 << 34, str(tmp_path)))) as fresh:
            dataset = load(fresh, settings, sources)
            coordinates = Coordinates(dataset, settings.model)
            objective = MeanLoss(TrainingData(fresh, dataset), coordinates, settings.model.family)
            (measured,) = objective.measure([(np.linspace(-1, 1, coordinates.size), 0.0)])
        assert dataset.rows + dataset.validation_rows == (frame.x0 > 0.1).sum()
        found.append((dataset, np.r_[measured.loss, measured.validation_loss, measured.gradient]))
    (from_table, numbers), (from_files, expected) = found
    assert (from_table.encoding.names, from_table.notices) == (from_files.encoding.names, from_files.notices)
    assert numbers == pytest.approx(expected)


def test_errors_name_the_source(executor):
    sources = Sources(TableSource(pa.Table.from_pandas(table())))
    with pytest.raises(InvalidInput, match="the table has no column 'age'"):
        load(executor, options(weight="age"), sources)
    with pytest.raises(InvalidInput, match="no rows to train on in the table"):
        load(executor, options(filter=["x0", ">", 1e9]), sources)


def test_each_slot_has_its_count_of_training_rows(executor):
    frame, rng = with_categories(table(columns=1), zone=3), np.random.default_rng(0)
    matrix = (rng.random((600, 40)) < 0.05) * 2.0
    rows = pa.Table.from_pandas(frame).append_column("v", spark_vectors(matrix, np.arange(600) % 100 > 0))
    dataset = load(executor, options(interactions=[["x0", "zone"]]), Sources(TableSource(rows)))
    expected = {"x0": 600} | {f"v[{n}]": count for n, count in enumerate(np.count_nonzero(matrix, axis=0))}
    for zone, count in frame.zone.value_counts().items():
        expected |= {f"zone={zone}": count, f"zone={zone}:x0": count}
    encoding = dataset.encoding
    assert dict(zip(encoding.names.to_pylist(), dataset.statistics.rows[encoding.named_slots], strict=True)) == expected
