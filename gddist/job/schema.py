"""A job: the options of a fit, with a name, a place to run and a place to be stored."""

from typing import Annotated

from pydantic import Field

from gddist.options.sections import Cluster, FitOptions, setting
from gddist.options.values import Text


class Job(FitOptions):
    name: Annotated[Text, Field(max_length=200)] = setting(
        "job", "Shown in the run's id, and found by `latest:NAME`", "the file's stem"
    )
    cluster: Cluster = Field(default_factory=Cluster, description="Where the job runs")
    output: Text | None = setting(None, "The run store: a path or fsspec URL", "`GDDIST_STORE`, else `./runs`")
