"""What the footers say about a set of files: its columns, and the row groups worth reading."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from gddist.data import filters
from gddist.data.files import DataFile, find_files
from gddist.data.footers import FileSchema, Footer, conversion_advice, read_footers
from gddist.data.types import Kind, common_type, kind_of, plain
from gddist.errors import InvalidInput, listing, nearest
from gddist.job.values import Condition
from gddist.notices import Notice, plural
from gddist.team import Team, Workspace, share_out

_INTEGER = re.compile(r"-?\d{1,18}")


@dataclass(frozen=True)
class Catalog:
    footers: list[Footer]
    partition_types: dict[str, pa.DataType]
    urls: frozenset[str]  # every file found, skipped or not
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
                types = {name: self.partition_types[name] for name in footer.file.partitions}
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

    def is_dictionary(self, name: str) -> bool:
        return any(name in schema.dictionaries for *_, schema in self._variants)

    def first_kind(self, name: str) -> Kind:
        """Unlike `type_of`, this doesn't need the files to agree."""
        kinds = (kind_of(types[name]) for _, types, _ in self._variants if name in types)
        return next((kind for kind in kinds if kind is not Kind.EMPTY), Kind.EMPTY)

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
            if (wider := common_type(common, types[name])) is None:
                raise InvalidInput(
                    f"Column {name!r} is {plain(types[name])} in {url} but {common} in {witness}. "
                    "Write it with one type, or list it in data.exclude."
                )
            common, witness = wider, witness if wider == common else url
        return common


def open_catalog(
    team: Team, paths: Sequence[str], key: str, conditions: Sequence[Condition] = (),
    other_than: frozenset[str] = frozenset(), store: str | None = None,
) -> Catalog:  # fmt: skip
    """Never includes the files in `other_than`, or those of the run store."""
    (found,) = team.assign(_find, [paths], key, [store] if store else [])
    files = [file for file in found if file.url not in other_than]
    if not files:
        raise InvalidInput(f"{key}: no file is left once the validation files and the run store are set aside.")
    types = _partition_types(files)
    wanted = _in_partitions([file for file in files if file.size], conditions, types)
    shares = share_out(wanted, lambda _: 1, team.threads)
    footers = [footer for share in team.assign(read_footers, shares, conditions) for footer in share]
    read = {footer.file.url for footer in footers}
    foreign = [file.url for file in wanted if file.url not in read]
    if not footers:
        if not wanted and any(file.size for file in files):
            raise InvalidInput(f"The filter matches no partition of {listing(paths)}, so there are no rows.")
        advice = next(filter(None, map(conversion_advice, foreign)), None)
        raise InvalidInput(advice or f"{key}: there are no rows: {listing(paths)} holds no Parquet data.")
    empty, chosen = [file.url for file in files if not file.size], {file.url for file in wanted}
    skipped = [file.url for file in files if file.size and file.url not in chosen]
    passed_over = {"not Parquet": foreign, "0 bytes long": empty, "outside the filter": skipped}
    notices = [
        Notice.about(
            "file_passed_over", None, f"{plural(len(urls), 'file')} {why}, passed over: {listing(urls, 3)}", len(urls)
        )
        for why, urls in passed_over.items()
        if urls
    ]
    return Catalog(footers, types, frozenset(file.url for file in found), notices)


def _find(_: Workspace, paths: Sequence[str], key: str, leave_out: Sequence[str]) -> list[DataFile]:
    return find_files(paths, key, leave_out)


def _partition_types(files: Sequence[DataFile]) -> dict[str, pa.DataType]:
    texts = {
        name
        for f in files
        for name, value in f.partitions.items()
        if value is not None and not _INTEGER.fullmatch(value)
    }
    return {name: pa.string() if name in texts else pa.int64() for file in files for name in file.partitions}


def _in_partitions(
    files: list[DataFile], conditions: Sequence[Condition], types: dict[str, pa.DataType]
) -> list[DataFile]:
    for condition in conditions:
        if (name := condition[0]) in types:
            values = pa.array([file.partitions.get(name) for file in files], pa.string()).cast(types[name])
            met = filters.holds([condition], pa.table({name: values}))
            files = [file for file, kept in zip(files, met, strict=True) if kept or name not in file.partitions]
    return files
