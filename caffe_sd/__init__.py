"""Caffe, reimplemented on PyTorch, with stochastic depth built in.

`import caffe_sd as caffe` gives pycaffe's interface. Names load on first use, so that commands
which need no torch start at once.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

TRAIN, TEST = 0, 1

if TYPE_CHECKING:
    from caffe_sd._api import *  # noqa: F403

_MODULE_OF = {
    name: module
    for module, names in {
        "alias": "alias_as_caffe",
        "blob": "Blob",
        "errors": "CaffeError",
        "layers.registry": "layer_type_list",
        "net": "Net",
        "net_spec": "NetSpec params to_proto",
        "python_layer": "Layer",
        "runtime": "set_device set_mode_cpu set_mode_gpu set_random_seed",
        "solver.solver": "AdaDeltaSolver AdaGradSolver AdamSolver NesterovSolver RMSPropSolver "
        "SGDSolver Solver get_solver",
        "stochdepth.module": "ResidualWithLayerDropout",
        "stochdepth.survival": "Survival",
    }.items()
    for name in names.split()
}
__all__ = ["TEST", "TRAIN", "layers", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        value = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    elif name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
        value = importlib.import_module(f"{__name__}.{name}")
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
