"""The sections of a job as frozen models: the one source of their keys, types, defaults and their descriptions."""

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

from gddist.core import limits
from gddist.core.messages import nearest
from gddist.families.family import Family
from gddist.families.registry import FAMILIES
from gddist.options.values import (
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

DEFAULT_IN_WORDS = "defaultDescription"


def setting(default: Any, meaning: str, in_words: str | None = None) -> Any:
    """`default` is `...` if there is none. `in_words` tells of a default that is worked out later."""
    return Field(default, description=meaning, json_schema_extra={DEFAULT_IN_WORDS: in_words} if in_words else None)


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


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and value.strip()[:1].isalpha()


# Choosing a union's member by shape makes an error describe only the member that was meant.
_BY_SHAPE = Discriminator(_shape)
_ONE, _LIST = Tag("<one>"), Tag("<list>")


def _rising(edges: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in itertools.pairwise(edges)):
        raise ValueError("edges should rise from left to right")
    return edges


def known_loss(name: str) -> str:
    if name not in FAMILIES:
        raise ValueError(f"{name!r} is not a loss. {nearest(name, FAMILIES)}")
    return name


def _start(value: Any) -> Any:
    return folded(value) if folded(value) in ("zeros", "random") else value


Edges = Annotated[tuple[Number, ...], Field(min_length=1, max_length=limits.BINS), AfterValidator(_rising)]
Bins = Annotated[Annotated[Count, Field(ge=2, le=limits.BINS), _ONE] | Annotated[Edges, _LIST], _BY_SHAPE]
Test = Annotated[tuple[Operator, Operand], AfterValidator(fitting_operand)]
PositiveLabel = Annotated[Annotated[Operand, _ONE] | Annotated[Test, _LIST], _BY_SHAPE]
_BY_WORD = Discriminator(lambda value: "<word>" if _is_word(value) else "<one>")
_WORD = Tag("<word>")
Auto = Annotated[AnyCase[Literal["auto"]], _WORD]
_BY_FORM = Discriminator(
    lambda value: "<terms>" if isinstance(value, dict) else "<word>" if _is_word(value) else "<one>"
)
_TERMS = Tag("<terms>")
_Listed = Annotated[Many[NonNegative], Field(min_length=1), _ONE]
_TermRidge = Annotated[Auto | Annotated[NonNegative, _ONE], _BY_WORD]
Ridge = Annotated[Auto | _Listed | Annotated[dict[Text, _TermRidge], _TERMS], _BY_FORM]
Lasso = Annotated[Auto | _Listed | Annotated[dict[Text, NonNegative], _TERMS], _BY_FORM]
Rates = Annotated[
    Annotated[AnyCase[Literal["auto", "line_search"]], _WORD] | Annotated[Many[Positive], Field(min_length=1), _ONE],
    _BY_WORD,
]
Lanes = Annotated[Auto | Annotated[Count, Field(le=limits.LANES), _ONE], _BY_WORD]


class Validation(Section):
    fraction: Fraction | None = setting(None, "The share of the rows to hold out")
    folds: Annotated[Count, Field(ge=2, le=limits.FOLDS)] | None = setting(
        None, "Cross-validation: each of so many parts is held out in turn, and the model is fitted on all rows"
    )
    group: Text | None = setting(None, "With `fraction` or `folds`: a column whose groups are held out whole")
    where: Filter = setting((), "A filter. The rows that match are held out.")
    path: Many[Text] = setting((), "Other files, read under the same `filter`")

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, int) and 1 < value <= limits.FOLDS:
            raise ValueError(f"should be less than 1, or {{folds: {value}}} for cross-validation")
        if isinstance(value, int | float) or (
            isinstance(value, str) and re.fullmatch(r"[\d.,]*[.,%][\d%]*", value) and value.strip(".")
        ):
            return {"fraction": value}
        return {"path": value} if isinstance(value, str | list | tuple) else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        forms = self.fraction, self.folds, self.where, self.path
        if sum(map(bool, forms)) != 1 or (self.group and not self.is_random):
            raise ValueError(
                "should be a fraction, {folds: 5}, {where: FILTER} or a path; group goes with fraction or folds"
            )
        return self

    @property
    def is_random(self) -> bool:
        """Whether the rows held out are drawn by lot, and so are like the others."""
        return bool(self.fraction or self.folds)


class Data(Section):
    path: Annotated[Many[Text], Field(min_length=1)] = setting(
        ..., "A file, folder, glob or fsspec URL, or a list of them"
    )
    target: Text = setting(..., "The column to predict")
    features: Many[Text] | None = setting(
        None, "The columns to learn from, as names or patterns", "every usable column with no other role"
    )
    exclude: Many[Text] = setting((), "The columns to leave out, as names or patterns")
    categorical: Many[Text] = setting((), "Numeric columns to treat as categories")
    hash: dict[Text, Annotated[Count, Field(ge=2, le=limits.COEFFICIENTS)]] = setting(
        {}, "`{column: buckets}`, for categories too many to list"
    )
    bins: dict[Text, Bins] = setting({}, "`{column: count}` for quantile bins, or `{column: [edges]}`")
    interactions: Rows[Annotated[tuple[Text, ...], Field(min_length=2, max_length=2)]] = setting(
        (), "Pairs of columns to multiply: `[[a, b], ...]`"
    )
    weight: Text | None = setting(None, "A column of row weights")
    offset: Text | None = setting(None, "A column added to the linear predictor")
    exposure: Text | None = setting(None, "A column whose log is added to the linear predictor; for log-link losses")
    positive: PositiveLabel = setting(
        None, 'Logistic: the positive label, or a test such as `[">", 15]`', "the greater of two labels"
    )
    filter: Filter = setting((), "`[[column, operator, value], ...]`, all of which must hold")
    missing: AnyCase[Literal["impute", "drop", "error"]] = setting(
        "impute", "What a missing value does: `impute`, `drop` or `error`"
    )
    validation: Validation | None = setting(
        None,
        "The rows to hold out: a fraction, `{fraction: 0.1, group: COLUMN}`, `{folds: 5}`, `{where: FILTER}` or a path",
        "none; `{folds: 5}` with `l1: auto`",
    )

    @property
    def folds(self) -> int:
        return (self.validation and self.validation.folds) or 0


class Model(Section):
    loss: Annotated[AnyCase[str], AfterValidator(known_loss)] = setting(
        ..., ", ".join(f"`{name}`" for name in FAMILIES)
    )
    power: Annotated[Number, Field(gt=1, lt=2)] = setting(1.5, "Tweedie's power, between 1 and 2")
    delta: Positive = setting(1.0, "Where Huber's loss turns linear, in the target's units")
    quantile: Fraction = setting(0.5, "The quantile to fit, between 0 and 1")
    intercept: bool = setting(True, "Whether to fit an intercept, which is never penalised")
    standardize: bool = setting(
        True, "Whether the penalty, and the steps of `gd` and `sgd`, are on standardised columns"
    )
    l2: Ridge | None = setting(
        None,
        "The ridge penalty: `auto` shrinks each thin term; a number; a list to choose from on the validation rows; "
        "or `{term: number or auto}`",
        "`auto`; 0 with `l1` or `standard_errors`",
    )
    l1: Lasso = setting(
        (0.0,),
        "The lasso penalty: a number, a list, `auto` for a path of 50 values, or `{term: number}`. "
        "Lists for both `l1` and `l2` give every pair.",
    )
    standard_errors: Literal[False, True, "robust"] = setting(
        False, "`true` for the classical ones, or `robust` for the sandwich"
    )

    @field_validator("standard_errors", mode="before")
    @classmethod
    def yes_or_no(cls, value: Any) -> Any:
        words = {"yes": True, "true": True, "no": False, "false": False}
        return words.get(folded(value), folded(value)) if isinstance(value, str) else value

    @property
    def family(self) -> Family:
        kind = FAMILIES[self.loss]
        return kind(getattr(self, kind.setting_key)) if kind.setting_key else kind()

    @property
    def penalised(self) -> bool:
        """Whether any candidate may be, on any term."""
        return is_set(self.l1) or is_set(self.l2)


def is_set(penalty: Ridge | Lasso | None) -> bool:
    """Whether `l1` or `l2` is anything but 0."""
    return any(penalty.values() if isinstance(penalty, dict) else penalty or ())


class Optimizer(Section):
    method: AnyCase[Literal["auto", "gd", "sgd", "lbfgs"]] = setting("auto", "`auto`, `lbfgs`, `gd` or `sgd`")
    learning_rate: Rates = setting(
        "auto",
        "gd, sgd: a number, a list, `auto` (gd sweeps, sgd adapts each step), or for `gd` `line_search`",
    )
    schedule: AnyCase[Literal["constant", "inverse", "inverse_sqrt"]] | None = setting(
        None,
        "gd, sgd: `constant`, `inverse` (the rate over the iteration t) or `inverse_sqrt` (over √t)",
        "gd `constant`, sgd `inverse_sqrt`",
    )
    momentum: Annotated[NonNegative, Field(lt=1)] = setting(
        0.0, "gd, sgd: the share of the last step that carries on; below 1"
    )
    batch_size: Count = setting(1, "sgd: the rows in a step")
    shuffle: bool = setting(True, "sgd: whether to shuffle the rows")
    average: bool = setting(True, "sgd: whether to save the averaged iterate")
    lanes: Lanes = setting("auto", "sgd: how many models are trained side by side and merged")
    init: Annotated[Text, BeforeValidator(_start)] = setting(
        "zeros", "The start: `zeros`, `random`, or an earlier run, matched by coefficient name"
    )
    seed: Whole = setting(0, "For the validation split, the random start and shuffling")

    @property
    def is_adaptive(self) -> bool:
        """Whether sgd sets each coefficient's step itself. A setting that shapes the steps asks for the textbook's."""
        shaped = self.momentum or self.batch_size > 1 or not self.average or self.schedule not in (None, "inverse_sqrt")
        return self.method == "sgd" and self.learning_rate == "auto" and not shaped


class Stop(Section):
    tolerance: Annotated[NonNegative, Field(lt=1)] | None = setting(
        None, "Stop when the gap is below this. 0 turns the rule off.", "depends on the loss and method"
    )
    cost_change: NonNegative | None = setting(None, "Stop when the cost moves by less in one iteration")
    gradient_norm: NonNegative | None = setting(None, "Stop when the gradient is shorter")
    parameter_change: NonNegative | None = setting(None, "Stop when a step is shorter")
    patience: Count | None = setting(
        None, "Stop when so many iterations bring no better validation cost. The best model is saved."
    )
    max_iterations: Whole | None = setting(
        None, "Stop after so many iterations", "auto 5,000; lbfgs 10,000; gd 100,000"
    )
    max_passes: Count | None = setting(
        None, "Stop when so many passes have been learned from", "sgd 100, unless `max_iterations` or `max_time` is set"
    )
    max_time: Duration | None = setting(
        None, "Stop when training has taken this long: `90s`, `10m`, `2h`. Loading and judging are not counted."
    )


class Cluster(Section):
    address: Text | None = setting(
        None,
        "A Dask scheduler. Its workers need gddist, and access to the data.",
        "`DASK_SCHEDULER_ADDRESS`, else this machine",
    )
    workers: Annotated[Count, Field(le=1024)] | None = setting(
        None, "Starts a Dask LocalCluster with this many worker processes", "none: threads in this process"
    )
    threads: Annotated[Count, Field(le=1024)] | None = setting(None, "Threads per worker", "the cores, shared out")
    memory: Memory | None = setting(
        None,
        "Memory per worker, for its whole process; at least `500MB`",
        "75% of the machine or container, shared out",
    )


class FitOptions(Section):
    """All that decides the model that a source gives."""

    data: Data = setting(..., "The rows, and what each column is for")
    model: Model = setting(..., "The loss and its penalty")
    optimizer: Optimizer = Field(default_factory=Optimizer, description="How the cost is minimised")
    stop: Stop = Field(default_factory=Stop, description="The first rule that fires ends the run")
