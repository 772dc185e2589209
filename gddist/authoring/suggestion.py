"""What a first job for a table should say."""

from collections.abc import Sequence
from dataclasses import dataclass

from gddist.authoring.guesses import ColumnAdvice, advise, choose_loss
from gddist.authoring.sample import Values, look, values_of, vector_flaw
from gddist.core.errors import InvalidInput
from gddist.core.messages import listing
from gddist.execution.executor import Executor
from gddist.families.registry import FAMILIES
from gddist.sources.parquet.catalog import Catalog, open_catalog
from gddist.sources.types import VECTORS, Kind

_TARGET_ROWS, _FEATURE_ROWS, _VECTOR_ROWS = 2_000_000, 100_000, 1_000
_MOST_VALUES = 10_000_000
_ROWS_TO_VALIDATE, _ROWS_OF_EACH_LABEL = 1_000, 10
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
    catalog = open_catalog(executor, paths, "DATA")
    catalog.require([target], "--target")
    if not catalog.rows:
        raise InvalidInput(f"There are no rows in {listing(paths)}. Its files are empty.")
    kind, values = catalog.kind_of(target), _target_values(executor, catalog, target)
    if values.distinct == 1:  # only in the sample, so the other label is rare
        loss, reason = "logistic", "a guess, since the sampled rows all have one value"
    else:
        loss, reason = choose_loss(target, kind, catalog.is_dictionary(target), values)
    # A label that only the validation rows have is an error.
    plenty = not FAMILIES[loss]().has_labels or values.rarest >= _ROWS_OF_EACH_LABEL
    columns, read = _advice(executor, catalog, [name for name in catalog.columns if name != target])
    validate = plenty and values.count >= _ROWS_TO_VALIDATE
    return SuggestedJob(target, loss, reason, columns, catalog.rows, 0 < read < catalog.rows, validate)


def _target_values(executor: Executor, catalog: Catalog, name: str) -> Values:
    if not name:
        raise InvalidInput("--target: a job can't name a column whose name is empty. Rename it.")
    if (kind := catalog.kind_of(name)) in (*VECTORS, Kind.NESTED):
        raise InvalidInput(f"--target: column {name!r} is {kind}. Choose a column of numbers or labels.")
    found, read = look(executor, catalog, [name], _TARGET_ROWS, values_of)
    if (values := found[name]).flaw:
        rows = f"the {read:,} rows read" if read < catalog.rows else listing([f.file.url for f in catalog.footers], 1)
        raise InvalidInput(f"--target: column {name!r} {values.flaw} in {rows}. Mend it, or choose another.")
    if values.distinct == 1 and read == catalog.rows:
        raise InvalidInput(f"--target: column {name!r} is always {values.ends[0]!r:.60}. Choose one that varies.")
    return values


def _advice(executor: Executor, catalog: Catalog, names: list[str]) -> tuple[dict[str, ColumnAdvice], int]:
    """Also how many rows it rests on."""
    advice = {name: ColumnAdvice(False, flaw) for name in names if (flaw := _flaw(catalog, name))}
    vectors = [name for name in names if name not in advice and catalog.kind_of(name) in VECTORS]
    for name, flaw in look(executor, catalog, vectors, _VECTOR_ROWS, vector_flaw)[0].items():
        advice[name] = ColumnAdvice(not flaw, flaw)
    rest = [name for name in names if name not in advice]
    found, read = look(executor, catalog, rest, min(_FEATURE_ROWS, _MOST_VALUES // max(len(rest), 1)), values_of)
    for name, values in found.items():
        advice[name] = advise(name, catalog.kind_of(name), catalog.is_dictionary(name), values, catalog.rows)
    return {name: advice[name] for name in names}, read


def _flaw(catalog: Catalog, name: str) -> str | None:
    """What the footers hold against a column."""
    if not name:
        return "has no name, so it can't be a feature"
    if name in catalog.incidental:
        return "a saved index, or the name of a folder above the data"
    if catalog.is_encrypted(name):
        return "encrypted"
    try:
        catalog.type_of(name)
    except InvalidInput:
        return "missing from some files, repeated, or of different types"
    return _LEFT_OUT.get(catalog.kind_of(name))
