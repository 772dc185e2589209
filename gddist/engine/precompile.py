"""Readies the kernels of a pass while the rows load: from the disk cache, or the first time by compiling them."""

import threading

import numpy as np

from gddist.design.block import NO_VALUES, Block, Kinds
from gddist.engine.block_cache import BlockCache
from gddist.execution.workspace import Workspace
from gddist.families.family import Family
from gddist.model.kernels.products import product_addresses
from gddist.model.linear import Linear, row_terms
from gddist.sources.tiles import Tiles


def compile_ahead(workspace: Workspace, family: Family) -> None:
    """Starts compiling once the first rows are in. Numba does one thing at a time, and the load's kernels go first."""

    def start(kinds: Kinds[bool]) -> None:
        threading.Thread(target=_use_kernels, args=[family, kinds], name="gddist-compile").start()

    workspace.kept(BlockCache).awaiting_rows.append(start)


def _use_kernels(family: Family, kinds: Kinds[bool]) -> None:
    product_addresses(kinds)
    slots, target = np.empty(0, np.uint32), np.ones(1)
    block = Block(
        *Tiles.of(1, []).arrays,
        codes=np.empty((1, 0), np.uint32),
        sparse_starts=np.empty(0, np.int64),
        sparse_slots=slots,
        sparse_values=NO_VALUES,
        target=target,
        weight=NO_VALUES,
        offset=NO_VALUES,
    )
    row_terms(family, target, Linear(family, np.zeros(1), np.zeros((2, 2))).predictors(block))
