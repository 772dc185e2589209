"""One run, from a checked job to a finished run folder."""

import datetime
import functools
import importlib.metadata
import platform
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any

from threadpoolctl import threadpool_limits

from gddist import outcome
from gddist.cluster.connect import connect
from gddist.data import dataset as data
from gddist.fitting import Fitting
from gddist.job import yaml_text
from gddist.job.rules import applicable_settings
from gddist.job.schema import Job
from gddist.model.objective import Rows
from gddist.notices import Notice, plural
from gddist.optim.stopping import Candidate
from gddist.progress import Progress
from gddist.report.page import render_report
from gddist.runs import store
from gddist.runs.cost_log import CostLog
from gddist.runs.run import Run

_PACKAGES = ("gddist", "dask", "distributed", "numba", "numpy", "pyarrow")


def train(job: Job, progress: Progress) -> Run:
    """Invalid data is refused before the run gets a folder."""
    return _Training(job, progress).run()


class _Training:
    def __init__(self, job: Job, progress: Progress) -> None:
        self._job, self._progress = job, progress
        self._log = CostLog()
        self._seconds: dict[str, float] = {}
        self._notices: list[Notice] = []
        self._summary: dict[str, Any] = {"started": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"}

    @contextmanager
    def _phase(self, name: str, detail: str = "") -> Iterator[None]:
        self._progress.phase(name, detail)
        started = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[name] = round(time.perf_counter() - started, 4)

    def _tell(self, notices: list[Notice]) -> None:
        self._notices += notices
        for notice in notices:
            self._progress.notice(notice)

    def run(self) -> Run:
        job = self._job
        assert job.output
        store.check_writable(job.output)
        earlier = None if job.optimizer.init in ("zeros", "random") else Run.open(job.optimizer.init, job.output)
        earlier_model = earlier.model if earlier else None
        with ExitStack() as stack:
            # Workers' threads already fill the cores, and idle BLAS threads would spin beside them.
            stack.enter_context(threadpool_limits(1, "blas"))
            with self._phase("cluster"):
                team = stack.enter_context(connect(job.cluster))
            with self._phase("plan"):
                plan = data.plan(team, job)
            with self._phase(
                "load", f"{plural(plan.catalog.rows, 'row')} in {plural(len(plan.catalog.footers), 'file')}"
            ):
                rows = Rows(team, data.load(team, job, plan))
            self._tell(rows.dataset.notices)
            with self._phase("examine"):
                fitting = Fitting(rows, job, earlier_model)
            self._tell(fitting.notices)
            folder = store.new_run(job.output, job.name, _job_text(job, plan, rows.dataset, earlier))
            self._summary |= outcome.describe_data(rows, fitting.coordinates)
            self._write_summary(folder, "running")
            try:
                state = self._fit(rows, fitting, folder)
            except BaseException as error:
                self._summary["error"] = str(error) or type(error).__name__
                self._finish(folder, "cancelled" if isinstance(error, KeyboardInterrupt) else "failed")
                raise
        self._finish(folder, state)
        return Run(folder)

    def _fit(self, rows: Rows, fitting: Fitting, folder: store.RunFolder) -> str:
        log, report, started = self._log.add, self._progress.iteration, time.perf_counter()

        def record(number: int, candidate: Candidate) -> None:
            now, iteration, seconds = candidate.last, candidate.iterations, time.perf_counter() - started
            log(iteration, number, now, rows.passes, seconds)
            report(number, iteration, now.logged_cost, now.validation_cost, seconds)

        with self._phase(
            "train", f"{plural(fitting.coordinates.size, 'coefficient')}, method {self._job.optimizer.method}"
        ):
            fitting.run(record)
        with self._phase("judge"):
            result = outcome.conclude(rows, fitting, self._job)
        self._tell(result.notices)
        self._summary |= result.summary
        with self._phase("save"):
            for name, content in result.files():
                folder.write(name, content)
        return "succeeded" if result.model else "failed"

    def _finish(self, folder: store.RunFolder, state: str) -> None:
        """The summary goes last, so a run that says it has ended is whole."""
        folder.write(store.COSTS, self._log.parquet())
        folder.write(store.REPORT, render_report(folder, self._described(folder, state)))
        self._write_summary(folder, state)

    def _write_summary(self, folder: store.RunFolder, state: str) -> None:
        folder.write(store.SUMMARY, store.json_bytes(self._described(folder, state)))

    def _described(self, folder: store.RunFolder, state: str) -> dict[str, Any]:
        job = self._job
        identity = {
            "format": store.FORMAT,
            "run_id": folder.run_id,
            "run_dir": folder.url,
            "name": job.name,
            "state": state,
        }
        return (
            identity
            | {"loss": job.model.loss, "method": job.optimizer.method}
            | outcome.UNKNOWN
            | self._summary
            | {
                "notices": [asdict(notice) for notice in self._notices],
                "seconds": self._seconds,
                "versions": _versions(),
            }
        )


@functools.cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in _PACKAGES}


def _job_text(job: Job, plan: data.Plan, dataset: data.Dataset, earlier: Run | None) -> str:
    settings = applicable_settings(job)
    settings["data"]["features"] = plan.features
    if "positive" in settings["data"] and job.data.positive is None:
        settings["data"]["positive"] = dataset.encoding.label_values()[1].as_py()
    if earlier:
        settings["optimizer"]["init"] = earlier.folder.url
    return yaml_text.dump(settings)
