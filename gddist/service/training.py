"""One attempt at a run: a fit on the job's cluster, recorded in the run's folder."""

import functools
import importlib.metadata
import platform
from collections.abc import Iterator
from contextlib import closing, contextmanager

from gddist.execution.connect import Connection
from gddist.execution.executor import Layout
from gddist.fit.fit import Resumption, fit
from gddist.job.schema import Job
from gddist.job.sources import open_sources
from gddist.model.coefficient_table import coefficients_csv
from gddist.runs import store
from gddist.runs.checkpoint import Checkpoint
from gddist.runs.cost_log import CostLog
from gddist.runs.inputs import check_inputs, partition_types_of
from gddist.runs.journal import Journal
from gddist.service.recorder import Recorder
from gddist.service.run import Run

_PACKAGES = ("gddist", "dask", "distributed", "numba", "numpy", "pyarrow")


def train(
    job: Job, connection: Connection, journal: Journal, log: CostLog, checkpoint: Checkpoint | None
) -> dict[str, bytes]:
    """Returns the model's files. There are none if the run diverged."""
    journal.update({"state": "running", "versions": _versions()})
    folder, saved_layout = journal.attempt.folder, journal.summary["layout"]
    start = None if job.optimizer.init in ("zeros", "random") else Run.open(job.optimizer.init).model
    by_thread = job.optimizer.method != "sgd"  # for sgd, a partition has whole lanes, which may be few
    with closing(
        connection.executor(journal.event, by_thread, Layout(**saved_layout) if saved_layout else None)
    ) as executor:
        journal.interrupts.append(executor.interrupt)
        journal.update({"layout": {"threads": executor.layout.threads, "by_thread": executor.layout.by_thread}})
        with journal.phase("open"):
            sources = open_sources(executor, job, partition_types_of(folder))
            check_inputs(folder, sources.versions)
        resumption = _resumption(checkpoint, journal) if checkpoint else None
        result = fit(sources, job, executor, start, Recorder(job, journal, log), resumption)
    journal.update(result.summary)
    if not result.model:
        return {}
    return {
        store.COEFFICIENTS: coefficients_csv(result.model, result.notes),
        store.MODEL: result.model.json_bytes(),
    }


def _resumption(checkpoint: Checkpoint, journal: Journal) -> Resumption:
    @contextmanager
    def restoring() -> Iterator[None]:
        with checkpoint.parsing():
            yield
        journal.event(f"Resuming from iteration {checkpoint.header['progress']['iterations']:,}.")

    return Resumption(checkpoint.header["seconds"], checkpoint.state(), restoring)


@functools.cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in _PACKAGES}
