"""Coefficients' names as Arrow arrays, since there may be millions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gddist.design.levels import first_places, keys_of
from gddist.sources.text import TEXT


def made_unique(names: pa.Array) -> pa.Array:
    """Adds a ' to each name until no earlier one is the same: a column may really be called colour=red."""
    firsts = first_places(keys_of([pc.ascii_rtrim(names, "'")]))
    may_clash = np.bincount(firsts)[firsts] > 1
    if not may_clash.any():
        return names
    taken: dict[str, None] = {}
    for name in names.filter(may_clash).to_pylist():
        while name in taken:
            name += "'"
        taken[name] = None
    return pc.replace_with_mask(names, pa.array(may_clash), pa.array(list(taken), TEXT))
