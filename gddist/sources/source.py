"""A source is a table that can be read in parallel: it has a schema, shards, a reader of batches, and a version.

A new kind subclasses Source and Reader. The source stays on the driver; its readers and shards go to the workers.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from gddist.core.messages import plural
from gddist.core.notices import Notice
from gddist.execution.workspace import Workspace
from gddist.sources.batch import Batch
from gddist.sources.schema import Schema
from gddist.sources.selection import Selection
from gddist.sources.types import LogicalType


class Shard(Protocol):
    """Some of a source's rows, which one thread reads."""

    @property
    def number(self) -> int:
        """Its place among the shards, from 0."""

    @property
    def rows(self) -> int: ...


class Reader(Protocol):
    """Reads a selection from a source's shards, on a worker."""

    def batches(self, workspace: Workspace, shard: Any) -> Iterator[Batch]:
        """The shard's rows in order, the same at every call. No batch is empty."""

    def working_bytes(self, shard: Any) -> int:
        """About the most memory that reading the shard takes at one time."""

    @property
    def is_remote(self) -> bool:
        """Whether reads wait on a network."""
        return False

    def release(self, workspace: Workspace) -> None:
        """Frees what it keeps on the worker to speed up later reads."""
        return


class Source(Protocol):
    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def schema(self) -> Schema: ...

    @property
    def rows(self) -> int:
        """The rows in its shards, before the filter tests them one by one."""

    @property
    def versions(self) -> dict[str, str]:
        """A text for each of its parts, such as files, that changes whenever the part does."""

    def shards(self, row_bytes: int, threads: int) -> Sequence[Shard]:
        """All its rows in order, cut so as to keep that many threads busy."""

    def sample_shards(self, rows: int) -> Sequence[Shard]:
        """Up to about that many rows, from all over it, since it may be sorted."""

    def reader(self, selection: Selection) -> Reader: ...

    @property
    def description(self) -> str:
        return plural(self.rows, "row")

    @property
    def pruned_rows(self) -> int:
        """The rows that the filter ruled out unread."""
        return 0

    @property
    def partition_types(self) -> dict[str, LogicalType]:
        """The types of its Hive partition columns."""
        return {}

    @property
    def notices(self) -> Sequence[Notice]:
        """What was passed over when it was opened."""
        return ()


class Sources(NamedTuple):
    training: Source
    validation: Source | None = None

    @property
    def present(self) -> list[Source]:
        return [source for source in self if source is not None]

    @property
    def versions(self) -> dict[str, str]:
        return {part: version for source in self.present for part, version in source.versions.items()}
