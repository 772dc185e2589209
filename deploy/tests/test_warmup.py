import importlib
import pkgutil

from numba.core.dispatcher import Dispatcher

import gddist
from gddist.design.block import Kinds
from gddist.families.registry import FAMILIES


def test_the_image_holds_every_kernel_and_loss(image):
    names = [found.name for found in pkgutil.walk_packages(gddist.__path__, "gddist.") if ".kernels." in found.name]
    members = [member for name in names for member in vars(importlib.import_module(name)).values()]
    kernels = {member.__name__ for member in members if isinstance(member, Dispatcher)}
    assert "add_pass" in kernels
    compiled = " ".join(path.name for path in image.kernels.rglob("*.nbc"))
    wanted = [*(f".{name}_" for name in kernels), *(f".rowwise_{loss}" for loss in FAMILIES)]
    wanted += [f".{kind}_{way}_" for kind in Kinds._fields for way in ("forward", "backward")]
    wanted += [f".{name}_float{bits}" for name in ("copy_columns", "add_moments") for bits in (32, 64)]
    assert [name for name in wanted if name not in compiled] == [], "Add a job that uses it to gddist/warmup.py."
