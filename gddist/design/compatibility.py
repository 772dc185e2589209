"""Whether new rows' columns mean what the training rows' did."""

from collections.abc import Callable, Iterator, Mapping

import pyarrow.compute as pc

from gddist.core.errors import InvalidInput
from gddist.design.design import Design
from gddist.design.levels import Vocabulary
from gddist.design.roles import Typed, check_kinds
from gddist.design.terms.term import Term
from gddist.sources.types import LogicalType, logical_type, plain

_NUMBERS = {LogicalType.NUMBER, LogicalType.BOOLEAN}


def check_like_training(
    design: Design,
    vocabularies: Mapping[Term, Vocabulary],
    typed: Typed,
    has_values: Callable[[str], bool],
    labelled: bool,
) -> None:
    """Refuses a column of another kind than in training, unless it is null throughout."""
    check_kinds(design, typed, labelled)
    for name, vocabulary, is_category in _uses(design, vocabularies, labelled):
        trained, (type_, source) = design.column_types.get(name), typed(name)
        given = logical_type(type_)
        if given is None or trained in (None, LogicalType.UNRECORDED, given):
            continue
        if not is_category:
            fits = {given, trained} == _NUMBERS
        elif trained is LogicalType.TEXT and given is LogicalType.NUMBER:
            fits = vocabulary is None or _spells_numbers(vocabulary)
        else:
            fits = LogicalType.TEXT in (given, trained)  # a level is known by its text
        if not fits and has_values(name):
            raise InvalidInput(
                f"Column {name!r} is {plain(type_)} in {source}, but the model was trained on it as {_a(trained)}. "
                "Convert it to that."
            )


def _a(logical: LogicalType | None) -> str:
    return "text" if logical is LogicalType.TEXT else f"a {logical}"


def _uses(
    design: Design, vocabularies: Mapping[Term, Vocabulary], labelled: bool
) -> Iterator[tuple[str, Vocabulary | None, bool]]:
    """Each column, its levels if they are known, and whether it is read as a category."""
    for term in design.terms:
        for one in term.inputs:
            yield one.column, vocabularies.get(term) if one.gives_levels else None, one.is_category
    for name in design.other_columns(labelled):
        if name != design.target or not design.family.has_labels:  # an unknown label is refused by value
            yield name, None, False


def _spells_numbers(vocabulary: Vocabulary) -> bool:
    """Whether numbers can find their levels: 3 is "3", but never "03"."""
    (texts,) = vocabulary.labels
    numerals, padded = (pc.any(pc.match_substring_regex(texts, form)).as_py() for form in (r"^-?[\d.]+$", r"^0\d+$"))
    return bool(numerals and not padded)
