"""Blocks on a worker's own disk. SGD takes its rows from all over the data, which Parquet can't serve."""

import mmap
import tempfile
from collections.abc import Iterable, Sequence

import numpy as np

from gddist.core.errors import GddistError
from gddist.design.block import Block

_ALIGNMENT = 64
# Linux caches a file in pieces as large as its writes, and reading one tile brings its whole piece into the process.
_WRITE_BYTES = 1 << 18


class Scratch:
    """Groups of blocks, mapped from a temporary file. It has no name, so it goes however the job ends."""

    def __init__(self, folder: str, groups: Sequence[Iterable[tuple[Block, int]]]) -> None:
        layouts = []
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                file.write(bytes(_ALIGNMENT))
                for number, (block, subset) in ((n, one) for n, group in enumerate(groups) for one in group):
                    layout = []
                    for part in block:
                        layout.append((part.shape, part.dtype, file.tell()))
                        content = part.reshape(-1).view(np.uint8)
                        file.writelines(
                            content[n : n + _WRITE_BYTES].data for n in range(0, len(content), _WRITE_BYTES)
                        )
                        file.write(bytes(-part.nbytes % _ALIGNMENT))
                    layouts.append((number, layout, subset))
                file.flush()
                self._map = mmap.mmap(file.fileno(), 0)
        except OSError as error:
            raise GddistError(
                f"sgd keeps the rows that don't fit in memory in {folder}: {error.strerror}. "
                "Set DASK_TEMPORARY_DIRECTORY to a larger disk, or raise cluster.memory."
            ) from None
        self.groups: list[list[tuple[Block, int]]] = [[] for _ in groups]
        for number, layout, subset in layouts:
            block = Block(*(np.ndarray(shape, dtype, self._map, start) for shape, dtype, start in layout))
            self.groups[number].append((block, subset))

    def release(self) -> None:
        """Gives back the pages that have been read, which count as the process's memory until then."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)
