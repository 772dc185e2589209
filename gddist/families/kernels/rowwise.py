"""Applies a loss to many rows. Kernels call it by address, so a new loss compiles this loop and nothing else."""

import functools
import inspect
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import types

from gddist.core.arrays import Floats
from gddist.core.jit import call, callback, digest, inlined, kernel, scalar
from gddist.families.family import Family
from gddist.families.formula import UNREGISTERED, Terms

_ARRAY = types.CPointer(types.float64)
_SIGNATURE = types.void(*[_ARRAY] * 5, *[types.int64] * 3, types.float64, types.float64)
_registering = threading.Lock()


def _scalar_form(formula: Callable[..., Terms]) -> Callable[..., None]:
    def rowwise(
        y: Any, eta: Any, value: Any, slope: Any, curvature: Any,
        rows: int, classes: int, stride: int, setting: float, width: float,
    ) -> None:  # fmt: skip
        for i in range(rows):
            value[i], slope[i], curvature[i] = formula(y[i], eta[i], setting, width)

    return rowwise


def _vector_form(formula: Callable[..., None]) -> Callable[..., None]:
    def rowwise(
        y: Any, eta: Any, value: Any, slope: Any, curvature: Any,
        rows: int, classes: int, stride: int, setting: float, width: float,
    ) -> None:  # fmt: skip
        formula(y, eta, value, slope, curvature, (rows, classes, stride))

    return rowwise


@functools.cache
def loss_address(family: Family) -> int:
    """Of the compiled loop over the family's formula."""
    terms = type(family).terms
    with _registering:
        while UNREGISTERED:
            scalar(UNREGISTERED.pop())
    sources = {Path(inspect.getfile(terms)), *Path(__file__).parent.parent.glob("*.py")}
    form = _vector_form if family.link.has_classes else _scalar_form
    return callback(form(terms), _SIGNATURE, f"{family.name}{digest(sources):08x}", exact=True)


@inlined
def apply_loss(
    loss: int, setting: float, width: float, y: Floats, eta: Floats, value: Floats, slope: Floats, curvature: Floats
) -> None:
    """Fills `value` (rows), and `slope` and `curvature`, which like `eta` are (classes, at least rows)."""
    call(loss, (y, eta, value, slope, curvature, len(y), eta.shape[0], eta.shape[1], setting, width))


@kernel
def loss_terms(
    loss: int, setting: float, width: float, y: Floats, eta: Floats, value: Floats, slope: Floats, curvature: Floats
) -> None:
    apply_loss(loss, setting, width, y, eta, value, slope, curvature)
