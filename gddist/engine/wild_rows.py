"""Sums a block's loss in two parts, so that the fixed cost of its wild rows can't round away the rest."""

import numpy as np

from gddist.core.arrays import Floats
from gddist.design.block import NO_VALUES, Block, weights_or_ones
from gddist.engine.outliers import WildRows, wanted_predictors
from gddist.model.linear import Linear, row_terms

WILD_TOTALS = 4
_STRAIGHT = 1e5  # widths from the kink, where smoothing no longer bends the loss


def split_loss(block: Block, linear: Linear, widths: Floats, wild_rows: WildRows) -> Floats:
    """As (WILD_TOTALS, candidates): the ordinary rows' loss, that plus what smoothing adds to any row, how much more
    the wild rows lose than under the predictor `wild_rows.centre`, and the size of that sum's terms."""
    family, weight = linear.family, weights_or_ones(block.weight, block.rows)
    offset = block.offset if len(block.offset) else np.zeros(block.rows)
    wanted = wanted_predictors(family, block)
    wild = np.flatnonzero(np.abs(wanted - wild_rows.centre) > wild_rows.radius)
    distance, ordinary_weight = np.abs(wanted[wild] - wild_rows.centre), weight.copy()
    ordinary_weight[wild] = 0
    anchored, slope, _ = row_terms(family, block.target[wild], wild_rows.centre + offset[None, wild])
    totals = np.empty((WILD_TOTALS, len(widths)))
    for k, width in enumerate(widths.tolist()):
        one = linear._replace(beta=np.ascontiguousarray(linear.beta[:, k : k + 1]))
        eta = one.predictors(block._replace(offset=NO_VALUES))
        losses, move = row_terms(family, block.target, eta + offset)[0], eta[0, wild] - wild_rows.centre
        changes = np.where(np.abs(move) < distance / 2, slope[0] * move, losses[wild] - anchored)
        smoothing = 0.0
        if width:
            errors, zeros = np.clip(eta - wanted, -_STRAIGHT * width, _STRAIGHT * width), np.zeros(block.rows)
            added = row_terms(family, zeros, errors, width)[0] - row_terms(family, zeros, errors)[0]
            smoothing = float(weight @ added)
        loss = ordinary_weight @ losses
        totals[:, k] = loss, loss + smoothing, weight[wild] @ changes, weight[wild] @ np.abs(changes)
    return totals
