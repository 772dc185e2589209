"""What a method may ask about the data."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from gddist.core.arrays import Floats, Ints, Mask
from gddist.optim.state import record

Point = tuple[Floats, float]  # coefficients, and the width that a kinked loss is smoothed over
Weighting = Literal["curvature", "expected curvature", "squared slope", "even rows"]


class SplitLoss(NamedTuple):
    """The loss without the part that wild rows add to every model's."""

    loss: float  # of the ordinary rows
    smooth_loss: float
    wild_change: float  # in the wild rows' loss, from that of a fixed model
    rounding: float


class Measured(NamedTuple):
    """Weighted means over the rows, with no penalty."""

    loss: float
    smooth_loss: float
    gradient: Floats  # of the smooth loss
    validation_loss: float  # NaN if no rows are held out
    rounding: float  # how far rounding may have moved the loss
    split: SplitLoss | None = None  # if there are wild rows


@record("basis", {"features": "features", "replaced": "replaced", "combinations": "combinations"})
class Basis(NamedTuple):
    """Columns of a Hessian's head that stand for linear combinations. A feature has a coordinate for each class."""

    features: Ints  # all of the head's
    replaced: Ints
    combinations: Floats  # (features, replaced)


@record(
    "level_group",
    {
        "levels": "levels",
        "term_sizes": "term_sizes",
        "numbers": "numbers",
        "among_numbers": "among_numbers",
        "with_numbers": "with_numbers",
        "pairs": "pairs",
        "pair_sums": "pair_sums",
    },
)
class LevelGroup(NamedTuple):
    """The Hessian's entries for some linked categories, or for one, and between them and the number columns."""

    levels: Ints  # coordinates, term by term
    term_sizes: Ints
    numbers: Ints  # coordinates, with the intercept
    among_numbers: Floats
    with_numbers: Floats  # (levels, numbers)
    pairs: Ints  # (2, pairs): places in `levels`, each pair once
    pair_sums: Floats


@record(
    "hessian",
    {
        "head": "head",
        "matrix": "matrix",
        "diagonal": "diagonal",
        "exact": "exact",
        "low_rank": "low_rank",
        "stride": "stride",
        "basis": "basis",
        "groups": "groups",
        "may_hide_flat_direction": "may_hide_flat_direction",
        "unresolved": "unresolved",
    },
)
class Hessian(NamedTuple):
    """The smoothed loss's Hessian: a dense matrix for the `head` coordinates, and the diagonal for all."""

    head: Ints
    matrix: Floats
    diagonal: Floats
    exact: bool  # from all rows, not a weighted sample of them. With `groups`: it has every link that fits
    low_rank: Floats | None = None  # with no `head`: Nyström rows, whose outer products add to the diagonal
    stride: float = 1.0  # if it is from the sample alone: the most times that it can exceed the true one
    basis: Basis | None = None  # what the head's `matrix` and diagonal are in
    groups: Sequence[LevelGroup] = ()  # categories outside the head, independent of each other given the numbers
    may_hide_flat_direction: bool = False  # where a number is explained by categories that it takes as independent
    unresolved: bool = False  # whether the rounding of extreme rows drowns the other rows in some direction

    @property
    def complete(self) -> bool:
        return len(self.head) == len(self.diagonal)


class Objective(Protocol):
    """The mean loss over the rows, as a function of the coefficients."""

    mean_squares: Floats  # of each coordinate's feature
    ordinary_shares: Floats  # below 1 where extreme rows may saturate: the other rows' size, over the feature's
    feature_shares: Floats  # the same, whether or not they may saturate
    uneven: bool  # whether some rows count for so little that the cost can't show how well they are fitted
    is_number: Mask  # by coordinate: whether its feature is a dense column
    classes: int  # coordinates for each feature
    constant_curvature: bool
    refinable: bool  # whether passes are cheap enough to spend on digits beyond the tolerance
    least_width: float | None  # None: the loss is smooth
    leeway: Floats  # about each coordinate's standard error, per unit of a kinked loss
    safe_move: float  # of a row's predictor: over this much, its curvature changes little
    most_pairs: int  # that L-BFGS has the memory for
    hessian_cost: float  # in passes
    needs_nystrom: bool  # whether its dense columns are too many for a Hessian, and get a Nyström approximation

    @property
    def passes(self) -> int: ...

    def measure(self, points: Sequence[Point]) -> list[Measured]:
        """Measures the loss and its gradient at all the points, in one pass."""

    def hessian(
        self,
        point: Point,
        exact: bool = False,
        weighting: Weighting = "curvature",
        *,
        basis: Basis | None = None,
        linked: bool = True,
    ) -> Hessian:
        """Takes a pass. Unless `linked`, categories outside the head get only their diagonal."""

    def sample_hessian(self, point: Point) -> Hessian | None:
        """The Hessian of the sample, which takes no pass. None if the sample is too small."""

    def balanced(self, theta: Floats) -> Floats:
        """Coefficients with the same predictions, and the least l2 penalty among those known to have them."""
