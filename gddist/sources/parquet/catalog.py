"""What the footers say about a set of files: its columns, and the row groups worth reading."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from gddist.core.errors import InvalidInput
from gddist.core.messages import listing, nearest, plural
from gddist.core.notices import Notice
from gddist.execution.balancing import split_by_threads
from gddist.execution.executor import Executor
from gddist.execution.workspace import Workspace
from gddist.options.values import Condition
from gddist.sources import filters
from gddist.sources.parquet.files import DataFile, find_files
from gddist.sources.parquet.footers import FileSchema, Footer, read_footers
from gddist.sources.parquet.opening import conversion_advice
from gddist.sources.parquet.partitions import PartitionColumn, partition_column
from gddist.sources.types import VECTORS, Kind, LogicalType, common_type, kind_of, logical_type, plain

_KINDS_BY_USE = (Kind.NUMBER, Kind.TEXT, *VECTORS, Kind.TIME, Kind.BYTES, Kind.NESTED, Kind.EMPTY)


@dataclass(frozen=True)
class Catalog:
    footers: list[Footer]
    partitions: dict[str, PartitionColumn]
    notices: list[Notice]

    @cached_property
    def rows(self) -> int:
        """Before the filter looks at single rows."""
        return sum(footer.group_rows[group] for footer in self.footers for group in footer.groups)

    @property
    def rows_in_footers(self) -> int:
        return sum(sum(footer.group_rows) for footer in self.footers)

    @cached_property
    def _variants(self) -> list[tuple[str, dict[str, pa.DataType], FileSchema]]:
        """For each different set of columns: a file that has it, its types and its schema."""
        variants = {}
        for footer in [footer for footer in self.footers if any(footer.group_rows)] or self.footers:
            if (key := (footer.schema, *footer.file.partitions)) not in variants:
                types = {name: self.partitions[name].type for name in footer.file.partitions}
                variants[key] = (footer.file.url, footer.schema.types | types | footer.schema.types, footer.schema)
        return list(variants.values())

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for _, types, _ in self._variants for name in types))

    @cached_property
    def incidental(self) -> set[str]:
        """Columns that only say where a row was kept: a saved index, or a partition above the given folder."""
        outer = {name for f in self.footers for name in f.file.outer_partitions if name not in f.schema.types}
        inner = {name for f in self.footers for name in f.file.partitions if name not in f.file.outer_partitions}
        fixed = {name for name in outer - inner if len({f.file.partitions.get(name) for f in self.footers}) == 1}
        return fixed.union(*(schema.index for *_, schema in self._variants))

    @cached_property
    def logical_types(self) -> dict[str, LogicalType]:
        """Of the columns of single values. Where the files disagree, `type_of` refuses the column."""
        found: dict[str, LogicalType] = {}
        for _, types, _ in self._variants:
            for name, type_ in types.items():
                if (own := logical_type(type_)) and found.get(name) is not LogicalType.NUMBER:  # it takes in booleans
                    found[name] = own
        return found

    def is_dictionary(self, name: str) -> bool:
        return any(name in schema.dictionaries for *_, schema in self._variants)

    def is_encrypted(self, name: str) -> bool:
        return any(name in schema.encrypted for *_, schema in self._variants)

    def kind_of(self, name: str) -> Kind:
        """Unlike `type_of`, this doesn't need the files to agree. If they don't, a kind that is a feature wins."""
        kinds = {kind_of(types[name]) for _, types, _ in self._variants if name in types}
        return next(kind for kind in _KINDS_BY_USE if kind in kinds)

    def typed(self, name: str) -> tuple[pa.DataType, str]:
        """A column's type, and a file in which it has one."""
        urls = (url for url, types, _ in self._variants if kind_of(types[name]) is not Kind.EMPTY)
        return self.type_of(name), next(urls, self._variants[0][0])

    def require(self, names: Iterable[str], key: str) -> None:
        known = set(self.columns)
        for name in names:
            if name not in known:
                raise InvalidInput(
                    f"{key}: {self._variants[0][0]} has no column {name!r}. {nearest(name, self.columns)}"
                )

    def type_of(self, name: str) -> pa.DataType:
        common, witness = pa.null(), ""
        for url, types, schema in self._variants:
            if name not in types:
                raise InvalidInput(
                    f"{url} has no column {name!r}, which other files have. Add it there, or list it in data.exclude."
                )
            if name in schema.repeated:
                raise InvalidInput(f"{url} has more than one column named {name!r}. Rename or remove one.")
            if name in schema.encrypted:
                raise InvalidInput(f"Column {name!r} is encrypted in {url}, and gddist has no keys. Leave it out.")
            if (wider := common_type(common, types[name])) is None:
                raise InvalidInput(
                    f"Column {name!r} is {plain(types[name])} in {url} but {common} in {witness}. "
                    "Write it with one type, or list it in data.exclude."
                )
            common, witness = wider, witness if wider == common else url
        return common


def open_catalog(
    executor: Executor, paths: Sequence[str], key: str, conditions: Sequence[Condition] = (),
    other_than: frozenset[str] = frozenset(), partition_types: Mapping[str, LogicalType] | None = None,
) -> Catalog:  # fmt: skip
    """Leaves out the files whose identities are in `other_than`. `partition_types` say how a model reads columns."""
    ((found, passed_over),) = executor.assign(_find, [paths], key)
    files = [file for file in found if file.identity not in other_than]
    if not files:
        raise InvalidInput(f"{key}: no file is left once the validation files are set aside.")
    filled, read = [file for file in files if file.size], dict[str, Footer | None]()

    def footers_of(chosen: list[DataFile]) -> list[Footer]:
        if unread := [file for file in chosen if file.url not in read]:
            read.update(dict.fromkeys(file.url for file in unread))
            for share in executor.assign(
                read_footers, split_by_threads(unread, lambda _: 1, executor.threads), conditions
            ):
                read.update({footer.file.url: footer for footer in share})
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
    return Catalog(footers, partitions, notices)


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
    """`tentative`: whether the columns' types may yet change, so that an operand may fit after all."""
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
