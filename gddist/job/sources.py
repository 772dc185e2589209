"""What a job's footers tell: its files, and the roles of their columns."""

from collections.abc import Mapping
from dataclasses import dataclass

from gddist.design.roles import Roles
from gddist.execution.executor import Executor
from gddist.options.sections import FitOptions
from gddist.sources.parquet.catalog import Catalog, file_identities, open_catalog
from gddist.sources.types import LogicalType


@dataclass(frozen=True)
class Outline:
    catalog: Catalog
    validation_catalog: Catalog | None
    roles: Roles

    @property
    def versions(self) -> dict[str, str]:
        catalogs = filter(None, (self.catalog, self.validation_catalog))
        return {footer.file.url: footer.file.version for catalog in catalogs for footer in catalog.footers}


def outline(executor: Executor, job: FitOptions, partition_types: Mapping[str, LogicalType] | None = None) -> Outline:
    """`partition_types` are those of an earlier attempt at the run."""
    data, held_out = job.data, None
    numbers = [*data.bins, data.weight, data.offset, data.exposure]
    if not job.model.family.has_labels:
        numbers.append(data.target)
    wanted = {name: LogicalType.NUMBER for name in numbers if name} | dict(partition_types or {})
    held_out_paths = data.validation.path if data.validation else ()
    set_aside = file_identities(executor, held_out_paths, "data.validation") if held_out_paths else frozenset()
    catalog = open_catalog(executor, data.path, "data.path", data.filter, set_aside, wanted)
    if held_out_paths:
        held_out = open_catalog(
            executor, held_out_paths, "data.validation", data.filter, partition_types=catalog.logical_types
        )
    return Outline(catalog, held_out, Roles(data, catalog))
