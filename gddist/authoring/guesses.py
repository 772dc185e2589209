"""From a column's name and values: the loss that suits a target, and whether a column makes a feature."""

import re
from dataclasses import dataclass

from gddist.authoring.sample import Values
from gddist.core import limits
from gddist.core.errors import InvalidInput
from gddist.job.yaml_text import inline
from gddist.sources.types import Kind

_ID_WORDS = {"id", "uuid", "guid"}  # these mean an id even where its values repeat
_ID_ENDINGS = {"key", "pk", "rowid", "idx", "index", "unnamed", "row", "no", "nr", "number"}
_SURE_CODE_WORDS = {*_ID_WORDS, "code", "zip", "zipcode", "postcode", "sku"}
_CODE_WORDS = {*_SURE_CODE_WORDS, "type", "category", "class", "label"}
_NUMBERED_THINGS = {  # a whole number under such a name says which one, not how many
    *("account", "airport", "branch", "carrier", "city", "country", "county", "customer", "department", "dept"),
    *("district", "flight", "item", "location", "merchant", "postal", "product", "region", "route", "shop"),
    *("state", "station", "store", "user", "vendor", "zone"),
}
_AMOUNT_WORDS = {"count", "cnt", "total", "per", "of", "length", "len", "age", "days", "size", "rank"}
_NEARLY_ALL, _FEWEST_FOR_NAMED_ID, _FEWEST_FOR_UNNAMED_ID = 0.9, 10, 50
_FEW_VALUES, _MANY_VALUES = 20, 100
_LONG_ID = 2.0**53  # no measurement has this many digits
_SKEWED, _VERY_SKEWED, _MANY_ZEROS, _LARGEST_COUNT = 0.1, 1.0, 0.2, 1000


@dataclass(frozen=True)
class ColumnAdvice:
    """Whether to use one column, and what to say of it."""

    use: bool = True
    note: str = ""
    doubt: bool = False  # only the user can tell whether it is right as a number
    codes: bool = False  # numbers that stand for categories, or with `doubt` may do
    levels: int = 0  # if it is used as a category
    buckets: int = 0  # if it must be hashed


def _words(name: str) -> list[str]:
    """Splits snake_case, camelCase and the likes of IDpol."""
    return [word.lower() for word in re.findall(r"(?<![A-Z])ID(?![A-Z])|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _says(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(_words(name))


def choose_loss(name: str, kind: Kind, categorical: bool, values: Values) -> tuple[str, str]:
    """The loss, and why."""
    least, greatest = map(inline, values.ends)
    if values.distinct == 2:
        return "logistic", f"two labels; it predicts the probability of {_label(values.ends[1], kind)}"
    if categorical or kind in (Kind.TEXT, Kind.BYTES):
        if values.distinct > (_MANY_VALUES if values.numerals else limits.CLASSES) or _nearly_all_distinct(values):
            mend = "It holds numbers as text: write it as numbers" if values.numerals else "Choose another target"
            raise InvalidInput(
                f"--target: column {name!r} has too many labels to learn: {values.distinct:,} in "
                f"{values.count:,} rows, such as {least:.40} and {greatest:.40}. {mend}."
            )
        return "multinomial", f"{values.distinct:,} labels"
    if kind is Kind.TIME:
        return "squared", "a date or time, as a number of days"
    few = values.whole and values.distinct <= _FEW_VALUES and not _nearly_all_distinct(values)
    span = f"from {values.least:.7g} to {values.greatest:.7g}"
    # Counts thin out towards their greatest value. Classes numbered from 0 don't.
    even = (
        values.least == 0 and values.greatest < values.distinct and 4 * values.rarest * values.distinct > values.count
    )
    if few and (even or _says(name, _CODE_WORDS)):
        return "multinomial", f"{values.distinct} codes, {span}; if they are amounts, use squared or poisson"
    if values.least == 0 and values.skewness > _SKEWED:
        if values.whole and values.greatest <= _LARGEST_COUNT:
            doubt = "; if they are labels, use multinomial" if few else ""
            return "poisson", f"counts, {span}{doubt}"
        if values.zeros >= _MANY_ZEROS * values.count:
            return "tweedie", f"amounts, of which {values.zeros / values.count:.0%} are 0"
    if few:
        return "squared", f"whole numbers, {span}; if they are labels, use multinomial"
    if values.least > 0 and values.skewness > _VERY_SKEWED:
        return "squared", f"numbers, {span}; they are positive and skewed, so try gamma too"
    return "squared", f"numbers, {span}"


def _label(text: str, kind: Kind) -> str:
    return text if kind is Kind.NUMBER else inline(text[:60])


def advise(name: str, kind: Kind, categorical: bool, values: Values, rows: int) -> ColumnAdvice:
    """Advises on a column of numbers or text, in a table of so many `rows`."""
    if values.flaw:
        return ColumnAdvice(False, values.flaw)
    if values.dates:
        return ColumnAdvice(False, "dates stored as text; later rows would have only unseen levels")
    if kind is Kind.TEXT and values.numerals and values.distinct > _MANY_VALUES and not _names_a_code(name, values):
        return ColumnAdvice(False, "an id, or numbers stored as text")
    if _is_id(name, kind, values, rows):
        return ColumnAdvice(False, "looks like an id")
    if categorical or kind is Kind.TEXT:
        note = f"{values.distinct:,} levels" if values.distinct > _FEW_VALUES else ""
        return ColumnAdvice(note=note, levels=values.distinct)
    if values.whole and values.distinct > 2 and _names_a_code(name, values):
        return ColumnAdvice(note=f"{values.distinct:,} codes, by its name", codes=True, levels=values.distinct)
    if _says(name, {"exposure"}):
        return ColumnAdvice(
            note="if this is the time at risk of a count or an amount, move it to data.exposure", doubt=True
        )
    few = values.distinct <= min(_FEW_VALUES, values.count / 5)
    if values.whole and values.distinct > 2 and (few or _says(name, _CODE_WORDS)):
        return ColumnAdvice(
            note=f"{values.distinct:,} whole numbers; if they are codes, list it in categorical", doubt=True, codes=True
        )
    return ColumnAdvice()


def may_be_category(name: str, kind: Kind, categorical: bool, values: Values) -> bool:
    if values.flaw or values.dates:
        return False
    return categorical or kind is Kind.TEXT or (values.whole and _names_a_code(name, values))


def _names_a_code(name: str, values: Values) -> bool:
    words = _words(name)
    if not words or _says(name, _AMOUNT_WORDS) or words[0] in ("n", "num", "no", "nb"):
        return False
    numbered = words[-1] in {*_ID_ENDINGS, "num"} and (
        _says(name, _NUMBERED_THINGS) or (values.distinct > _MANY_VALUES and not _nearly_all_distinct(values))
    )
    return _says(name, _SURE_CODE_WORDS) or words[-1] in _NUMBERED_THINGS or numbered


def _nearly_all_distinct(values: Values) -> bool:
    return values.count >= _FEWEST_FOR_NAMED_ID and values.distinct > _NEARLY_ALL * values.count


def _is_id(name: str, kind: Kind, values: Values, rows: int) -> bool:
    if not _nearly_all_distinct(values) or not (values.whole or kind is Kind.TEXT):
        return False
    if kind is Kind.TEXT or _says(name, _ID_WORDS) or _ID_ENDINGS.intersection(_words(name)[-1:]):
        return True
    # Whole amounts, such as prices, are often all distinct too. A counter is also in order, or has few gaps.
    counter = values.rising or values.greatest - values.least < 2 * rows
    long = max(-values.least, values.greatest) > _LONG_ID
    return values.distinct == values.count >= _FEWEST_FOR_UNNAMED_ID and (counter or long)
