"""Train linear models on large Parquet data over Dask."""

import importlib
from typing import TYPE_CHECKING, Any

from gddist.core.errors import GddistError, InvalidInput
from gddist.core.notices import DataWarning

if TYPE_CHECKING:
    from gddist.api import resume, submit
    from gddist.service.run import Run

__all__ = ["DataWarning", "GddistError", "InvalidInput", "Run", "resume", "submit"]
_HOMES = {"submit": "gddist.api", "resume": "gddist.api", "Run": "gddist.service.run"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'gddist' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
