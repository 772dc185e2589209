"""The Python entry point, which the command line uses too."""

from collections.abc import Sequence

from gddist.job.load import JobSource, load_job
from gddist.progress import Progress
from gddist.runs.run import Run


def submit(
    job: JobSource, overrides: Sequence[str] = (), *, store: str | None = None, progress: Progress | None = None
) -> Run:
    """Runs a job, given as a file or a dict, to its end. `overrides` are KEY=VALUE texts, as for `--set`.

    Raises InvalidInput for a bad job or bad data. A run that diverges is returned, with state `failed`.
    """
    checked = load_job(job, overrides, store)
    from gddist.train import train  # slow to import, so a bad job is refused first

    return train(checked, progress or Progress())
