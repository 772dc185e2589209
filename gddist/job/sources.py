"""Opens the files that a job names."""

from collections.abc import Mapping

from gddist.design.roles import Roles
from gddist.execution.executor import Executor
from gddist.options.sections import FitOptions
from gddist.sources.parquet.discovery import file_identities, open_parquet
from gddist.sources.source import Sources
from gddist.sources.types import LogicalType


def open_sources(
    executor: Executor, options: FitOptions, partition_types: Mapping[str, LogicalType] | None = None
) -> Sources:
    """Opens the training and validation files, and refuses a job that names a column which they lack.

    `partition_types` are those of an earlier attempt at the run.
    """
    data = options.data
    numbers = [*data.bins, data.weight, data.offset, data.exposure]
    if not options.model.family.has_labels:
        numbers.append(data.target)
    wanted = {name: LogicalType.NUMBER for name in numbers if name} | dict(partition_types or {})
    validation_paths = data.validation.path if data.validation else ()
    set_aside = file_identities(executor, validation_paths, "data.validation") if validation_paths else frozenset()
    training = open_parquet(executor, data.path, "data.path", data.filter, other_than=set_aside, partition_types=wanted)
    validation = None
    if validation_paths:
        validation = open_parquet(
            executor, validation_paths, "data.validation", data.filter, partition_types=training.schema.logical_types
        )
    Roles(data, training.schema)  # it checks the names
    return Sources(training, validation)
