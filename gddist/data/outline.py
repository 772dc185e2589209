"""What a job's footers tell: its files, and the roles of their columns."""

from dataclasses import dataclass

from gddist.data.catalog import Catalog, open_catalog
from gddist.data.roles import Roles
from gddist.job.schema import Job
from gddist.team import Team


@dataclass(frozen=True)
class Outline:
    catalog: Catalog
    validation_catalog: Catalog | None
    roles: Roles

    @property
    def versions(self) -> dict[str, str]:
        catalogs = filter(None, (self.catalog, self.validation_catalog))
        return {footer.file.url: footer.file.version for catalog in catalogs for footer in catalog.footers}


def outline(team: Team, job: Job) -> Outline:
    data, held_out = job.data, None
    if data.validation and data.validation.path:
        held_out = open_catalog(team, data.validation.path, "data.validation", data.filter, store=job.output)
    catalog = open_catalog(
        team, data.path, "data.path", data.filter, held_out.urls if held_out else frozenset(), job.output
    )
    return Outline(catalog, held_out, Roles(data, catalog))
