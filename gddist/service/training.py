"""One attempt at a run, from a cluster to a model and its summary."""

import functools
import importlib.metadata
import platform
from contextlib import AbstractContextManager, ExitStack, closing

from gddist.core.messages import plural
from gddist.core.shared_settings import one_blas_thread
from gddist.engine import loading as data
from gddist.engine.objective import TrainingData
from gddist.engine.precompile import compile_ahead
from gddist.execution.connect import Connection
from gddist.execution.executor import Executor, Layout
from gddist.fit import head_start, result
from gddist.fit.fitting import Fitting
from gddist.job import yaml_text
from gddist.job.schema import Job
from gddist.optim import RAISABLE
from gddist.options.rules import applicable_settings
from gddist.runs import store
from gddist.runs.checkpoint import Checkpoint
from gddist.runs.cost_log import CostLog
from gddist.runs.inputs import check_inputs, inputs_json, partition_types_of
from gddist.runs.journal import Journal
from gddist.runs.run import Run
from gddist.service.recorder import Recorder

_PACKAGES = ("gddist", "dask", "distributed", "numba", "numpy", "pyarrow")


class Training:
    def __init__(
        self, job: Job, connection: Connection, journal: Journal, log: CostLog, checkpoint: Checkpoint | None
    ) -> None:
        self._job, self._connection, self._journal = job, connection, journal
        self._log, self._checkpoint = log, checkpoint

    def run(self) -> dict[str, bytes]:
        """The model's files. There are none if the run diverged."""
        job, journal = self._job, self._journal
        journal.update({"state": "running", "versions": _versions()})
        with ExitStack() as stack:
            stack.enter_context(one_blas_thread())
            fitting, recorder = self._prepare(stack.enter_context(self._executor()))
            size = plural(fitting.coordinates.size, "coefficient")
            with journal.phase("train", f"{size}, method {job.optimizer.method}"):
                try:
                    fitting.run(recorder)
                finally:
                    journal.update(result.so_far(fitting))
                if any(candidate.stopped_by in RAISABLE for candidate in fitting.entries.candidates):
                    recorder.checkpoint()  # for a resume that raises the limit
            with journal.phase("judge"):
                outcome = result.conclude(fitting.rows, fitting, job)
        journal.notices(outcome.notices)
        journal.update(outcome.summary)
        return dict(outcome.files())

    def _executor(self) -> AbstractContextManager[Executor]:
        journal, earlier = self._journal, self._journal.summary["layout"]
        # For sgd, every seat decodes all the files.
        executor = self._connection.executor(
            journal.event, self._job.optimizer.method != "sgd", earlier and Layout(**earlier)
        )
        journal.interrupts.append(executor.interrupt)
        journal.update({"layout": executor.layout._asdict()})
        return closing(executor)

    def _prepare(self, executor: Executor) -> tuple[Fitting, Recorder]:
        job, journal, checkpoint = self._job, self._journal, self._checkpoint
        earlier = None if job.optimizer.init in ("zeros", "random") else Run.open(job.optimizer.init).model
        with journal.phase("plan"):
            plan = data.plan(executor, job, partition_types_of(journal.attempt.folder))
            check_inputs(journal.attempt.folder, plan.versions)
            executor.each(compile_ahead, job.model.family)
        catalog, early, recorder = plan.catalog, None, None
        if not checkpoint and head_start.allowed(job, plan):
            with journal.phase("head start", "learning from the first rows"), self._executor() as second:
                early = head_start.learn(second, job, plan, recorder := Recorder(journal, self._log, None))
        with journal.phase("load", f"{plural(catalog.rows, 'row')} in {plural(len(catalog.footers), 'file')}"):
            dataset = data.load(executor, job, plan)
        recorder = recorder or Recorder(journal, self._log, checkpoint)
        journal.notices(dataset.notices)
        with journal.phase("examine"):
            recorder.follow(fitting := Fitting(TrainingData(executor, dataset), job, earlier, recorder.started))
            if checkpoint:
                with checkpoint.parsing():
                    fitting.restore(checkpoint.state())
                journal.event(f"Resuming from iteration {checkpoint.header['progress']['iterations']:,}.")
            elif early and not head_start.carry_on(early, fitting):
                recorder.forget()
                journal.event("The rows read first are unlike the rest, so learning starts again on all of them.")
        journal.notices(fitting.notices)
        journal.update(result.describe_data(fitting.rows, fitting.coordinates))
        partition_types = {name: type_ for name, type_ in catalog.logical_types.items() if name in catalog.partitions}
        inputs = inputs_json(plan.versions, partition_types)
        journal.insist({store.JOB: _job_text(job, plan, dataset).encode(), store.INPUTS: inputs})
        return fitting, recorder


@functools.cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in _PACKAGES}


def _job_text(job: Job, plan: data.DataPlan, dataset: data.Dataset) -> str:
    settings = applicable_settings(job)
    settings["data"]["features"] = plan.features
    if "positive" in settings["data"] and job.data.positive is None:
        settings["data"]["positive"] = dataset.encoding.label_values()[1].as_py()
    return yaml_text.dump(settings)
