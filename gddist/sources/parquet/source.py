"""Parquet files as a source."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from gddist.core.messages import plural
from gddist.core.notices import Notice
from gddist.core.paths import is_url
from gddist.sources.parquet.footers import Footer
from gddist.sources.parquet.partitions import PartitionColumn
from gddist.sources.parquet.reader import ParquetReader
from gddist.sources.parquet.shards import ParquetShard, cut_shards, leading_shards, unpruned_rows
from gddist.sources.schema import Schema
from gddist.sources.selection import Selection
from gddist.sources.source import Source
from gddist.sources.types import LogicalType


class ParquetSource(Source):
    def __init__(
        self, name: str, footers: list[Footer], partitions: dict[str, PartitionColumn], notices: list[Notice]
    ) -> None:
        self._name, self._partitions, self._notices = name, partitions, notices
        self.footers = footers

    @property
    def name(self) -> str:
        return self._name

    @property
    def notices(self) -> Sequence[Notice]:
        return self._notices

    @cached_property
    def rows(self) -> int:
        return unpruned_rows(self.footers)

    @property
    def pruned_rows(self) -> int:
        return sum(sum(footer.group_rows) for footer in self.footers) - self.rows

    @property
    def description(self) -> str:
        return f"{plural(self.rows, 'row')} in {plural(len(self.footers), 'file')}"

    @property
    def versions(self) -> dict[str, str]:
        return {footer.file.url: footer.file.version for footer in self.footers}

    @property
    def partition_types(self) -> dict[str, LogicalType]:
        return {name: type_ for name, type_ in self.schema.logical_types.items() if name in self._partitions}

    @cached_property
    def schema(self) -> Schema:
        variants = {}
        for footer in [footer for footer in self.footers if any(footer.group_rows)] or self.footers:
            if (key := (footer.schema, *footer.file.partitions)) not in variants:
                stored = footer.schema.types
                added = {name: self._partitions[name].type for name in footer.file.partitions if name not in stored}
                variants[key] = footer.file.url, replace(footer.schema, types=stored | added)
        return Schema(dict(variants.values()), self._fixed_outer_partitions())

    def _fixed_outer_partitions(self) -> set[str]:
        """The partitions above the given folder that have one value throughout."""
        footers = self.footers
        outer = {name for f in footers for name in f.file.outer_partitions if name not in f.schema.types}
        inner = {name for f in footers for name in f.file.partitions if name not in f.file.outer_partitions}
        return {name for name in outer - inner if len({f.file.partitions.get(name) for f in footers}) == 1}

    def shards(self, row_bytes: int, threads: int) -> list[ParquetShard]:
        return cut_shards(self.footers, row_bytes, threads)

    def sample_shards(self, rows: int) -> list[ParquetShard]:
        return leading_shards(self.footers, rows)

    def reader(self, selection: Selection) -> ParquetReader:
        names = selection.all_columns
        return ParquetReader(
            selection,
            types={name: self.schema.type_of(name) for name in self.schema.columns if name in names},
            partitions={name: column for name, column in self._partitions.items() if name in names},
            has_urls=any(is_url(footer.file.url) for footer in self.footers),
        )
