"""costs.parquet: a row for each iteration of each candidate. On the way it is kept in segments, one a checkpoint."""

from array import array
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gddist.runs.checkpoint import Checkpoint
from gddist.runs.damage import damaged, parsing
from gddist.runs.store import CHECKPOINT, COSTS, STATE, RunFolder
from gddist.runs.summary import Summary

if TYPE_CHECKING:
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
Segment = tuple[str, int]  # its file, and the rows up to its end


class CostLog:
    def __init__(self) -> None:
        self._values = array("d")  # millions of rows fit, where tuples wouldn't
        self.segments: list[Segment] = []

    @classmethod
    def at(cls, folder: RunFolder, checkpoint: Checkpoint | None) -> "CostLog":
        """Only the segments that the checkpoint lists count, so no row is missing or doubled."""
        log = cls()
        log.segments = list(checkpoint.segments) if checkpoint else []
        advice = f"Remove {CHECKPOINT}, and resume will start the run afresh."
        for name, end in log.segments:
            table = _parsed(folder.read(name), url := f"{folder.url}/{name}", advice)
            if len(log) + len(table) != end:
                raise damaged(url, advice)
            log._values.frombytes(np.column_stack([column.to_numpy() for column in table.columns]).tobytes())
        return log

    def __len__(self) -> int:
        return len(self._values) // len(_COLUMNS)

    def add(self, iteration: int, candidate: int, now: "Iterate", passes: int, seconds: float) -> None:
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

    def next_segment(self, attempt: int) -> tuple[Segment, bytes]:
        """The rows since the last one in `segments`."""
        start = self.segments[-1][1] if self.segments else 0
        return (f"{STATE}/costs-{attempt}-{start}-{len(self)}.parquet", len(self)), parquet_bytes(self.table(start))

    def table(self, start: int = 0) -> pa.Table:
        values = np.frombuffer(self._values[start * len(_COLUMNS) :]).reshape(-1, len(_COLUMNS))
        columns = zip(_COLUMNS, values.T, strict=True)
        return pa.table(
            {name: _column(values.astype(np.int64 if name in _WHOLE else np.float64)) for name, values in columns}
        )


def parquet_bytes(costs: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(costs, sink, use_dictionary=False, write_page_checksum=True)
    return bytes(sink.getvalue())


def _column(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def _parsed(content: bytes, url: str, advice: str = "") -> pa.Table:
    with parsing(url, advice):
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        return file.read(use_threads=False).select(_COLUMNS).cast(CostLog().table().schema)


def read_costs(folder: RunFolder, summary: Summary) -> tuple[pa.Table, Summary]:
    """The log, and the summary that goes with it. Without a driver's last word, both are as of the checkpoint."""
    if "candidates" in summary and summary["ended"] and (content := folder.read_if_there(COSTS)) is not None:
        return _parsed(content, f"{folder.url}/{COSTS}"), summary
    checkpoint = Checkpoint.of(folder)
    progress: Summary = checkpoint.header["progress"] if checkpoint else {}
    return CostLog.at(folder, checkpoint).table(), {**summary, **progress}
