"""Which columns are features, and of what sort, from the job and the source's schema."""

import fnmatch
import glob
from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa

from gddist.core.errors import InvalidInput
from gddist.core.notices import Notice
from gddist.design.design import Design
from gddist.design.terms.factors import Binned, Factor, Hashed
from gddist.design.terms.registry import term_of
from gddist.design.terms.term import NUMERIC, SCALAR, Term
from gddist.families.family import Family
from gddist.options.sections import Data
from gddist.sources.schema import Schema
from gddist.sources.types import Kind, kind_of, plain

Typed = Callable[[str], tuple[pa.DataType, str]]  # a column's type, and where it was seen

_PASSED_OVER = {
    Kind.TIME: "passed over, as a date or time. List it in data.features to use it as a number of days",
    Kind.BYTES: "passed over, as binary. List it in data.features to use it as a category",
    Kind.NESTED: "passed over, as nested",
    Kind.EMPTY: "passed over, as null in every row",
}


class Roles:
    def __init__(self, data: Data, schema: Schema) -> None:
        self._data, self._schema = data, schema
        self._known = set(schema.columns)
        self.notices: list[Notice] = []
        for key in ("target", "weight", "offset", "exposure"):
            schema.require(filter(None, [getattr(data, key)]), f"data.{key}")
        for key, names in self._named_columns().items():
            schema.require(names, f"data.{key}")
        self._categorical = set(self._matching(data.categorical, "categorical"))
        self._shaped = {*self._categorical, *data.hash, *data.bins}
        self.features = self._choose_features()
        used = {*self.features, *self._named_columns()["interactions"]}
        for key in ("categorical", "hash", "bins"):
            if unused := [name for name in getattr(data, key) if name in self._known and name not in used]:
                raise InvalidInput(
                    f"data.{key} names {unused[0]!r}, which is not a feature. Make it one, or remove it there."
                )

    def _named_columns(self) -> dict[str, list[str]]:
        data, validation = self._data, self._data.validation
        return {
            "hash": list(data.hash),
            "bins": list(data.bins),
            "interactions": [name for pair in data.interactions for name in pair],
            "filter": [condition[0] for condition in data.filter],
            "validation.where": [condition[0] for condition in validation.where] if validation else [],
            "validation.group": [validation.group] if validation and validation.group else [],
        }

    def _matching(self, patterns: Sequence[str], key: str) -> list[str]:
        names = []
        for pattern in patterns:
            magic = pattern not in self._known and glob.has_magic(pattern)
            matches = [name for name in self._schema.columns if fnmatch.fnmatchcase(name, pattern)] if magic else []
            if not matches and pattern not in self._known:
                self._schema.require([pattern], f"data.{key}")
            names += matches or [pattern]
        return list(dict.fromkeys(names))

    def _choose_features(self) -> list[str]:
        data, schema = self._data, self._schema
        group = data.validation.group if data.validation else None
        taken = {data.target, data.weight, data.offset, data.exposure, group} | schema.incidental
        excluded = {data.target, *self._matching(data.exclude, "exclude")}
        self._listed = {*(data.features or ()), *data.categorical, *data.hash, *data.bins}
        features = []
        for name in schema.columns if data.features is None else self._matching(data.features, "features"):
            if name in excluded or (name in taken and name not in self._listed):
                continue
            if schema.is_encrypted(name) and name not in self._listed:
                self.notices.append(Notice.about("passed_over", name, "passed over, as encrypted"))
            elif (kind := schema.kind_of(name)) in _PASSED_OVER and name not in self._listed:
                self.notices.append(Notice.about("passed_over", name, _PASSED_OVER[kind]))
            else:
                features.append(name)
        return features

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [name for name in self.features if self._schema.kind_of(name) in kinds]

    def unlisted_text(self) -> list[str]:
        return [name for name in self.of_kind(Kind.TEXT) if name not in self._listed | self._shaped]

    def pass_over_identifier(self, name: str) -> None:
        self.features.remove(name)
        text = "passed over, as text that is nearly all distinct. To use it, name it in data.hash or data.categorical"
        self.notices.append(Notice.about("passed_over", name, text))

    def _number_or_factor(self, name: str) -> str | Factor:
        data = self._data
        if name in data.bins:
            bins = data.bins[name]
            return Binned(name, quantiles=bins) if isinstance(bins, int) else Binned(name, edges=bins)
        if name in data.hash:
            return Hashed(name, data.hash[name])
        is_text = self._schema.kind_of(name) in (Kind.TEXT, Kind.BYTES)
        return Factor(name) if is_text or self._schema.is_dictionary(name) or name in self._categorical else name

    def _term(self, *names: str) -> Term:
        return term_of(*map(self._number_or_factor, names))

    def design(self, family: Family, vectors: dict[str, Term]) -> Design:
        data = self._data
        terms = [
            vectors[name] if name in vectors and name not in self._shaped else self._term(name)
            for name in self.features
        ]
        pairs = {frozenset(pair): pair for pair in reversed(data.interactions)}
        terms += [self._term(*pair) for pair in data.interactions if pairs[frozenset(pair)] == pair]
        if not terms and data.features != ():
            raise InvalidInput("No column is left to be a feature. Check data.features and data.exclude.")
        positive = data.positive if data.positive is None or isinstance(data.positive, tuple) else ("==", data.positive)
        design = Design(
            terms=tuple(dict.fromkeys(terms)),
            target=data.target,
            family=family,
            positive=positive,
            weight=data.weight,
            offset=data.offset,
            exposure=data.exposure,
            missing=data.missing,
            filter=data.filter,
        )
        check_kinds(design, self._schema.typed, labelled=True)
        if data.validation and data.validation.group:
            _check_kind(self._schema.typed, data.validation.group, SCALAR, "a group is a single value")
        used = [*design.columns(), *(condition[0] for condition in data.filter)]
        known = self._schema.logical_types
        return replace(design, column_types={name: known[name] for name in used if name in known})


def check_kinds(design: Design, typed: Typed, labelled: bool) -> None:
    for term in design.terms:
        for one in term.inputs:
            _check_kind(typed, one.column, one.kinds, one.need)
    for role in ("offset", "exposure", *(["weight"] if labelled else [])):
        if name := getattr(design, role):
            _check_kind(typed, name, NUMERIC, f"data.{role} needs a number. Convert it")
    if labelled and design.family.has_labels:
        _check_kind(typed, design.target, SCALAR, "a label is a single value")
    elif labelled:
        mend = f"loss {design.family.name} needs a number as its target. For labels, use logistic or multinomial"
        _check_kind(typed, design.target, NUMERIC, mend)


def _check_kind(typed: Typed, name: str, allowed: Sequence[Kind], need: str) -> None:
    type_, source = typed(name)
    if (kind := kind_of(type_)) not in allowed:
        raise InvalidInput(f"Column {name!r} is {kind} ({plain(type_)!s:.80}) in {source}, but {need}.")
