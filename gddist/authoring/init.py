"""Writes a first job file for a table."""

import os
from collections.abc import Sequence
from pathlib import Path

from gddist.authoring.job_text import job_text, seen_from
from gddist.authoring.suggestion import SuggestedJob, suggest_job
from gddist.core.errors import InvalidInput
from gddist.core.paths import absolute, is_url
from gddist.execution.connect import connect
from gddist.job.load import load_cluster
from gddist.options.sections import Cluster


def write_job(
    data: Sequence[str], target: str, output: str, overrides: Sequence[str] = (), overwrite: bool = False
) -> SuggestedJob:
    """Writes a job to `output`. `overrides` say which cluster reads the data, and are kept in the job."""
    path = Path(absolute(output))
    if is_url(output) or os.path.basename(output) in ("", "-") or os.path.isdir(path):
        raise InvalidInput(f"--output {output} should be a local file, such as job.yaml.")
    if os.path.lexists(path) and not overwrite:
        raise InvalidInput(f"{output} exists. Name another file with --output, or replace it with --overwrite.")
    cluster, paths = load_cluster(overrides), [seen_from(path.parent, one) for one in data]
    with connect(cluster) as executor:
        suggestion = suggest_job(executor, [absolute(one) for one in data], target)
    text = job_text(suggestion, paths, cluster if overrides else Cluster())  # an address in the environment stays there
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if overwrite else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InvalidInput(f"Can't write {output}: {error.strerror}. Name another file with --output.") from None
    return suggestion
