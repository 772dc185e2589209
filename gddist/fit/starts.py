"""Where a descent starts, and the guesses that let method auto skip most of it."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from gddist.core.arrays import Floats, Mask
from gddist.core.errors import InvalidInput
from gddist.core.notices import Notice
from gddist.design.block import INTERCEPT
from gddist.engine.coordinates import Coordinates
from gddist.engine.objective import MeanLoss
from gddist.engine.training_data import TrainingData
from gddist.fit.structure import Structure
from gddist.model.fitted import FittedModel
from gddist.optim.hessians import Hessians
from gddist.optim.loop import descend
from gddist.optim.objective import Measured, Point
from gddist.optim.penalty import ElasticNet
from gddist.optim.quasi_newton import QuasiNewton
from gddist.optim.stopping import Descent, StopRules
from gddist.optim.tolerance import Tolerance
from gddist.options.sections import Model

_RANDOM_SIZE = 0.1
_SEARCH_POINTS, _SEARCH_ROUNDS = 17, 7
_SAMPLE_ITERATIONS = 40
_LEVEL_RIDGE = 10  # in rows' worth of evidence; most levels have few rows in a sample
_FAR_ENOUGH = 20.0  # e⁻²⁰ of a rare level's share of the cost is below the tolerance


@dataclass(frozen=True)
class ConstantModel:
    predictor: Floats  # by class
    cost: float  # on the sample, if there is one
    ordinary_cost: float  # without any wild rows


def _constant(predictor: Floats, measured: Measured) -> ConstantModel:
    return ConstantModel(predictor, measured.loss, (measured.split or measured).loss)


def constant_model(data: TrainingData, model: Model) -> ConstantModel:
    dataset = data.dataset
    design, only_intercept = dataset.encoding.design, np.arange(dataset.encoding.slots) == INTERCEPT
    objective = MeanLoss(data, Coordinates(dataset, model, only_intercept), design.family, bool(dataset.sample_rows))
    predictor = design.family.link.predictor(dataset.statistics.mean_target)
    if design.family.mean_is_optimal(has_offset=bool(design.offset)):
        return _constant(predictor, objective.measure([(predictor, 0.0)])[0])
    if wild_rows := dataset.outliers.wild_rows:
        predictor = np.array([wild_rows.centre])
    # No formula gives these, so close in on where the slope changes sign.
    steps = 10.0 ** np.arange(-12, 19)
    grid = predictor + np.concatenate([-steps[::-1], [0], steps])
    for _ in range(_SEARCH_ROUNDS):
        measured = objective.measure([(np.array([value]), 0.0) for value in grid])
        above = int(np.clip(sum(one.gradient[0] < 0 for one in measured), 1, len(grid) - 1))
        best = min(above - 1, above, key=lambda n: measured[n].loss)
        found = _constant(grid[best : best + 1], measured[best])
        grid = np.linspace(grid[above - 1], grid[above], _SEARCH_POINTS)
    return found


def random_start(coordinates: Coordinates, seed: int) -> Floats:
    """Small on the standardised scale, so that no predictor starts out extreme."""
    spread = _RANDOM_SIZE / np.sqrt(coordinates.theta_squares.sum() / coordinates.classes)
    return np.random.default_rng(seed).normal(0, spread, coordinates.size)


def earlier_start(data: TrainingData, coordinates: Coordinates, earlier: FittedModel) -> tuple[Floats, Notice]:
    encoding = data.dataset.encoding
    places = np.asarray(pc.index_in(encoding.names, earlier.encoding.names).fill_null(-1))
    slots = np.r_[INTERCEPT, encoding.named_slots[places >= 0]]
    earlier_slots = np.r_[INTERCEPT, earlier.encoding.named_slots[places[places >= 0]]]
    labels, earlier_labels = encoding.class_names(), earlier.encoding.class_names()
    classes = [(n, earlier_labels.index(label)) for n, label in enumerate(labels) if label in earlier_labels]
    if not classes or (len(slots) == 1 and len(places)):
        raise InvalidInput("optimizer.init: that run shares no coefficient with this job. Choose another, or zeros.")
    columns, earlier_columns = zip(*classes, strict=True)
    raw = np.zeros((encoding.slots, encoding.classes))
    raw[np.ix_(slots, columns)] = earlier.raw[np.ix_(earlier_slots, earlier_columns)]
    text = f"{len(slots) - 1:,} of {len(places):,} coefficients start from the earlier run, and any others at 0"
    return coordinates.from_raw(raw), Notice.about("warm_start", None, text, len(slots) - 1)


def sample_fits(
    data: TrainingData,
    coordinates: Coordinates,
    penalties: list[ElasticNet],
    frozen: Mask,
    start: Point,
    constant_cost: float,
) -> list[Point]:
    """Each candidate's optimum on the sample, to within the sample's own error."""
    dataset = data.dataset
    family = dataset.encoding.design.family
    objective = MeanLoss(data, coordinates, family, sample=True, rough=not family.is_kinked)
    # A sample may separate, or miss a level, so it gets a ridge.
    dense = coordinates.by_coordinate(np.arange(coordinates.slots) < len(coordinates.centres))
    ridge = np.where(dense, 1.0, _LEVEL_RIDGE) / dataset.sample_rows
    if family.link.is_linear:
        ridge[:] = 0
    ridge[: coordinates.intercepts] = 0
    tolerance, hessians = (
        Tolerance(min(coordinates.size / dataset.sample_rows, 1e-3), constant_cost),
        Hessians(objective),
    )
    methods = [
        QuasiNewton(objective, ElasticNet(penalty.l1, penalty.l2 + ridge), tolerance, frozen, *start, hessians)
        for penalty in penalties
    ]
    descents = [Descent(method, StopRules(tolerance, max_iterations=_SAMPLE_ITERATIONS)) for method in methods]
    descend(objective, descents)
    return [(descent.last.theta, method.width) for descent, method in zip(descents, methods, strict=True)]


def one_outcome_push(data: TrainingData, coordinates: Coordinates, structure: Structure) -> Floats:
    """Takes the levels with one outcome most of the way to infinity. Newton's method would go there by steps of 1."""
    push = np.zeros((coordinates.slots, coordinates.classes))
    slots = np.flatnonzero(structure.unbounded * ~structure.aliased)
    classes = data.dataset.statistics.sole_outcomes[slots].astype(int) if coordinates.classes > 1 else 0
    push[slots, classes] = _FAR_ENOUGH * structure.unbounded[slots]
    return push[coordinates.free].ravel()
