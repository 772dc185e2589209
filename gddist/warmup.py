"""`python -m gddist.warmup` compiles every kernel for this CPU into Numba's disk cache, by running tiny jobs."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import gddist
from gddist.families.registry import FAMILIES

_ROWS = 3_000  # as levels, too many for a dense Hessian


def _table() -> pa.Table:
    random = np.random.default_rng(0)
    return pa.table(
        {
            "target": random.integers(1, 3, _ROWS),  # every loss accepts 1 and 2
            "number": pa.array(random.normal(size=_ROWS), mask=np.arange(_ROWS) == 0),
            "single": random.normal(size=_ROWS).astype(np.float32),
            "level": random.choice(["a", "b", "c"], _ROWS),
            "hashed": random.choice(["d", "e", "f"], _ROWS),
            "row": np.arange(_ROWS),
            "pair": np.arange(_ROWS) // 2,
            "quad": (np.arange(_ROWS) // 4).astype(str),
        }
    )


def _settings() -> Iterator[dict[str, Any]]:
    yield from ({"model": {"loss": loss}} for loss in FAMILIES)
    yield {"model": {"loss": "logistic", "l1": 1e-3}}
    yield {"model": {"loss": "logistic", "standard_errors": "robust"}}
    yield {"model": {"loss": "logistic"}, "optimizer": {"method": "sgd", "learning_rate": 0.01}}
    yield {"model": {"loss": "logistic"}, "optimizer": {"method": "sgd"}}
    yield {"model": {"loss": "logistic", "l2": 0.1}, "data": {"categorical": ["row", "pair"]}}
    yield {"model": {"loss": "logistic"}, "data": {"interactions": [["number", "level"]]}}
    yield {"model": {"loss": "logistic"}, "data": {"categorical": ["row"], "interactions": [["number", "row"]]}}


def main() -> None:
    os.environ.pop("DASK_SCHEDULER_ADDRESS", None)  # it is this machine that needs the kernels
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(_table(), path := Path(folder, "rows.parquet"))
        data = {"path": str(path), "target": "target", "hash": {"hashed": 64}}
        shared = {"stop": {"max_iterations": 2}, "cluster": {"threads": 1}, "output": str(Path(folder, "runs"))}
        for settings in _settings():
            gddist.submit(shared | settings | {"data": data | settings.get("data", {})})


if __name__ == "__main__":
    main()
