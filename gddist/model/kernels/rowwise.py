"""Applies a loss to many rows. Kernels call it by address, so a new loss compiles this loop and nothing else."""

import functools
from collections.abc import Callable
from typing import Any

from numba import types

from gddist.arrays import Floats
from gddist.jit import call, callback, inlined, kernel
from gddist.model.kernels import formulas
from gddist.model.losses import FAMILIES, Loss

_ARRAY = types.CPointer(types.float64)
_SIGNATURE = types.void(*[_ARRAY] * 5, *[types.int64] * 3, types.float64, types.float64)


def _scalar_form(formula: Callable[..., formulas.Terms]) -> Callable[..., None]:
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
def _address(name: str) -> int:
    form = _vector_form if FAMILIES[name].link == "softmax" else _scalar_form
    return callback(form(getattr(formulas, name)), _SIGNATURE, name, exact=True)


def loss_address(loss: Loss) -> int:
    return _address(loss.name)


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
