"""One attempt at a run, from a cluster to a model and its summary."""

import functools
import importlib.metadata
import platform
from contextlib import AbstractContextManager, ExitStack, closing

from gddist import head_start, outcome
from gddist.cluster.connect import Connection
from gddist.data import dataset as data
from gddist.fitting import Fitting
from gddist.job import yaml_text
from gddist.job.rules import applicable_settings
from gddist.job.schema import Job
from gddist.model.ahead import compile_ahead
from gddist.model.objective import Rows
from gddist.notices import plural
from gddist.optim import RAISABLE
from gddist.recorder import Recorder
from gddist.runs import store
from gddist.runs.checkpoint import Checkpoint
from gddist.runs.cost_log import CostLog
from gddist.runs.inputs import check_inputs, inputs_json, partition_types_of
from gddist.runs.journal import Journal
from gddist.runs.run import Run
from gddist.shared_settings import one_blas_thread
from gddist.team import Layout, Team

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
            fitting, recorder = self._prepare(stack.enter_context(self._team()))
            size = plural(fitting.coordinates.size, "coefficient")
            with journal.phase("train", f"{size}, method {job.optimizer.method}"):
                try:
                    fitting.run(recorder)
                finally:
                    journal.update(outcome.so_far(fitting))
                if any(candidate.stopped_by in RAISABLE for candidate in fitting.entries.candidates):
                    recorder.checkpoint()  # for a resume that raises the limit
            with journal.phase("judge"):
                result = outcome.conclude(fitting.rows, fitting, job)
        journal.notices(result.notices)
        journal.update(result.summary)
        return dict(result.files())

    def _team(self) -> AbstractContextManager[Team]:
        journal, earlier = self._journal, self._journal.summary["layout"]
        # For sgd, every seat decodes all the files.
        team = self._connection.team(journal.event, self._job.optimizer.method != "sgd", earlier and Layout(**earlier))
        journal.interrupts.append(team.interrupt)
        journal.update({"layout": team.layout._asdict()})
        return closing(team)

    def _prepare(self, team: Team) -> tuple[Fitting, Recorder]:
        job, journal, checkpoint = self._job, self._journal, self._checkpoint
        earlier = None if job.optimizer.init in ("zeros", "random") else Run.open(job.optimizer.init).model
        with journal.phase("plan"):
            plan = data.plan(team, job, partition_types_of(journal.attempt.folder))
            check_inputs(journal.attempt.folder, plan.versions)
            team.each(compile_ahead, job.model.objective_loss)
        catalog, early, recorder = plan.catalog, None, None
        if not checkpoint and head_start.allowed(job, plan):
            with journal.phase("head start", "learning from the first rows"), self._team() as second:
                early = head_start.learn(second, job, plan, recorder := Recorder(journal, self._log, None))
        with journal.phase("load", f"{plural(catalog.rows, 'row')} in {plural(len(catalog.footers), 'file')}"):
            dataset = data.load(team, job, plan)
        recorder = recorder or Recorder(journal, self._log, checkpoint)
        journal.notices(dataset.notices)
        with journal.phase("examine"):
            recorder.follow(fitting := Fitting(Rows(team, dataset), job, earlier, recorder.started))
            if checkpoint:
                with checkpoint.parsing():
                    fitting.restore(checkpoint.state())
                journal.event(f"Resuming from iteration {checkpoint.header['progress']['iterations']:,}.")
            elif early and not head_start.carry_on(early, fitting):
                recorder.forget()
                journal.event("The rows read first are unlike the rest, so learning starts again on all of them.")
        journal.notices(fitting.notices)
        journal.update(outcome.describe_data(fitting.rows, fitting.coordinates))
        partition_types = {name: type_ for name, type_ in catalog.logical_types.items() if name in catalog.partitions}
        inputs = inputs_json(plan.versions, partition_types)
        journal.insist({store.JOB: _job_text(job, plan, dataset).encode(), store.INPUTS: inputs})
        return fitting, recorder


@functools.cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in _PACKAGES}


def _job_text(job: Job, plan: data.Plan, dataset: data.Dataset) -> str:
    settings = applicable_settings(job)
    settings["data"]["features"] = plan.features
    if "positive" in settings["data"] and job.data.positive is None:
        settings["data"]["positive"] = dataset.encoding.label_values()[1].as_py()
    return yaml_text.dump(settings)
