"""What a first job for a table should say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gddist.authoring.guesses import ColumnAdvice, advise, choose_loss, may_be_category
from gddist.authoring.sample import Values, look, values_of, vector_flaw
from gddist.core import limits
from gddist.core.errors import InvalidInput
from gddist.core.messages import listing
from gddist.design.prescan import distinct_counts
from gddist.execution.executor import Executor
from gddist.families.registry import FAMILIES
from gddist.sources.parquet.discovery import open_parquet
from gddist.sources.source import Source
from gddist.sources.types import VECTORS, Kind

_TARGET_ROWS, _FEATURE_ROWS, _VECTOR_ROWS = 2_000_000, 100_000, 1_000
_MOST_VALUES = 10_000_000
_ROWS_TO_VALIDATE, _ROWS_OF_EACH_LABEL = 1_000, 10
_SPARE = 0.95  # of a limit, since counts of many levels are estimates
_LEFT_OUT = {
    Kind.TIME: "a date or time; as a feature, it is a number of days",
    Kind.BYTES: "binary",
    Kind.NESTED: "nested, so it can't be a feature",
}


@dataclass(frozen=True)
class SuggestedJob:
    target: str
    loss: str
    reason: str
    columns: dict[str, ColumnAdvice]  # all but the target
    rows: int
    sampled: bool  # whether some rows went unread
    validate: bool  # whether there are rows to spare


def suggest_job(executor: Executor, paths: Sequence[str], target: str) -> SuggestedJob:
    source = open_parquet(executor, paths, "DATA")
    source.schema.require([target], "--target")
    if not source.rows:
        raise InvalidInput(f"There are no rows in {listing(paths)}. Its files are empty.")
    kind, values = source.schema.kind_of(target), _target_values(executor, source, target)
    if values.distinct == 1:  # only in the sample, so the other label is rare
        loss, reason = "logistic", "a guess, since the sampled rows all have one value"
    else:
        loss, reason = choose_loss(target, kind, source.schema.is_dictionary(target), values)
    # A label that only the validation rows have is an error.
    plenty = not FAMILIES[loss]().has_labels or values.rarest >= _ROWS_OF_EACH_LABEL
    columns, read = _advice(executor, source, [name for name in source.schema.columns if name != target])
    columns = _within_limits(columns, values.distinct if FAMILIES[loss].link.has_classes else 1)
    validate = plenty and values.count >= _ROWS_TO_VALIDATE
    return SuggestedJob(target, loss, reason, columns, source.rows, 0 < read < source.rows, validate)


def _target_values(executor: Executor, source: Source, name: str) -> Values:
    if not name:
        raise InvalidInput("--target: a job can't name a column whose name is empty. Rename it.")
    if (kind := source.schema.kind_of(name)) in (*VECTORS, Kind.NESTED):
        raise InvalidInput(f"--target: column {name!r} is {kind}. Choose a column of numbers or labels.")
    found, read = look(executor, source, [name], _TARGET_ROWS, values_of)
    if (values := found[name]).flaw:
        rows = f"the {read:,} rows read" if read < source.rows else listing(source.versions, 1)
        raise InvalidInput(f"--target: column {name!r} {values.flaw} in {rows}. Mend it, or choose another.")
    if values.distinct == 1 and read == source.rows:
        raise InvalidInput(f"--target: column {name!r} is always {values.ends[0]!r:.60}. Choose one that varies.")
    return values


def _advice(executor: Executor, source: Source, names: list[str]) -> tuple[dict[str, ColumnAdvice], int]:
    """The advice on each column, and how many rows it rests on."""
    advice = {name: ColumnAdvice(False, flaw) for name in names if (flaw := _flaw(source, name))}
    vectors = [name for name in names if name not in advice and source.schema.kind_of(name) in VECTORS]
    for name, flaw in look(executor, source, vectors, _VECTOR_ROWS, vector_flaw)[0].items():
        advice[name] = ColumnAdvice(not flaw, flaw)
    rest = [name for name in names if name not in advice]
    found, read = look(executor, source, rest, min(_FEATURE_ROWS, _MOST_VALUES // max(len(rest), 1)), values_of)
    for name, values in _with_levels_counted(executor, source, found, read).items():
        advice[name] = advise(name, source.schema.kind_of(name), source.schema.is_dictionary(name), values, source.rows)
    return {name: advice[name] for name in names}, read


def _with_levels_counted(executor: Executor, source: Source, found: dict[str, Values], read: int) -> dict[str, Values]:
    """Counts a category's levels in all the rows, where the sample can't tell if they repeat or how many there are."""
    schema, unread = source.schema, source.rows - read
    unsure = [
        name
        for name, values in found.items()
        if unread
        and may_be_category(name, schema.kind_of(name), schema.is_dictionary(name), values)
        and (2 * values.singles > values.count or values.singles * unread / read > limits.LEVELS / 10)
    ]
    totals = distinct_counts(executor, source, unsure)
    return found | {
        name: replace(found[name], count=total.rows, distinct=min(round(total.count), total.rows))
        for name, total in totals.items()
    }


def _within_limits(columns: dict[str, ColumnAdvice], classes: int) -> dict[str, ColumnAdvice]:
    """Hashes the categories with more levels than a column, or the whole model, has room for."""
    sizes = sorted(advice.levels for advice in columns.values() if advice.use)
    room, most = _SPARE * limits.COEFFICIENTS / classes, _SPARE * limits.LEVELS
    for larger, size in zip(range(len(sizes), 0, -1), sizes, strict=True):
        if size > room / larger:
            most = min(most, room / larger)
            break
        room -= max(size, 1)
    return {
        name: replace(advice, buckets=max(int(most), 2)) if advice.levels > most else advice
        for name, advice in columns.items()
    }


def _flaw(source: Source, name: str) -> str | None:
    """Why a column can't be a feature, if the schema alone shows that."""
    if not name:
        return "has no name, so it can't be a feature"
    if name in source.schema.incidental:
        return "a saved index, or the name of a folder above the data"
    if source.schema.is_encrypted(name):
        return "encrypted"
    try:
        source.schema.type_of(name)
    except InvalidInput:
        return "missing from some files, repeated, or of different types"
    return _LEFT_OUT.get(source.schema.kind_of(name))
