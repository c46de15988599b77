"""The layer types, one module a family.

This package is also pycaffe's `layers`: `layers.Convolution(...)` makes a NetSpec layer.
"""

from typing import Any


def __getattr__(name: str) -> Any:
    if not name[:1].isupper():
        raise AttributeError(name)
    from caffe_sd.net_spec import Layers

    return getattr(Layers(), name)
