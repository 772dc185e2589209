"""A source's columns and their types. Its files need not agree on a column that the job leaves out."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from gddist.core.errors import InvalidInput
from gddist.core.messages import nearest
from gddist.sources.types import VECTORS, Kind, LogicalType, common_type, kind_of, logical_type, plain

_KINDS_BY_USE = (Kind.NUMBER, Kind.TEXT, *VECTORS, Kind.TIME, Kind.BYTES, Kind.NESTED, Kind.EMPTY)


@dataclass(frozen=True, eq=False)
class StoredColumns:
    """The columns of a table, or of all the files that have the same ones."""

    types: dict[str, pa.DataType]
    repeated: frozenset[str]
    dictionaries: frozenset[str]  # saved as categorical; Parquet gives the numeric ones back as plain numbers
    index: frozenset[str]  # a saved pandas index
    encrypted: frozenset[str] = frozenset()

    @classmethod
    def of(cls, schema: pa.Schema) -> "StoredColumns":
        return cls(
            types=dict(zip(schema.names, schema.types, strict=True)),
            repeated=frozenset(name for name, count in Counter(schema.names).items() if count > 1),
            dictionaries=dictionary_columns(schema),
            index=saved_index(schema),
        )


def dictionary_columns(schema: pa.Schema) -> frozenset[str]:
    return frozenset(field.name for field in schema if pa.types.is_dictionary(field.type))


def saved_index(schema: pa.Schema) -> frozenset[str]:
    return frozenset(name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str))


class Schema:
    def __init__(self, variants: Mapping[str, StoredColumns], incidental: Iterable[str] = ()) -> None:
        """`variants` has each different set of columns, under the name of a file or table that has it."""
        self._variants, self._first = variants, next(iter(variants))
        self.columns = list(dict.fromkeys(name for stored in variants.values() for name in stored.types))
        # These only say where a row was kept, so they are no features unless the job lists them.
        self.incidental = set(incidental).union(*(stored.index for stored in variants.values()))

    @cached_property
    def logical_types(self) -> dict[str, LogicalType]:
        """The meaning of each column of single values. Where the files disagree, `type_of` refuses the column."""
        found: dict[str, LogicalType] = {}
        for stored in self._variants.values():
            for name, type_ in stored.types.items():
                if (own := logical_type(type_)) and found.get(name) is not LogicalType.NUMBER:  # it takes in booleans
                    found[name] = own
        return found

    def is_dictionary(self, name: str) -> bool:
        return any(name in stored.dictionaries for stored in self._variants.values())

    def is_encrypted(self, name: str) -> bool:
        return any(name in stored.encrypted for stored in self._variants.values())

    def kind_of(self, name: str) -> Kind:
        """The column's kind. If the files disagree, which `type_of` refuses, a kind that is a feature wins."""
        kinds = {kind_of(stored.types[name]) for stored in self._variants.values() if name in stored.types}
        return next(kind for kind in _KINDS_BY_USE if kind in kinds)

    def typed(self, name: str) -> tuple[pa.DataType, str]:
        """A column's type, and a file in which it has one."""
        urls = (url for url, stored in self._variants.items() if kind_of(stored.types[name]) is not Kind.EMPTY)
        return self.type_of(name), next(urls, self._first)

    def require(self, names: Iterable[str], key: str) -> None:
        known = set(self.columns)
        for name in names:
            if name not in known:
                raise InvalidInput(f"{key}: {self._first} has no column {name!r}. {nearest(name, self.columns)}")

    def type_of(self, name: str) -> pa.DataType:
        common, witness = pa.null(), ""
        for url, stored in self._variants.items():
            types = stored.types
            if name not in types:
                raise InvalidInput(
                    f"{url} has no column {name!r}, which other files have. Add it there, or list it in data.exclude."
                )
            if name in stored.repeated:
                raise InvalidInput(f"{url} has more than one column named {name!r}. Rename or remove one.")
            if name in stored.encrypted:
                raise InvalidInput(f"Column {name!r} is encrypted in {url}, and gddist has no keys. Leave it out.")
            if (wider := common_type(common, types[name])) is None:
                raise InvalidInput(
                    f"Column {name!r} is {plain(types[name])} in {url} but {common} in {witness}. "
                    "Write it with one type, or list it in data.exclude."
                )
            common, witness = wider, witness if wider == common else url
        return common
