"""Random tables from three writers, with random types, partitions and filters, are read as DuckDB reads them."""

import datetime
import os
from decimal import Decimal

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gddist import InvalidInput
from gddist.design.levels import Levels
from gddist.execution.local import LocalExecutor
from gddist.execution.workspace import Workspace
from gddist.sources.numbers import doubles
from gddist.sources.parquet.discovery import open_parquet
from gddist.sources.scan import batches_in_turn
from gddist.sources.selection import Selection

SEEDS = range(int(os.environ.get("READING_SEEDS", 90)))
WORDS = ["", "a", "B", "amber", "é", "10", "9", "x y", "null", "pink"]
TIMES = [datetime.datetime.fromisoformat(t) for t in ("1969-12-31 23:59:59", "2024-02-29", "2024-02-29 09:30:01.250")]
FAR = datetime.datetime(9999, 12, 31)
FLOATS = [-0.0, 0.0, 1.0, 0.5, -2.25, 1024.0, float("nan")]
# Each type's values, and operands that it can't hold.
COLUMNS = {
    pa.bool_(): ([False, True], []),
    pa.int8(): ([-128, 0, 1, 127], [0.5, 1000, -1000]),
    pa.int32(): ([-5, 0, 7, 2**24 + 1], [6.5, 2**40]),
    pa.int64(): ([-(2**63), 0, 2**53, 2**53 + 1], [0.5]),
    pa.uint32(): ([0, 3, 2**32 - 1], [-1]),
    pa.uint64(): ([0, 3, 2**64 - 1, 2**64 - 2], [-1, 2.5]),
    pa.float16(): (FLOATS, [0.75]),
    pa.float32(): (FLOATS, [0.75]),
    pa.float64(): ([*FLOATS, 0.1], [1e300]),
    pa.decimal128(9, 2): ([Decimal(text) for text in ("-1.10", "0.00", "0.30", "99.99")], [0.305, 10**12]),
    pa.decimal128(30, 10): ([Decimal(text) for text in ("-1.1", "0", "0.3", "12345678901234567890")], [0.2]),
    pa.string(): (WORDS, ["b"]),
    pa.large_string(): (WORDS, ["b"]),
    pa.string_view(): (WORDS, ["b"]),
    pa.dictionary(pa.int8(), pa.string()): (WORDS, ["b"]),
    pa.binary(): ([b"a", b"ab", b"b"], [b"aa"]),
    pa.date32(): ([time.date() for time in [*TIMES, FAR]], [TIMES[2]]),
    pa.timestamp("ms"): ([*TIMES, FAR], [TIMES[1].date(), TIMES[2].replace(microsecond=250_001)]),
    pa.timestamp("us"): ([*TIMES, FAR], [TIMES[1].date()]),
    pa.timestamp("ns"): (TIMES, [TIMES[1].date()]),
    pa.timestamp("us", "UTC"): ([time.replace(tzinfo=datetime.UTC) for time in TIMES], [TIMES[1]]),
    pa.time64("us"): ([time.time() for time in TIMES], [datetime.time(12)]),
}
PARTITIONS = [
    (pa.int64(), [-3, 2, 10, 2024], [9.5]),
    (pa.float64(), [2.5, 9.5, 10.5, 100.0], [5]),
    (pa.bool_(), [False, True], []),
    (pa.date32(), [datetime.date(2023, 12, 31), datetime.date(2024, 1, 2)], [datetime.date(2024, 1, 1)]),
    (pa.string(), ["01", "02", "2A", "a/b c"], ["1"]),
]
SQL_TYPES = {"int64": "BIGINT", "double": "DOUBLE", "bool": "BOOLEAN", "date32[day]": "DATE", "string": "VARCHAR"}


def choose(rng, items, count=None):
    items = list(items)
    return items[rng.integers(len(items))] if count is None else [choose(rng, items) for _ in range(count)]


def random_column(rng, values, type_, rows):
    """Sorted half of the time, so that row groups have narrow statistics."""
    pool = choose(rng, values, 4) + [None] * int(rng.integers(2))
    picks = rng.integers(len(pool), size=rows)
    picked = [pool[n] for n in (np.sort(picks) if rng.integers(2) else picks)]
    return pa.array(picked, pa.float32()).cast(type_) if type_ == pa.float16() else pa.array(picked, type_)


def write_with_pyarrow(rng, table, folder, keys):
    options = {"use_dictionary": bool(rng.integers(2)), "store_schema": bool(rng.integers(4))}
    has_zone = any(getattr(type_, "tz", None) for type_ in table.schema.types)  # which INT96 can't keep
    options["use_deprecated_int96_timestamps"] = bool(rng.integers(2)) and not has_zone
    groups = table.group_by(keys, use_threads=False).aggregate([("id", "list")]).to_pylist() if keys else [None]
    for group in groups:
        ids = group["id_list"] if group else range(len(table))
        texts = {key: None if group[key] is None else str(group[key]).replace("/", "%2F") for key in keys}
        place = folder.joinpath(*(f"{key}={text or '__HIVE_DEFAULT_PARTITION__'}" for key, text in texts.items()))
        place.mkdir(parents=True)
        part = pa.concat_tables([table.slice(n, 1) for n in ids]).drop_columns(keys).combine_chunks()
        pq.write_table(part, place / "part.parquet", row_group_size=int(rng.integers(5, 60)), **options)


def write_with_duckdb(rng, table, folder, keys):
    members = ", ".join(f"'{word}'" for word in rng.permutation([*WORDS, "unused", "idle"]))
    enums = [f"{field.name}::ENUM({members}) AS {field.name}" for field in table.schema if is_dictionary(field.type)]
    rows = f"SELECT * REPLACE ({', '.join(enums)}) FROM source" if enums else "FROM source"
    # In V2, DuckDB packs the differences of a uint32 in 33 bits, which Arrow refuses.
    options = f", PARQUET_VERSION {'V1' if pa.uint32() in table.schema.types else choose(rng, ['V1', 'V2'])}"
    if keys:
        options += f", PARTITION_BY ({', '.join(keys)}), WRITE_PARTITION_COLUMNS {bool(rng.integers(2))}"
    folder.mkdir()
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("source", table)
        database.execute(f"COPY ({rows}) TO '{folder if keys else folder / 'part.parquet'}' (FORMAT parquet{options})")


def write_with_polars(rng, table, folder, keys):
    frame = polars.from_arrow(table)
    enum = polars.Enum(list(rng.permutation([*WORDS, "unused"])))
    enums = [field.name for field in table.schema if is_dictionary(field.type) and rng.integers(2)]
    frame = frame.with_columns(polars.col(name).cast(polars.String).cast(enum) for name in enums)
    folder.mkdir()
    path = folder if keys else folder / "part.parquet"
    frame.write_parquet(path, partition_by=keys or None, row_group_size=int(rng.integers(5, 60)))


def is_dictionary(type_):
    return pa.types.is_dictionary(type_)


def random_condition(rng, name, operands):
    operator = choose(rng, ["==", "!=", "<", "<=", ">", ">=", "in", "not in"])
    operands = [value for value in operands if value == value]
    if operator.endswith("in"):
        return name, operator, tuple(choose(rng, operands, int(rng.integers(1, 4))))
    return name, operator, choose(rng, [*operands, None] if operator in ("==", "!=") else operands)


def as_in_a_job(value):
    if isinstance(value, tuple):
        return tuple(map(as_in_a_job, value))
    if isinstance(value, bytes):
        return value.decode()
    return value if isinstance(value, int | float | None) else str(value)


def literal(value):
    if isinstance(value, float):
        return f"{value!r}::DOUBLE"
    for kind, name in ((datetime.datetime, "TIMESTAMP"), (datetime.date, "DATE"), (datetime.time, "TIME")):
        if isinstance(value, kind):
            return f"{name}{'TZ' if getattr(value, 'tzinfo', None) else ''} '{value}'"
    if isinstance(value, bytes):
        return f"'{value.decode()}'::BLOB"
    return f"'{value}'" if isinstance(value, str) else str(value)


def as_sql(condition):
    """With the manual's rule for nulls."""
    name, operator, value = condition
    if value is None:
        return f"{name} IS {'NOT ' if operator == '!=' else ''}NULL"
    if not operator.endswith("in"):
        return f"{name} {operator} {literal(value)}"
    found = f"coalesce({' OR '.join(f'{name} = {literal(one)}' for one in value)}, false)"
    return found if operator == "in" else f"NOT {found}"


def read_with_duckdb(folder, table, keys, conditions):
    """Each column as gddist would use it: text as it is, and the rest as numbers, with times in days."""
    types = ", ".join(f"{key}: {SQL_TYPES[str(table[key].type)]}" for key in keys)
    hive = f"hive_partitioning=true, hive_types={{{types}}}" if keys else "hive_partitioning=false"
    cleaned, used = [], []
    for name, type_ in zip(table.column_names, table.schema.types, strict=True):
        if pa.types.is_floating(type_):
            cleaned.append(f"CASE WHEN NOT isnan({name}::DOUBLE) THEN {name}::DOUBLE END AS {name}")
        else:
            cleaned.append(f"{name}::TIME AS {name}" if pa.types.is_time(type_) else name)
        if pa.types.is_temporal(type_):
            used.append(f"epoch({name}) / 86400 AS {name}")
        else:
            used.append(f"{name}::{'VARCHAR' if is_text(type_) else 'DOUBLE'} AS {name}")
    rows = f"FROM read_parquet('{folder}/**/*.parquet', {hive})"
    where = " AND ".join(map(as_sql, conditions)) or "true"
    with duckdb.connect(config={"threads": 1}) as database:
        # Without its optimiser, so that the answer doesn't rest on DuckDB's own use of statistics.
        database.execute("PRAGMA disable_optimizer; SET TimeZone = 'UTC'")
        database.execute(f"CREATE TABLE t AS SELECT {', '.join(cleaned)} {rows}")
        return database.execute(f"SELECT {', '.join(used)} FROM t WHERE {where} ORDER BY id").fetchall()


def is_text(type_):
    return is_dictionary(type_) or type_ in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())


def read_with_gddist(folder, table, conditions):
    workspace, rows = Workspace("test", 1, 1 << 32, str(folder)), []
    try:
        source = open_parquet(LocalExecutor(workspace), [str(folder)], "data.path", conditions)
    except InvalidInput as error:
        if "matches no partition" in str(error):
            return rows
        raise
    reader = source.reader(Selection(table.column_names, conditions, 64))
    for batch in batches_in_turn(workspace, reader, source.shards(64, 1)):
        columns = []
        for field in table.schema:
            column = batch.table[field.name].combine_chunks()
            if is_text(field.type):
                levels = Levels.of(column)
                columns.append(levels.labels[0].take(levels.codes).to_pylist())
            else:
                columns.append([None if np.isnan(value) else value for value in doubles(column)])
        rows += zip(*columns, strict=True)
    return sorted(rows, key=lambda row: row[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_and_values_are_those_that_duckdb_reads(tmp_path, seed):
    rng, write = np.random.default_rng(seed), [write_with_pyarrow, write_with_duckdb, write_with_polars][seed % 3]
    rows = int(rng.integers(20, 300))
    types = [type_ for type_ in COLUMNS if type_ != pa.float16() or write is not write_with_duckdb]
    columns, operands = {"id": pa.array(range(rows))}, {}
    for name, type_ in zip("abcde", choose(rng, types, 5), strict=True):
        values, others = COLUMNS[type_]
        columns[name], operands[name] = random_column(rng, values, type_, rows), values + others
    keys = ["k", "m"][: rng.integers(3)]
    for key in keys:
        type_, values, others = choose(rng, PARTITIONS)
        every = [*values, None][: len(values) + rng.integers(2)]
        columns[key], operands[key] = (
            pa.array((every * rows)[:rows], type_).take(rng.permutation(rows)),
            values + others,
        )
    write(rng, table := pa.table(columns), folder := tmp_path / "data", keys)
    for count in (0, 1, 1, 1, 1, 2, 2):
        conditions = [random_condition(rng, name, operands[name]) for name in choose(rng, operands, count)]
        found = read_with_gddist(folder, table, [as_in_a_job(condition) for condition in conditions])
        expected = read_with_duckdb(folder, table, keys, conditions)
        assert [row[0] for row in found] == [row[0] for row in expected], conditions
        wanted = [tuple(pytest.approx(v, rel=1e-14) if isinstance(v, float) else v for v in row) for row in expected]
        assert found == wanted, conditions
