"""Which settings go together, and the defaults that depend on other settings."""

from collections.abc import Iterator
from typing import Any, TypeVar

from gddist.core import limits
from gddist.families.registry import FAMILIES
from gddist.options.sections import FitOptions, Model, Ridge, Validation, is_set

Options = TypeVar("Options", bound=FitOptions)

_MAX_ITERATIONS = {"auto": 5_000, "lbfgs": 10_000, "gd": 100_000}
_SGD_PASSES = 100
PATH_VALUES, _PATH_FOLDS = 50, 5  # of l1: auto
_SCHEDULES = {"gd": "constant", "sgd": "inverse_sqrt"}
_METHOD_KEYS: dict[str, tuple[str, ...]] = dict.fromkeys(["learning_rate", "schedule", "momentum"], ("gd", "sgd"))
_METHOD_KEYS |= dict.fromkeys(["batch_size", "shuffle", "average", "lanes"], ("sgd",))


def default_tolerance(options: FitOptions) -> float:
    return 1e-10 if options.model.family.is_curved else 1e-6


def default_stops(options: FitOptions) -> dict[str, float]:
    if options.optimizer.method == "sgd":  # whose tolerance depends on the data
        return {} if options.stop.max_iterations is not None or options.stop.max_time else {"max_passes": _SGD_PASSES}
    return {"max_iterations": _MAX_ITERATIONS[options.optimizer.method], "tolerance": default_tolerance(options)}


def with_defaults(options: Options) -> Options:
    stop = options.stop.model_copy(update=default_stops(options) | options.stop.model_dump(exclude_none=True))
    schedule = options.optimizer.schedule or _SCHEDULES.get(options.optimizer.method)
    model, validation = options.model, options.data.validation
    if model.l1 == "auto" and not validation:
        validation = Validation(folds=_PATH_FOLDS)
    sections = {
        "data": options.data.model_copy(update={"validation": validation}),
        "model": model.model_copy(update={"l2": _default_ridge(model) if model.l2 is None else model.l2}),
        "optimizer": options.optimizer.model_copy(update={"schedule": schedule}),
        "stop": stop,
    }
    return options.model_copy(update=sections)


def _default_ridge(model: Model) -> Ridge:
    return (0.0,) if is_set(model.l1) or model.standard_errors else "auto"


def penalty_count(model: Model) -> tuple[int, int]:
    """How many values of l1, and of l2, there are to try."""
    l1, l2 = (len(set(given)) if isinstance(given, tuple) else 1 for given in (model.l1, model.l2))
    return PATH_VALUES if model.l1 == "auto" else l1, l2


def _idle_keys(options: FitOptions) -> Iterator[tuple[str, str, str]]:
    """(section, key, reason) for each setting that this job has no use for."""
    loss, family = options.model.loss, options.model.family
    for name, other in FAMILIES.items():
        if other.setting_key and name != loss:
            yield "model", other.setting_key, f"belongs to loss {name}, not {loss}"
    if not family.is_binary:
        yield "data", "positive", f"belongs to loss logistic, not {loss}"
    if not family.link.takes_exposure:
        yield "data", "exposure", f"needs a log link (poisson, gamma or tweedie), not loss {loss}"
    if family.link.has_classes:
        yield "data", "offset", "would cancel out of a multinomial model"
    for key, methods in _METHOD_KEYS.items():
        if options.optimizer.method not in methods:
            yield "optimizer", key, f"belongs to method {' or '.join(methods)}, not {options.optimizer.method}"
    if not options.data.validation:
        yield "stop", "patience", "needs data.validation"
    elif options.data.folds:
        yield "stop", "patience", "needs rows that the saved model isn't fitted on, and folds leave none"
    if (cluster := getattr(options, "cluster", None)) and cluster.address:
        for key in ("workers", "threads", "memory"):
            yield "cluster", key, "sizes a LocalCluster, but this job uses a scheduler's own workers"


def conflicts(options: FitOptions) -> Iterator[tuple[str, str]]:
    """(dotted key, what is wrong) for each setting that can't be honoured."""
    options = with_defaults(options) if options.model.l1 == "auto" else options
    for name, key, reason in _idle_keys(options):
        section = getattr(options, name)
        if getattr(section, key) != type(section).model_fields[key].default:
            yield f"{name}.{key}", f"{reason}. Remove it."
    optimizer = options.optimizer
    if optimizer.learning_rate == "line_search" and optimizer.method == "sgd":
        yield "optimizer.learning_rate", "can be line_search only for method gd. Use auto."
    elif optimizer.learning_rate == "line_search" and (
        optimizer.momentum or optimizer.schedule not in (None, "constant")
    ):
        yield "optimizer.learning_rate", "line_search sets every step itself. Remove momentum and schedule."
    yield from _model_conflicts(options)
    yield from _column_conflicts(options)


def switch_to_auto(options: FitOptions) -> dict[str, Any]:
    """The overrides that make a job's method auto."""
    fields = type(options.optimizer).model_fields
    changed = [key for key in _METHOD_KEYS if getattr(options.optimizer, key) != fields[key].default]
    return {"optimizer.method": "auto"} | {f"optimizer.{key}": fields[key].default for key in changed}


def _model_conflicts(options: FitOptions) -> Iterator[tuple[str, str]]:
    model, family = options.model, options.model.family
    l1_values, l2_values = penalty_count(model)
    listed = "model.l1" if l1_values > 1 else "model.l2"
    rates = len(given) if isinstance(given := options.optimizer.learning_rate, tuple) else 1
    if l1_values * l2_values * rates > limits.CANDIDATES:
        yield (
            "optimizer.learning_rate" if rates > 1 else listed,
            f"makes more than {limits.CANDIDATES} candidates. Shorten the lists, or split the job.",
        )
    elif l1_values * l2_values > 1 and not options.data.validation:
        yield listed, "is a list, so it needs data.validation (such as 0.1) to choose on."
    if options.data.folds and options.optimizer.method in ("gd", "sgd"):
        yield (
            "model.l1" if model.l1 == "auto" else "data.validation",
            f"needs folds, which method {options.optimizer.method} doesn't fit. "
            "Use method auto, or hold out a fraction, as with data.validation: 0.1.",
        )
    if model.standard_errors:
        if not family.is_curved:
            yield "model.standard_errors", f"can't be computed for loss {model.loss}, which has no curvature."
        elif model.penalised:
            yield "model.standard_errors", "don't hold for penalised coefficients. Remove them, or l1 and l2."
        elif model.standard_errors is True and not family.dispersion:
            yield "model.standard_errors", f"should be robust for loss {model.loss}, which has no likelihood."


def _column_conflicts(options: FitOptions) -> Iterator[tuple[str, str]]:
    data = options.data
    for key in ("features", "categorical", "hash", "bins", "weight", "offset", "exposure", "interactions"):
        value = getattr(data, key) or ()
        names = [value] if isinstance(value, str) else sum(value, ()) if key == "interactions" else value
        if data.target in names:
            yield f"data.{key}", f"names the target, {data.target!r}. Remove it."
    for column in data.bins:
        if column in data.hash or column in data.categorical:
            yield "data.bins", f"names {column!r}, which is also in hash or categorical. Keep one."


def applicable_settings(options: FitOptions) -> dict[str, Any]:
    """The job as plain data that repeats it, without the settings that it has no use for."""
    settings = options.model_dump(mode="json")
    settings = dict(sorted(settings.items(), key=lambda item: item[0] != "name"))
    for section, key, _ in _idle_keys(options):
        del settings[section][key]
    if options.data.validation:
        settings["data"]["validation"] = options.data.validation.model_dump(mode="json", exclude_defaults=True)
    for section, key in (("data", "path"), ("model", "l1"), ("model", "l2"), ("optimizer", "learning_rate")):
        if isinstance(values := settings[section].get(key), list) and len(values) == 1:
            settings[section][key] = values[0]
    return settings
