"""Seeded data sets. Columns x0.. are correlated, off centre and on unequal scales; c0.. are text; y is the target."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

FILES = 16


@dataclass(frozen=True)
class Shape:
    target: str
    rows: int
    numbers: int
    levels: tuple[int, ...] = ()
    files: int = FILES
    stored: str = "float32"  # or float64, int, nulls, list
    weighted: bool = False
    compression: str = "snappy"
    own_noise: float = 1.0  # against four factors that the columns share


SHAPES = {
    "small": Shape("binary", 50_000, 12),
    "tall": Shape("binary", 10_000_000, 32),
    "linear": Shape("real", 4_000_000, 100),
    "wide": Shape("binary", 300_000, 1_000),
    "mixed": Shape("claims", 5_000_000, 10, (3, 7, 12, 24, 50, 200, 1_000, 5_000)),
    "counts": Shape("counts", 4_000_000, 32),
    "amounts": Shape("amounts", 4_000_000, 32),
    "premiums": Shape("premiums", 4_000_000, 32),
    "classes": Shape("classes", 2_000_000, 32),
    "skewed": Shape("skewed", 1_000_000, 32),
    "few_levels": Shape("binary", 5_000_000, 2, (100,) * 4),
    "many_levels": Shape("binary", 5_000_000, 2, (600_000,) * 4),
    "one_file": Shape("binary", 10_000_000, 32, files=1),
    "2000_files": Shape("binary", 4_000_000, 32, files=2_000),
    "float64": Shape("binary", 4_000_000, 32, stored="float64"),
    "integers": Shape("binary", 4_000_000, 32, stored="int"),
    "nulls": Shape("binary", 4_000_000, 32, stored="nulls"),
    "weights": Shape("binary", 4_000_000, 32, weighted=True),
    "zstd": Shape("binary", 4_000_000, 32, compression="zstd"),
    "3_features": Shape("binary", 20_000_000, 3),
    "5000_features": Shape("binary", 60_000, 5_000),
    "rare": Shape("rare", 4_000_000, 32),
    "correlated": Shape("binary", 4_000_000, 32, own_noise=0.02),
    "lists": Shape("binary", 1_000_000, 256, stored="list"),
    "20_classes": Shape("20 classes", 1_000_000, 32),
}


def _targets(kind, signal, rng):
    rows = len(signal)
    if kind == "claims":
        exposure = rng.uniform(0.1, 1, rows)
        return {"exposure": exposure, "y": rng.poisson(exposure * np.exp(0.3 * signal - 0.5))}
    draw = {
        "binary": lambda: rng.binomial(1, expit(signal - 0.5)).astype(np.int8),
        "rare": lambda: rng.binomial(1, 1e-3 * np.exp(odds := signal / signal.std()) / np.exp(odds).mean()),
        "20 classes": lambda: (np.outer(signal, np.linspace(-1, 1, 20)) + rng.gumbel(size=(rows, 20))).argmax(axis=1),
        "real": lambda: signal + rng.normal(size=rows),
        "skewed": lambda: signal + rng.lognormal(size=rows),
        "counts": lambda: rng.poisson(np.exp(0.3 * signal)),
        "amounts": lambda: rng.gamma(2, np.exp(0.3 * signal)),
        "premiums": lambda: rng.gamma(rng.poisson(np.exp(0.3 * signal - 1))),
        "classes": lambda: (np.outer(signal, np.linspace(-1, 1, 5)) + rng.gumbel(size=(rows, 5))).argmax(axis=1),
    }
    return {"y": draw[kind]()}


def _stored(kind, columns, x, rng):
    if kind == "list":
        return {"x": pa.ListArray.from_arrays(np.arange(0, x.size + 1, len(x)), x.T.ravel())}
    convert = {
        "float32": lambda values: values,
        "float64": lambda values: values * (1 + 1e-9 * rng.random(len(values))),
        "nulls": lambda values: pa.array(values, mask=rng.random(len(values)) < 0.1),
    }
    if kind == "int":
        return {
            name: (row * 10 ** (1 + j % 3)).round().astype(np.int64)
            for j, (name, row) in enumerate(zip(columns, x, strict=True))
        }
    return {name: convert[kind](values) for name, values in columns.items()}


def ensure_table(root: Path, name: str, generate) -> str:
    """Writes the columns that `generate(rng)` gives, unless the data set's folder is already there."""
    if not (folder := root / name).exists():
        (draft := root / f".{name}").mkdir(parents=True, exist_ok=True)
        table = pa.table(generate(np.random.default_rng(list(name.encode()))))
        for number in range(FILES):
            rows = len(table) // FILES
            pq.write_table(table.slice(number * rows, rows), draft / f"{number:05}.parquet")
        draft.rename(folder)
    return str(folder)


def ensure(root: Path, name: str) -> Path:
    """Writes the data set unless its folder is already there."""
    shape, folder, rng = SHAPES[name], root / name, np.random.default_rng(list(name.encode()))
    if folder.exists():
        return folder
    (draft := root / f".{name}").mkdir(parents=True, exist_ok=True)
    mixing = rng.normal(size=(shape.numbers, 4)).astype(np.float32)
    units, origins = 10 ** rng.uniform(-2, 3, shape.numbers), rng.normal(size=shape.numbers)
    effects = rng.normal(scale=2 / shape.numbers**0.5, size=shape.numbers)
    level_effects = [rng.normal(scale=0.4, size=count) for count in shape.levels]
    for number in range(shape.files):
        rows = shape.rows // shape.files
        x = mixing @ rng.standard_normal((4, rows), np.float32)
        x += np.float32(shape.own_noise) * rng.standard_normal((shape.numbers, rows), np.float32)
        x /= np.sqrt(shape.own_noise**2 + np.square(mixing).sum(axis=1, keepdims=True))
        columns = {f"x{j}": np.float32(units[j]) * (x[j] + np.float32(origins[j])) for j in range(shape.numbers)}
        columns = _stored(shape.stored, columns, x, rng) | ({"w": rng.gamma(2, size=rows)} if shape.weighted else {})
        signal = effects.astype(np.float32) @ x + np.zeros(rows)
        for j, by_level in enumerate(level_effects):
            level = (len(by_level) + 1) ** rng.random(rows) - 1  # about Zipf's law
            signal += by_level[level := level.astype(int)]
            columns[f"c{j}"] = pa.array(level).cast(pa.string())
        table = pa.table(columns | _targets(shape.target, signal, rng))
        pq.write_table(table, draft / f"{number:05}.parquet", row_group_size=rows, compression=shape.compression)
    return draft.rename(folder)
