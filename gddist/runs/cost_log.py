"""costs.parquet: a row for each iteration of each candidate."""

from array import array

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gddist.optim.method import Iterate

_COLUMNS = (
    "iteration",
    "candidate",
    "cost",
    "validation_cost",
    "gradient_norm",
    "step_norm",
    "learning_rate",
    "passes",
    "seconds",
)
_WHOLE = ("iteration", "candidate", "passes")


class CostLog:
    def __init__(self) -> None:
        self._values = array("d")  # millions of rows fit, where tuples wouldn't

    def add(self, iteration: int, candidate: int, now: Iterate, passes: int, seconds: float) -> None:
        self._values.extend(
            (
                iteration,
                candidate,
                now.logged_cost,
                now.validation_cost,
                now.gradient_norm,
                now.step_norm,
                now.learning_rate,
                passes,
                seconds,
            )
        )

    def parquet(self) -> bytes:
        columns = zip(_COLUMNS, np.frombuffer(self._values).reshape(-1, len(_COLUMNS)).T, strict=True)
        table = pa.table(
            {name: _column(values.astype(np.int64 if name in _WHOLE else np.float64)) for name, values in columns}
        )
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, use_dictionary=False)
        return bytes(sink.getvalue())


def _column(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def read_costs(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
