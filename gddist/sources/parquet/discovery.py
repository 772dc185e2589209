"""Opens Parquet files as a source: finds them, reads their footers, and leaves out what the filter rules out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pyarrow as pa

from gddist.core.errors import InvalidInput
from gddist.core.messages import listing, plural
from gddist.core.notices import Notice
from gddist.execution.balancing import split_by_threads
from gddist.execution.executor import Executor
from gddist.execution.workspace import Workspace
from gddist.options.values import Condition
from gddist.sources import filters
from gddist.sources.parquet.files import DataFile, find_files
from gddist.sources.parquet.footers import Footer, read_footers
from gddist.sources.parquet.opening import conversion_advice
from gddist.sources.parquet.partitions import PartitionColumn, partition_column
from gddist.sources.parquet.source import ParquetSource
from gddist.sources.types import LogicalType, common_type


def open_parquet(
    executor: Executor,
    paths: Sequence[str],
    key: str,
    conditions: Sequence[Condition] = (),
    *,
    other_than: frozenset[str] = frozenset(),
    partition_types: Mapping[str, LogicalType] | None = None,
) -> ParquetSource:
    """Opens the files at `paths`, which messages call `key`, but for those whose identities are in `other_than`.

    `partition_types` say how a model reads columns.
    """
    ((found, passed_over),) = executor.assign(_find, [paths], key)
    files = [file for file in found if file.identity not in other_than]
    if not files:
        raise InvalidInput(f"{key}: no file is left once the validation files are set aside.")
    filled, read = [file for file in files if file.size], dict[str, Footer | None]()

    def footers_of(chosen: list[DataFile]) -> list[Footer]:
        if unread := [file for file in chosen if file.url not in read]:
            read.update(dict.fromkeys(file.url for file in unread))
            for part in executor.assign(
                read_footers, split_by_threads(unread, lambda _: 1, executor.threads), conditions
            ):
                read.update({footer.file.url: footer for footer in part})
        return [footer for file in chosen if (footer := read[file.url])]

    # Only footers tell whether the files have a partition's column too, whose type then decides which folders match.
    likely = _in_partitions(filled, conditions, _partitions(filled, [], partition_types or {}), tentative=True)
    witnesses = footers_of(likely or [file for file in filled if file.should_be_parquet][:1])
    partitions = _partitions(filled, witnesses, partition_types or {})
    footers = footers_of(wanted := _in_partitions(filled, conditions, partitions))
    foreign, chosen = [file.url for file in wanted if not read[file.url]], {file.url for file in wanted}
    if not footers:
        if filled and not wanted:
            raise InvalidInput(f"The filter matches no partition of {listing(paths)}, so there are no rows.")
        advice = next(filter(None, map(conversion_advice, foreign)), None)
        raise advice or InvalidInput(f"{key}: there are no rows: {listing(paths)} holds no Parquet data.")
    passed_over |= {
        "not Parquet": foreign,
        "0 bytes long": [file.url for file in files if not file.size],
        "outside the filter": [file.url for file in filled if file.url not in chosen],
    }
    notices = [
        Notice.about(
            "file_passed_over", None, f"{plural(len(urls), 'file')} {why}, passed over: {listing(urls, 3)}", len(urls)
        )
        for why, urls in passed_over.items()
        if urls
    ]
    return ParquetSource(listing(paths), footers, partitions, notices)


def file_identities(executor: Executor, paths: Sequence[str], key: str) -> frozenset[str]:
    ((found, _),) = executor.assign(_find, [paths], key)
    return frozenset(file.identity for file in found)


def _find(_: Workspace, paths: Sequence[str], key: str) -> tuple[list[DataFile], dict[str, list[str]]]:
    return find_files(paths, key)


def _partitions(
    files: Sequence[DataFile], footers: Sequence[Footer], wanted: Mapping[str, LogicalType]
) -> dict[str, PartitionColumn]:
    texts = defaultdict[str, set[str]](set)
    for file in files:
        for name, text in file.partitions.items():
            texts[name].update([] if text is None else [text])
    schemas, columns = dict.fromkeys(footer.schema for footer in footers), {}
    for name in texts:
        stored = None
        for type_ in (schema.types[name] for schema in schemas if name in schema.types):
            stored = type_ if stored is None else common_type(stored, type_)
        columns[name] = partition_column(texts[name], stored, wanted.get(name))
    return columns


def _in_partitions(
    files: list[DataFile], conditions: Sequence[Condition], columns: dict[str, PartitionColumn], tentative: bool = False
) -> list[DataFile]:
    """The files whose folders meet the conditions. If `tentative`, types may yet change, so a misfit is no error."""
    for condition in conditions:
        if (name := condition[0]) in columns and (column := columns[name]).is_exact:
            values = pa.array([column.value(file.partitions.get(name)) for file in files], column.type)
            try:
                met = filters.holds([condition], pa.table({name: values}), [name])
            except InvalidInput:
                if tentative:
                    return []
                raise
            files = [file for file, kept in zip(files, met, strict=True) if kept or name not in file.partitions]
    return files
