"""The job file as frozen models: the one source of its keys, types and defaults."""

import itertools
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from gddist import limits
from gddist.errors import nearest
from gddist.job.values import (
    AnyCase,
    Count,
    Duration,
    Filter,
    Fraction,
    Many,
    Memory,
    NonNegative,
    Number,
    Operand,
    Operator,
    Positive,
    Rows,
    Text,
    Whole,
    fitting_operand,
    folded,
)
from gddist.model.losses import FAMILIES, Loss


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None or key not in cls.model_fields}


def _shape(value: Any) -> str:
    return "<list>" if isinstance(value, list | tuple) else "<one>"


# Choosing a union's member by shape makes an error describe only the member that was meant.
_BY_SHAPE = Discriminator(_shape)
_ONE, _LIST = Tag("<one>"), Tag("<list>")


def _rising(edges: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in itertools.pairwise(edges)):
        raise ValueError("edges should rise from left to right")
    return edges


def _known_loss(name: str) -> str:
    if name not in FAMILIES:
        raise ValueError(f"{name!r} is not a loss. {nearest(name, FAMILIES)}")
    return name


def _start(value: Any) -> Any:
    return folded(value) if folded(value) in ("zeros", "random") else value


Edges = Annotated[tuple[Number, ...], Field(min_length=1, max_length=limits.BINS), AfterValidator(_rising)]
Bins = Annotated[Annotated[Count, Field(ge=2, le=limits.BINS), _ONE] | Annotated[Edges, _LIST], _BY_SHAPE]
Test = Annotated[tuple[Operator, Operand], AfterValidator(fitting_operand)]
PositiveLabel = Annotated[Annotated[Operand, _ONE] | Annotated[Test, _LIST], _BY_SHAPE]
Strengths = Annotated[Many[NonNegative], Field(min_length=1)]
_BY_WORD = Discriminator(lambda value: "<word>" if isinstance(value, str) and value[:1].isalpha() else "<one>")
_WORD = Tag("<word>")
Rates = Annotated[
    Annotated[AnyCase[Literal["auto", "line_search"]], _WORD] | Annotated[Many[Positive], Field(min_length=1), _ONE],
    _BY_WORD,
]
Lanes = Annotated[Annotated[AnyCase[Literal["auto"]], _WORD] | Annotated[Count, Field(le=limits.LANES), _ONE], _BY_WORD]


class Validation(Section):
    fraction: Fraction | None = None
    group: Text | None = None
    where: Filter = ()
    path: Many[Text] = ()

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, int | float) or (
            isinstance(value, str) and re.fullmatch(r"[\d.,]*[.,%][\d%]*", value) and value.strip(".")
        ):
            return {"fraction": value}
        return {"path": value} if isinstance(value, str | list | tuple) else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(map(bool, (self.fraction, self.where, self.path))) != 1 or (self.group and not self.fraction):
            raise ValueError("should be a fraction, {fraction: 0.1, group: COLUMN}, {where: FILTER} or a path")
        return self


class Data(Section):
    path: Annotated[Many[Text], Field(min_length=1)]
    target: Text
    features: Many[Text] | None = None
    exclude: Many[Text] = ()
    categorical: Many[Text] = ()
    hash: dict[Text, Annotated[Count, Field(ge=2, le=limits.COEFFICIENTS)]] = {}
    bins: dict[Text, Bins] = {}
    interactions: Rows[Annotated[tuple[Text, ...], Field(min_length=2, max_length=2)]] = ()
    weight: Text | None = None
    offset: Text | None = None
    exposure: Text | None = None
    positive: PositiveLabel = None
    filter: Filter = ()
    missing: AnyCase[Literal["impute", "drop", "error"]] = "impute"
    validation: Validation | None = None


class Model(Section):
    loss: Annotated[AnyCase[str], AfterValidator(_known_loss)]
    power: Annotated[Number, Field(gt=1, lt=2)] = 1.5
    delta: Positive = 1.0
    quantile: Fraction = 0.5
    intercept: bool = True
    standardize: bool = True
    l2: Strengths = (0.0,)
    l1: Strengths = (0.0,)
    standard_errors: Literal[False, True, "robust"] = False

    @field_validator("standard_errors", mode="before")
    @classmethod
    def _yes_or_no(cls, value: Any) -> Any:
        words = {"yes": True, "true": True, "no": False, "false": False}
        return words.get(folded(value), folded(value)) if isinstance(value, str) else value

    @property
    def objective_loss(self) -> Loss:
        setting = FAMILIES[self.loss].setting
        return Loss(self.loss, getattr(self, setting) if setting else 0.0)

    @property
    def penalised(self) -> bool:
        """Whether any candidate is."""
        return any(self.l1 + self.l2)

    @property
    def penalties(self) -> list[tuple[float, float]]:
        """Each (l1, l2) to try."""
        return list(itertools.product(dict.fromkeys(self.l1), dict.fromkeys(self.l2)))


class Optimizer(Section):
    method: AnyCase[Literal["auto", "gd", "sgd", "lbfgs"]] = "auto"
    learning_rate: Rates = "auto"
    schedule: AnyCase[Literal["constant", "inverse", "inverse_sqrt"]] | None = None
    momentum: Annotated[NonNegative, Field(lt=1)] = 0.0
    batch_size: Count = 1
    shuffle: bool = True
    average: bool = True
    lanes: Lanes = "auto"
    init: Annotated[Text, BeforeValidator(_start)] = "zeros"
    seed: Whole = 0


class Stop(Section):
    tolerance: Annotated[NonNegative, Field(lt=1)] | None = None
    cost_change: NonNegative | None = None
    gradient_norm: NonNegative | None = None
    parameter_change: NonNegative | None = None
    patience: Count | None = None
    max_iterations: Whole | None = None
    max_passes: Count | None = None
    max_time: Duration | None = None


class Cluster(Section):
    address: Text | None = None
    workers: Annotated[Count, Field(le=1024)] | None = None
    threads: Annotated[Count, Field(le=1024)] | None = None
    memory: Memory | None = None


class Job(Section):
    name: Annotated[Text, Field(max_length=200)] = "job"
    data: Data
    model: Model
    optimizer: Optimizer = Field(default_factory=Optimizer)
    stop: Stop = Field(default_factory=Stop)
    cluster: Cluster = Field(default_factory=Cluster)
    output: Text | None = None
