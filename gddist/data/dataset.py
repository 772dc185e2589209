"""Loads a job's data onto its workers. The driver gets back only summaries."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gddist import notices
from gddist.data import holding, probes
from gddist.data.catalog import Catalog
from gddist.data.compatibility import check_like_training
from gddist.data.encoding import Encoding
from gddist.data.lanes import automatic_lanes, deal_lanes
from gddist.data.outline import outline
from gddist.data.reader import Reader
from gddist.data.recipe import Recipe
from gddist.data.shards import cut_shards, leading_shards, plan_shards
from gddist.data.statistics import Statistics, summarise
from gddist.data.survey import Survey
from gddist.data.types import LogicalType
from gddist.errors import InvalidInput, listing
from gddist.job.schema import Job
from gddist.notices import Notice
from gddist.team import Team

_SAMPLE_ROWS = (20_000, 200_000)
_SAMPLE_ROWS_PER_COLUMN = 20
_LEAST_SAMPLE_ROWS, _LEAST_SAMPLE_ROWS_PER_COLUMN = 2_000, 5
_USUAL_STRIDE, _LEAST_STRIDE = 32, 5


@dataclass(frozen=True)
class Plan:
    """What the job will read, known before the load."""

    catalog: Catalog
    validation_catalog: Catalog | None
    features: list[str]
    recipe: Recipe
    notices: list[Notice]
    versions: dict[str, str]  # of the files


@dataclass(frozen=True)
class Dataset:
    encoding: Encoding
    statistics: Statistics
    rows: int
    weight: float
    least_weight: float
    largest_offset: float
    validation_rows: int
    validation_weight: float
    exposure: float
    validation_exposure: float
    sample_rows: int
    sample_weight: float
    streamed_rows: int
    lanes: int  # 0 unless the method is sgd
    notices: list[Notice]


def plan(team: Team, job: Job, partition_types: Mapping[str, LogicalType] | None = None) -> Plan:
    """`partition_types` are those of an earlier attempt at the run."""
    data, found = job.data, outline(team, job, partition_types)
    catalog, held_out, roles = found.catalog, found.validation_catalog, found.roles
    if not catalog.rows:
        raise _no_rows(job, Counter())
    for name in probes.identifiers(team, catalog, job, roles.unlisted_text()):
        roles.pass_over_identifier(name)
    recipe = roles.recipe(job.model.objective_loss, probes.vector_terms(team, catalog, job, roles))
    probes.check_width(recipe)
    if held_out:
        held_out.require([*recipe.columns(), *(condition[0] for condition in data.filter)], "data.validation")
        check_like_training(recipe, {}, held_out.typed, partial(probes.has_values, team, held_out), labelled=True)
    return Plan(
        catalog,
        held_out,
        roles.features,
        recipe,
        catalog.notices + (held_out.notices if held_out else []) + roles.notices,
        found.versions,
    )


def load(team: Team, job: Job, planned: Plan, only: int = 0) -> Dataset:
    """For sgd's head start, `only` about that many rows, from all over the data."""
    catalog, count = planned.catalog, only or planned.catalog.rows
    recipe, number_deviations = probes.with_edges_and_fills(team, catalog, job, planned.recipe)
    training, validation = Survey(recipe), Survey(recipe)
    lanes = automatic_lanes(count) if job.optimizer.lanes == "auto" else job.optimizer.lanes
    lanes *= job.optimizer.method == "sgd"
    for files in filter(None, (catalog, planned.validation_catalog)):
        split = job.data.validation if files is catalog else None
        reader = Reader.of_model(files, recipe, recipe.other_columns(validation=split), recipe.filter)
        source = holding.Source(reader, recipe, split, job.optimizer.seed, all_held_out=files is not catalog)
        if lanes:
            shards = leading_shards(files, only) if only else cut_shards(files, recipe.row_bytes, threads=1)
            dealt = deal_lanes(shards, lanes, team.threads)
            shares = [(shards, replace(source, deal=deal)) for shards, deal in dealt]
        else:
            shares = [(shards, source) for shards in plan_shards(files, recipe.row_bytes, team)]
        for trained, held_out in team.assign(holding.load, shares, _sample_stride(count, recipe)):
            training.absorb(trained)
            validation.absorb(held_out)
    counts = training.counts
    counts["filtered", ""] = (
        sum(files.rows_in_footers for files in filter(None, (catalog, planned.validation_catalog))) - training.matched
    )
    if not training.rows:
        raise _no_rows(job, counts, validation.rows)
    if job.data.validation and not (validation.rows or only):
        raise InvalidInput("data.validation selects no rows. Raise the fraction, or check its filter, groups or files.")
    encoding, statistics = summarise(recipe, training, catalog.type_of(recipe.target), number_deviations)
    probes.check_coefficients((encoding.slots - 2) * encoding.classes)
    found = planned.notices + notices.counted(counts) + _unseen_in_validation(encoding, validation)
    streamed, sampled, sample_weight = np.sum(team.each(holding.finish, encoding), axis=0).tolist()
    if sampled < _LEAST_SAMPLE_ROWS_PER_COLUMN * recipe.dense_slots + _LEAST_SAMPLE_ROWS:  # the filter left few
        sampled = 0
    return Dataset(
        encoding, statistics, training.rows, training.weight, training.least_weight, float(training.largest_offset),
        validation.rows, validation.weight, training.exposure, validation.exposure,
        int(sampled), sample_weight, int(streamed), lanes, found,
    )  # fmt: skip


def _sample_stride(rows: int, recipe: Recipe) -> int:
    """0 if the data is too small for a sample to save time."""
    wanted = max(np.clip(rows / _USUAL_STRIDE, *_SAMPLE_ROWS), _SAMPLE_ROWS_PER_COLUMN * recipe.dense_slots)
    stride = int(rows / wanted) | 1  # odd, in case the rows alternate
    return stride if stride >= _LEAST_STRIDE else 0


def _no_rows(job: Job, counts: notices.Counts, held_out: int = 0) -> InvalidInput:
    reasons = [notice.message for notice in notices.counted(counts)]
    if held_out:
        reasons.append(f"data.validation holds out all {notices.plural(held_out, 'row')}.")
    if not reasons:
        reasons = ["Check data.filter." if job.data.filter else "Its files are empty."]
    return InvalidInput(f"There are no rows to train on in {listing(job.data.path)}. {' '.join(reasons[:5])}")


def _unseen_in_validation(encoding: Encoding, validation: Survey) -> list[Notice]:
    if not validation.rows:
        return []
    if encoding.labels:
        labels = validation.tally(None).labels
        if len(unknown := np.flatnonzero(encoding.labels.find(labels) < 0)):
            raise encoding.unknown_label(labels[0][unknown[0]].as_py())
    counts: notices.Counts = Counter()
    for term, vocabulary in encoding.vocabularies.items():
        tally = validation.tally(term)
        counts["unseen", term.name] = int(tally.rows[vocabulary.find(tally.labels) < 0].sum())
    return notices.counted(counts, "validation row")
