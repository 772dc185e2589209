"""The keys of a run's summary that the fit gives. They are stored in summary.json, and fill in as the fit goes."""

from typing import Any

from typing_extensions import TypedDict  # pydantic can check only this one on Python 3.11

Metrics = dict[str, float | None]


class CandidateSummary(TypedDict):
    l1: float
    l2: float
    learning_rate: float | None
    stopped_by: str | None
    iterations: int
    cost: float | None
    validation_cost: float | None
    checks: list[Any] | None  # sgd's iterations with an exact cost, as pairs
    nonzero: int


class ShrunkSummary(TypedDict):
    """A term whose ridge strength was estimated."""

    term: str
    strength: float
    coefficients: int
    df: float
    half_weight_rows: float | None  # a level with so many rows keeps half of the effect that they show


class Influence(TypedDict):
    name: str
    value: float | None
    effect: float | None


class FitSummary(TypedDict, total=False):
    # Once the rows are loaded
    rows: int | None
    validation_rows: int
    streamed_rows: int
    positive: str | None
    free_coefficients: int
    shrinkage: list[ShrunkSummary]
    lanes: int | None
    workers: int
    threads: int
    # Of the candidate that leads, and in the end of the one that is saved
    candidate: int
    candidates: list[CandidateSummary]
    iterations: int | None
    passes: int | None
    learning_passes: int | None  # those of them that sgd learned from
    cost: float | None
    learning_rate: float | None
    # With the verdict
    verdict: str | None
    evidence: str | None
    advice: str | None
    suggested: dict[str, Any]
    estimated_gap: float | None
    iterations_needed: int | None
    stopped_by: str | None
    l1: float  # 0 for a penalty by term
    l2: float
    penalties: dict[str, float]  # l2, by term
    validation_cost: float | None
    nonzero: int
    # With a model
    metrics: Metrics | None
    validation_metrics: Metrics | None
    influential: list[Influence]
    dispersion: float | None
