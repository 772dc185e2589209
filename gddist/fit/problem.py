"""The minimisation that loaded rows and options pose: its coordinates, objective, tolerance and start."""

from collections.abc import Sequence

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Mask
from gddist.core.errors import InvalidInput
from gddist.engine.coordinates import Coordinates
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
from gddist.options.rules import default_tolerance
from gddist.options.sections import FitOptions

_TIGHTEST_SGD, _LOOSEST_SGD = 1e-4, 0.1


class Problem:
    def __init__(self, data: TrainingData, options: FitOptions, earlier: FittedModel | None = None) -> None:
        self.data, self.options = data, options
        dataset, model = data.dataset, options.model
        self.family, self.coordinates = model.family, Coordinates(dataset, model)
        self._check_size()
        self.objective = MeanLoss(data, self.coordinates, self.family)
        self.hessians = Hessians(self.objective)
        self.constant = starts.constant_model(data, model)
        self.tolerance = self._tolerance()
        self.structure = examine(data, model)
        self.frozen = self._frozen()
        self.freezes_aliased = options.optimizer.method in ("auto", "lbfgs")
        self.notices = structure_notices(dataset, model, self.structure, self.freezes_aliased)
        self._check_aliased()
        start = self._given_start(earlier)
        self.start = self.with_frozen_at_zero(start) if self.freezes_aliased else start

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
                f"the limit is {limits.EAGER_LEVELS:,}. Remove the momentum."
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
        fixed, with_unit_cost = (
            self.family.sampling_error(self.coordinates.size, self.data.dataset.rows, cost) for cost in (0, 1)
        )
        relative = min(max(with_unit_cost - fixed, _TIGHTEST_SGD), _LOOSEST_SGD)
        return Tolerance(relative, constant_cost, min(fixed, _LOOSEST_SGD * constant_cost))

    def _frozen(self) -> Mask:
        """Coordinates that the others can stand in for, so that a Hessian without them can be inverted."""
        coordinates = self.coordinates
        frozen: Mask = coordinates.by_coordinate(self.structure.aliased)
        if coordinates.classes > 1 and coordinates.size <= limits.DENSE_HESSIAN and not self.options.model.penalised:
            frozen[:: coordinates.classes] = True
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
        if self.coordinates.classes > 1 and self.frozen[:: self.coordinates.classes].all():
            table = table - table[:, :1]
        return np.where(self.frozen, 0.0, table.ravel())

    @property
    def constant_point(self) -> Point:
        """The constant model, and the width to start smoothing from."""
        theta, intercepts = np.zeros(self.coordinates.size), self.coordinates.intercepts
        theta[:intercepts] = self.constant.predictor[:intercepts]
        return self.with_frozen_at_zero(theta), self.family.first_width(self.constant.ordinary_cost)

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

    def as_saved(self, theta: Floats, penalised: bool) -> Floats:
        """`theta` itself, unless saving moves its reference levels to 0. That changes what unseen levels get."""
        if penalised or not self.options.model.penalised:
            return theta
        return self.coordinates.from_raw(self.coordinates.against_references(self.coordinates.raw(theta)))

    def raw_coefficients(self, theta: Floats, penalised: bool) -> Floats:
        """In the data's units. Where many sets of coefficients are equally good, this picks the conventional one."""
        raw = self.coordinates.raw(theta)
        if not penalised:
            raw = self.coordinates.against_references(raw)
        if self.coordinates.classes > 1 and not penalised:
            raw -= raw[:, :1].copy()
        elif self.coordinates.classes > 1:
            raw[0] -= raw[0].mean()
        return raw
