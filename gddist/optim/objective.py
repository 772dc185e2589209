"""What a method may ask about the data."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from gddist.core.arrays import Floats, Ints
from gddist.optim.state import record

Point = tuple[Floats, float]  # coefficients, and the width that a kinked loss is smoothed over


class Measured(NamedTuple):
    """Weighted means over the rows, with no penalty."""

    loss: float
    smooth_loss: float
    gradient: Floats  # of the smooth loss
    validation_loss: float  # NaN if no rows are held out
    rounding: float  # how far rounding may have moved the loss


@record(
    "hessian",
    {
        "head": "head",
        "matrix": "matrix",
        "diagonal": "diagonal",
        "exact": "exact",
        "low_rank": "low_rank",
        "stride": "stride",
    },
)
class Hessian(NamedTuple):
    """The smoothed loss's Hessian: a dense matrix for the `head` coordinates, and the diagonal for all."""

    head: Ints
    matrix: Floats
    diagonal: Floats
    exact: bool  # from all rows, not a weighted sample of them
    low_rank: Floats | None = None  # with no `head`: Nyström rows, whose outer products add to the diagonal
    stride: float = 1.0  # if it is from the sample alone: the most times that it can exceed the true one

    @property
    def complete(self) -> bool:
        return len(self.head) == len(self.diagonal)


class Objective(Protocol):
    """The mean loss over the rows, as a function of the coefficients."""

    mean_squares: Floats  # of each coordinate's feature
    constant_curvature: bool
    refinable: bool  # whether passes are cheap enough to spend on digits beyond the tolerance
    least_width: float | None  # None: the loss is smooth
    leeway: Floats  # about each coordinate's standard error, per unit of a kinked loss
    hessian_cost: float  # in passes
    needs_nystrom: bool  # whether its dense columns are too many for a Hessian, and get a Nyström approximation

    @property
    def passes(self) -> int: ...

    def measure(self, points: Sequence[Point]) -> list[Measured]:
        """Measures the loss and its gradient at all the points, in one pass."""

    def hessian(self, point: Point, exact: bool = False) -> Hessian: ...

    def sample_hessian(self, point: Point) -> Hessian | None:
        """The Hessian of the sample, which takes no pass. None if the sample is too small."""

    def balanced(self, theta: Floats) -> Floats:
        """Coefficients with the same predictions, and the least l2 penalty among those known to have them."""
