"""The histogram of scores that AUC is computed from.

Its bins are float32 values of a score's distance from the constant model's, cut to 12 bits of mantissa. So they are
as fine for a model that barely tells rows apart as for one that is sure of them.
"""

import numpy as np

from gddist.core.arrays import Floats, Ints
from gddist.core.jit import kernel

_DROPPED_BITS = 11
_NEAREST, _FARTHEST = (int(np.float32(2.0**power).view(np.int32)) >> _DROPPED_BITS for power in (-32, 12))
BINS = 2 * (_FARTHEST - _NEAREST + 1)


@kernel
def add_ranks(bits: Ints, y: Floats, weight: Floats, histogram: Floats) -> None:
    """`bits` are the distances' own. `histogram` is (BINS, 2) flattened, by label."""
    for i in range(len(bits)):
        size = min(max((bits[i] & 0x7FFFFFFF) >> _DROPPED_BITS, _NEAREST), _FARTHEST) - _NEAREST
        histogram[np.uint64(2 * (size ^ (bits[i] >> 31)) + BINS + int(y[i]))] += weight[i]
