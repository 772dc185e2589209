"""Coefficients that the data can't determine: constant and aliased columns, and levels with one outcome."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gddist.core import limits
from gddist.core.arrays import Floats, Mask
from gddist.core.messages import listing, plural
from gddist.core.notices import Notice
from gddist.core.shared_settings import one_blas_thread
from gddist.design.block import INTERCEPT
from gddist.design.encoding import Encoding
from gddist.engine.coordinates import Coordinates
from gddist.engine.loading import Dataset
from gddist.engine.objective import MeanLoss
from gddist.engine.training_data import TrainingData
from gddist.families.squared import Squared
from gddist.optim.factored import cholesky
from gddist.options.sections import Model

_ALIASED = 1e-12  # the fraction of a column's variance that the others leave unexplained
_CLEAR = 1e-10  # no such fraction is below the least eigenvalue
_INVOLVED = 1e-3
_MOST_NAMED = 8


@dataclass(frozen=True)
class Structure:
    """What the data leaves undetermined, by slot."""

    aliased: Mask
    unbounded: Floats  # ±1 where a level's one outcome pulls its coefficient towards ±infinity, else 0


def examine(rows: TrainingData, model: Model) -> Structure:
    dataset = rows.dataset
    outcomes = dataset.statistics.sole_outcomes
    unbounded = model.family.link.unbounded_direction(outcomes)
    penalised = model.penalised
    return Structure(np.zeros(len(outcomes), bool) if penalised else _aliased(rows, model), unbounded)


def _aliased(rows: TrainingData, model: Model) -> Mask:
    dataset = rows.dataset
    coordinates, aliased = Coordinates(dataset, model, classes=1), np.zeros(dataset.encoding.slots, bool)
    if not 1 < coordinates.size <= limits.DENSE_HESSIAN:
        return aliased
    point = (np.zeros(coordinates.size), 0.0)
    # Columns that are independent on some rows are independent on all, so most data is cleared by a sample.
    gram = MeanLoss(rows, coordinates, Squared(), bool(dataset.sample_rows), rough=True).hessian(point)
    dependencies = _null_space(gram.matrix)
    if not dependencies.size:
        return aliased
    if dataset.sample_rows or not gram.exact:
        dependencies = _null_space(MeanLoss(rows, coordinates, Squared()).hessian(point, exact=True).matrix)
    job_order = np.zeros(len(aliased))
    for rank, span in enumerate(dataset.encoding.spans.values(), 1):
        job_order[span] = rank
    # Of each dependent set, the column that comes last in the job is the one given up.
    for position in np.argsort(job_order[coordinates.free], kind="stable")[::-1]:
        if (size := np.linalg.norm(involvement := dependencies[position])) > _INVOLVED:
            aliased[coordinates.free[position]] = True
            dependencies -= np.outer(dependencies @ (involvement / size), involvement / size)
    return aliased


def _null_space(gram: Floats) -> Floats:
    """An orthonormal basis of the null space, by pivoted Cholesky."""
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    unit = gram / scale / scale[:, None]
    if cholesky(unit - _CLEAR * np.eye(len(unit))) is not None:
        return unit[:, :0]
    import scipy.linalg  # slow to import, and most data is clear by now

    with one_blas_thread():  # SciPy brings a BLAS of its own
        factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(unit, tol=_ALIASED)
        combination = scipy.linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank:])
    basis = np.empty((len(gram), len(gram) - rank))
    basis[pivots - 1] = np.vstack([-combination, np.eye(len(gram) - rank)])
    return np.linalg.qr(basis).Q if basis.size else basis


def structure_notices(dataset: Dataset, model: Model, structure: Structure, fixes_aliased: bool) -> list[Notice]:
    """A notice for each term with undetermined coefficients. `fixes_aliased`: whether the method keeps those at 0."""
    constant, aliased, one_outcome = "constant", "a combination of other columns (aliased)", "only one outcome"
    if model.intercept:
        constant += ", so held at 0"
    if fixes_aliased:
        aliased += ", so held at 0"
    if not model.penalised:
        one_outcome += ", so no finite coefficient is best; a small model.l2 gives one"
    return [
        *_notices(dataset.encoding, "constant", dataset.statistics.constant, constant),
        *_notices(dataset.encoding, "aliased", structure.aliased, aliased),
        *_notices(dataset.encoding, "one_outcome", structure.unbounded != 0, one_outcome),
    ]


def _notices(encoding: Encoding, kind: str, found: Mask, text: str) -> Iterator[Notice]:
    if not found[INTERCEPT + 1 :].any():
        return
    for term, span in encoding.spans.items():
        if not len(places := np.flatnonzero(found[span])):
            continue
        parts = ""
        if term.part_noun:
            names = listing(encoding.term_names(term, places[:_MOST_NAMED]))
            more = " and more" if len(places) > _MOST_NAMED else ""
            parts = f" ({plural(len(places), term.part_noun)}: {names}{more})"
        yield Notice.about(kind, term.name, text + parts, len(places))
