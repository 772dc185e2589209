"""Finds the columns that are combinations of others, to within the rounding of the data itself."""

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Ints, Mask
from gddist.core.shared_settings import one_blas_thread
from gddist.engine.coordinates import Coordinates
from gddist.engine.loading import Dataset
from gddist.engine.objective import MeanLoss
from gddist.engine.training_data import TrainingData
from gddist.families.squared import Squared
from gddist.optim.basis import refined, transform
from gddist.optim.factored import cholesky, damped_cholesky
from gddist.optim.objective import Hessian, Weighting
from gddist.options.sections import Model

_CLEAR = 1e-10  # an eigenvalue of the columns' correlations that no rounding explains
_EXACT = 1e-12  # likewise, among indicators and sparse columns
_ROUNDINGS = 2  # in a value that was worked out from other columns
_INVOLVED = 1e-3


def aliased_slots(data: TrainingData, model: Model, unpenalised: Mask) -> Mask:
    """Of each dependent set, the column that comes last in the job. Only a Hessian's dense part is looked at."""
    dataset = data.dataset
    coordinates, aliased = Coordinates(dataset, model, unpenalised, classes=1), np.zeros(dataset.encoding.slots, bool)
    objective, point = MeanLoss(data, coordinates, Squared()), (np.zeros(coordinates.size), 0.0)
    if coordinates.size < 2 or not (
        coordinates.size <= limits.DENSE_HESSIAN or 2 < len(coordinates.centres) <= limits.DENSE_HESSIAN
    ):
        return aliased
    # Scaling a row keeps every dependence, and stops the rounding of a few extreme values from hiding the other rows.
    weighting: Weighting = "even rows" if len(dataset.outliers.slots) else "curvature"
    # Columns that are independent on some rows are independent on all, so most data is cleared by a sample.
    on_sample = MeanLoss(data, coordinates, Squared(), bool(dataset.sample_rows), rough=True)
    gram = on_sample.hessian(point, False, weighting, linked=False)
    slots = coordinates.free[gram.head]
    rounding = _rounding(dataset, gram, slots)
    if cholesky(gram.matrix - np.diag(_CLEAR * gram.matrix.diagonal() + len(slots) * rounding**2)) is not None:
        return aliased
    if dataset.sample_rows or not gram.exact:
        gram = objective.hessian(point, True, weighting, linked=False)
        rounding = _rounding(dataset, gram, slots)
    is_number, nothing = objective.is_number[gram.head], np.zeros(coordinates.size)
    sharper = refined(objective, point, gram, ridge=nothing, frozen=nothing > 0, linked=False, weighting=weighting)
    vectors = np.hstack(
        [_exact_dependencies(gram.matrix, ~is_number), _rounded_dependencies(sharper, is_number, rounding)]
    )
    if not vectors.size:
        return aliased
    dependencies = np.linalg.qr(vectors * np.sqrt(gram.matrix.diagonal())[:, None]).Q
    job_order = np.zeros(len(aliased))
    for rank, span in enumerate(dataset.encoding.spans.values(), 1):
        job_order[span] = rank
    for position in np.argsort(job_order[slots], kind="stable")[::-1]:
        if (size := np.linalg.norm(involvement := dependencies[position])) > _INVOLVED:
            aliased[slots[position]] = True
            dependencies -= np.outer(dependencies @ (involvement / size), involvement / size)
    return aliased


def _rounding(dataset: Dataset, gram: Hessian, slots: Ints) -> Floats:
    """The root mean square of the rounding error in each of the matrix's columns, which are those slots'."""
    statistics, outliers = dataset.statistics, dataset.outliers
    sizes = np.hypot(statistics.means, np.sqrt(statistics.mean_squares))
    sizes[outliers.slots] = np.abs(outliers.medians)
    scaled_down = np.sqrt(gram.matrix.diagonal()) * np.isin(slots, outliers.slots)
    return np.asarray(
        _ROUNDINGS * statistics.precision[slots] * np.hypot((sizes / statistics.deviations)[slots], scaled_down)
    )


def _exact_dependencies(gram: Floats, among: Mask) -> Floats:
    """A basis of the null space among those columns, by pivoted Cholesky."""
    columns = np.flatnonzero(among & (gram.diagonal() > 0))
    scale = gram.diagonal()[columns] ** -0.5
    unit = gram[np.ix_(columns, columns)] * scale * scale[:, None]
    if cholesky(unit - _CLEAR * np.eye(len(unit))) is not None:
        return gram[:, :0]
    import scipy.linalg  # slow to import, and most data is clear by now

    with one_blas_thread():  # SciPy brings a BLAS of its own
        factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(unit, tol=_EXACT)
        combination = scipy.linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank:])
    basis = np.zeros((len(gram), len(unit) - rank))
    basis[columns[pivots - 1]] = np.vstack([-combination, np.eye(len(unit) - rank)]) * scale[pivots - 1, None]
    return basis


def _rounded_dependencies(gram: Hessian, is_number: Mask, rounding: Floats) -> Floats:
    """For each number that the columns before it explain to within their `rounding`: the combination that is left."""
    matrix, columns = gram.matrix, transform(gram.basis, len(is_number))
    order = np.concatenate([np.flatnonzero(~is_number), np.flatnonzero(is_number)])
    vanished = columns[:, is_number & (matrix.diagonal() <= 0)]
    order = order[matrix.diagonal()[order] > 0]
    scale = matrix.diagonal()[order] ** -0.5
    lower = damped_cholesky(matrix[np.ix_(order, order)] * scale * scale[:, None])
    numbers = np.flatnonzero(is_number[order])
    # Each of these has a root mean square of 1.
    residuals = columns[:, order] @ (np.linalg.solve(lower.T, np.eye(len(order))[:, numbers]) * scale[:, None])
    noise = np.linalg.norm(residuals * rounding[:, None], axis=0)
    return np.hstack([vanished, residuals[:, noise >= 1]])
