"""Writes a first job file for a table."""

import os
from collections.abc import Sequence
from pathlib import Path

from gddist.authoring.draft import Draft, draft_job
from gddist.authoring.job_text import job_text, seen_from
from gddist.cluster.connect import connect
from gddist.errors import InvalidInput
from gddist.job.load import load_cluster
from gddist.job.schema import Cluster
from gddist.paths import absolute, is_url


def write_job(
    data: Sequence[str], target: str, output: str, overrides: Sequence[str] = (), overwrite: bool = False
) -> Draft:
    """`overrides` say which cluster reads the data, and are kept in the job."""
    path = Path(absolute(output))
    if is_url(output) or os.path.basename(output) in ("", "-") or os.path.isdir(path):
        raise InvalidInput(f"--output {output} should be a local file, such as job.yaml.")
    if os.path.lexists(path) and not overwrite:
        raise InvalidInput(f"{output} exists. Name another file with --output, or replace it with --overwrite.")
    cluster, paths = load_cluster(overrides), [seen_from(path.parent, one) for one in data]
    with connect(cluster) as team:
        draft = draft_job(team, [absolute(one) for one in data], target)
    text = job_text(draft, paths, cluster if overrides else Cluster())  # an address in the environment stays there
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if overwrite else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InvalidInput(f"Can't write {output}: {error.strerror}. Name another file with --output.") from None
    return draft
