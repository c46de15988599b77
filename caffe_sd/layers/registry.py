"""Layer types by name."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from caffe_sd import layers
from caffe_sd.errors import CaffeError, suggestion
from caffe_sd.layers.base import Layer

LayerClass = TypeVar("LayerClass", bound=type[Layer])

_TYPES: dict[str, type[Layer]] = {}


def register(*names: str) -> Callable[[LayerClass], LayerClass]:
    """Makes a Layer subclass available to prototxts as `type: "<name>"`."""

    def add(cls: LayerClass) -> LayerClass:
        for name in names:
            # A user's class wins over ours, whichever is imported first.
            if name not in _TYPES or not cls.__module__.startswith(layers.__name__):
                _TYPES[name] = cls
        return cls

    return add


# Their public names: `Layer` is pycaffe's base class for NumPy layers.
TorchLayer, register_layer = Layer, register


@cache
def _import_families() -> None:
    for module in pkgutil.walk_packages(layers.__path__, f"{layers.__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


def layer_type_list() -> list[str]:
    """The names of all layer types."""
    _import_families()
    return sorted(_TYPES)


def layer_class(name: str) -> type[Layer]:
    _import_families()
    if name not in _TYPES:
        raise CaffeError(f'unknown layer type "{name}"{suggestion(name, _TYPES)}')
    return _TYPES[name]
