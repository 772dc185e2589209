"""The minimisation that loaded rows and options pose: its coordinates, objective, tolerance and start."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Mask
from gddist.core.errors import InvalidInput
from gddist.design.block import INTERCEPT, VALIDATION
from gddist.design.penalised_terms import thin_terms
from gddist.engine.coordinates import Coordinates
from gddist.engine.loading import Dataset
from gddist.engine.objective import MeanLoss
from gddist.engine.training_data import TrainingData
from gddist.fit import starts
from gddist.fit.structure import examine, structure_notices
from gddist.model.fitted import FittedModel
from gddist.optim.cost import Cost
from gddist.optim.hessians import Hessians
from gddist.optim.objective import Point
from gddist.optim.penalty import ElasticNet
from gddist.optim.quasi_newton import QuasiNewton
from gddist.optim.tolerance import Tolerance
from gddist.options.rules import default_tolerance, penalty_count
from gddist.options.sections import FitOptions
from gddist.options.values import seconds

_TIGHTEST_SGD, _LOOSEST_SGD = 1e-4, 1e-3
_FOLD_TOLERANCE, _COMPARED_FOLD_TOLERANCE = 1e-5, 1e-6  # only their held-out loss is kept
_FOLDS_TIME = 0.8  # of stop.max_time


class Problem:
    def __init__(self, data: TrainingData, options: FitOptions, earlier: FittedModel | None = None) -> None:
        options = _with_thin_terms(options, data.dataset)
        self.data, self.options = data, options
        dataset, model = data.dataset, options.model
        self.family, self.coordinates = model.family, Coordinates(dataset, model)
        self._check_size()
        self.objective = MeanLoss(data, self.coordinates, self.family)
        self.hessians = Hessians(self.objective)
        self.constant = starts.constant_model(data, model)
        self.tolerance = self._tolerance()
        self.structure = examine(data, model, self.coordinates)
        self.frozen = self._frozen()
        self.freezes_aliased = options.optimizer.method in ("auto", "lbfgs")
        self.notices = structure_notices(dataset, model, self.structure, self.freezes_aliased)
        self._check_aliased()
        start = self._given_start(earlier)
        self.start = self.with_frozen_at_zero(start) if self.freezes_aliased else start

    @property
    def is_fold(self) -> bool:
        return self.data.held_out != VALIDATION

    def for_fold(self, data: TrainingData) -> "Problem":
        """The same problem on fewer rows. It shares the coordinates, and what is known of the columns."""
        fold = copy.copy(self)
        fold.data, fold.objective = data, MeanLoss(data, self.coordinates, self.family)
        fold.hessians = Hessians(fold.objective)
        # An earlier run, or a level's one outcome, may come from the rows that are held out.
        fold.start = np.zeros(self.coordinates.size)
        fold.structure = replace(self.structure, unbounded=np.zeros(self.coordinates.slots))
        stop = self.options.stop
        if stop.tolerance == default_tolerance(self.options):
            enough = _FOLD_TOLERANCE if penalty_count(self.options.model) == (1, 1) else _COMPARED_FOLD_TOLERANCE
            fold.tolerance = replace(self.tolerance, relative=max(stop.tolerance, enough))
        if stop.max_time:
            shorter = stop.model_copy(update={"max_time": str(_FOLDS_TIME * seconds(stop.max_time))})
            fold.options = self.options.model_copy(update={"stop": shorter})
        return fold

    def _check_size(self) -> None:
        coordinates, optimizer, model = self.coordinates, self.options.optimizer, self.options.model
        if not (size := coordinates.size):
            raise InvalidInput("The model has no coefficient to fit: no intercept, and no feature that isn't 0.")
        if model.standard_errors and size > limits.DENSE_HESSIAN:
            raise InvalidInput(
                f"model.standard_errors: the model has {size:,} coefficients; the limit is {limits.DENSE_HESSIAN:,}. "
                "Remove that setting, or use fewer levels, as with data.hash."
            )
        levels = int((coordinates.free >= len(coordinates.centres)).sum())
        if optimizer.method == "sgd" and optimizer.momentum and model.penalised and levels > limits.EAGER_LEVELS:
            raise InvalidInput(
                f"optimizer.momentum: with a penalty, sgd would step all {levels:,} levels at every row; "
                f"the limit is {limits.EAGER_LEVELS:,}. Remove the momentum, or set model.l2 to 0."
            )

    def _check_aliased(self) -> None:
        aliased = [notice.column for notice in self.notices if notice.kind == "aliased"]
        if aliased and self.options.model.standard_errors and not self.freezes_aliased:
            raise InvalidInput(
                f"model.standard_errors: {aliased[0]!r} is a combination of other columns, and method "
                f"{self.options.optimizer.method} would spread its effect over them. Exclude it, or use method auto."
            )

    def _tolerance(self) -> Tolerance:
        options, constant_cost = self.options, self.constant.ordinary_cost
        if options.stop.tolerance or options.optimizer.method != "sgd":
            return Tolerance(options.stop.tolerance or default_tolerance(options), constant_cost)
        error = self.family.sampling_error(self.coordinates.size, self.data.dataset.rows, constant_cost)
        return Tolerance(min(max(error / (constant_cost or 1.0), _TIGHTEST_SGD), _LOOSEST_SGD), constant_cost)

    def _frozen(self) -> Mask:
        """Coordinates that the others can stand in for, so that a Hessian without them can be inverted."""
        coordinates = self.coordinates
        frozen: Mask = coordinates.by_coordinate(self.structure.aliased)
        if coordinates.classes > 1 and coordinates.size <= limits.DENSE_HESSIAN:
            frozen[:: coordinates.classes] = ~coordinates.penalised[coordinates.free]
        return frozen

    def _given_start(self, earlier: FittedModel | None) -> Floats:
        if earlier:
            start, notice = starts.earlier_start(self.data, self.coordinates, earlier)
            self.notices.append(notice)
            return start
        if self.options.optimizer.init == "random":
            return starts.random_start(self.coordinates, self.options.optimizer.seed)
        return np.zeros(self.coordinates.size)

    def with_frozen_at_zero(self, theta: Floats) -> Floats:
        table = theta.reshape(-1, self.coordinates.classes)
        if self.coordinates.classes > 1:
            table = table - table[:, :1] * self.frozen[:: self.coordinates.classes, None]
        return np.where(self.frozen, 0.0, table.ravel())

    @property
    def constant_point(self) -> Point:
        """The constant model, and the width to start smoothing from."""
        theta, intercepts = np.zeros(self.coordinates.size), self.coordinates.intercepts
        theta[:intercepts] = self.constant.predictor[:intercepts]
        return self.with_frozen_at_zero(theta), self.family.first_width(self.constant.ordinary_cost)

    @property
    def typical_curvature(self) -> float:
        """Of a row's loss, at the constant model."""
        return self.family.typical_curvature(float(self.data.dataset.statistics.mean_target.max()), self.constant.cost)

    @property
    def unit_curvature(self) -> float:
        """The summed curvature that pins an effect down roughly: to within 1, or to within one row's noise."""
        return 1.0 if self.family.dispersion == "one" else self.typical_curvature

    def cost(self, penalty: ElasticNet) -> Cost:
        return Cost(self.objective, penalty, self.frozen, self.tolerance)

    def quasi_newton(
        self,
        penalty: ElasticNet,
        start: Point,
        guesses: Sequence[Floats] = (),
        tolerance: Tolerance | None = None,
        with_hessians: bool = True,
    ) -> QuasiNewton:
        hessians = self.hessians if with_hessians else None
        return QuasiNewton(self.objective, penalty, tolerance or self.tolerance, self.frozen, *start, hessians, guesses)

    def as_saved(self, theta: Floats, penalised: Mask) -> Floats:
        """`theta` itself, unless saving moves its reference levels to 0. That changes what unseen levels get."""
        coordinates = self.coordinates
        if np.array_equal(penalised, coordinates.penalised):
            return theta
        return coordinates.from_raw(coordinates.against_references(coordinates.raw(theta), penalised))

    def raw_coefficients(self, theta: Floats, penalised: Mask) -> Floats:
        """In the data's units. Where many sets of coefficients are equally good, this picks the conventional one."""
        raw = self.coordinates.against_references(self.coordinates.raw(theta), penalised)
        if self.coordinates.classes > 1:
            raw[~penalised] -= raw[~penalised, :1]
            if penalised[INTERCEPT]:
                raw[INTERCEPT] -= raw[INTERCEPT].mean()
        return raw


def _with_thin_terms(options: FitOptions, dataset: Dataset) -> FitOptions:
    """Turns `l2: auto` into `auto` for each thin term."""
    if options.model.l2 != "auto":
        return options
    l2 = {term.name: "auto" for term in thin_terms(dataset.encoding, dataset.statistics)} or (0.0,)
    return options.model_copy(update={"model": options.model.model_copy(update={"l2": l2})})
