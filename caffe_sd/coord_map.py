"""How positions in one NetSpec top map to another's, and the Crop that lines two tops up.

A map is (axis, a, b): position x becomes a * x + b on the axes after `axis`.
"""

from typing import Any

import numpy as np

from caffe_sd.net_spec import Function, Top, layers

Map = tuple[int | None, Any, Any]

PASS_THROUGH_LAYERS = [
    *(
        "AbsVal",
        "BatchNorm",
        "Bias",
        "BNLL",
        "Clip",
        "Dropout",
        "Eltwise",
        "ELU",
        "Exp",
        "Log",
        "LRN",
    ),
    *("MVN", "Power", "PReLU", "ReLU", "Scale", "Sigmoid", "Split", "Swish", "TanH", "Threshold"),
]
_IDENTITY: Map = (None, 1, 0)


class UndefinedMapException(Exception):
    """The layer has no spatial correspondence between its bottom and top."""


class AxisMismatchException(Exception):
    """Two maps are for different axes."""


def _insist(condition: Any, message: str) -> None:
    # Scripts written for pycaffe catch AssertionError.
    if not np.all(condition):
        raise AssertionError(message)


def conv_params(fn: Function) -> tuple[int, Any, Any, Any]:
    """The axis, stride, dilated kernel size and pad of a convolution or pooling."""
    given = fn.params.get("convolution_param") or fn.params.get("pooling_param") or fn.params
    _insist(
        not any(name.endswith(("_h", "_w")) for name in given), "give sizes as lists, not _h and _w"
    )
    if "kernel_size" not in given:
        raise UndefinedMapException(f"{fn.type_name} has no kernel_size")
    kernel, stride, pad, dilation = (
        np.atleast_1d(given.get(name, default))
        for name, default in (("kernel_size", 1), ("stride", 1), ("pad", 0), ("dilation", 1))
    )
    return given.get("axis", 1), stride, dilation * (kernel - 1) + 1, pad


def crop_params(fn: Function) -> tuple[int, Any]:
    given = fn.params.get("crop_param", fn.params)
    return given.get("axis", 2), np.atleast_1d(given.get("offset", 0))


def inverse(mapping: Map) -> Map:
    axis, a, b = mapping
    return axis, 1 / a, -b / a


def compose(base_map: Map, next_map: Map) -> Map:
    """The map that applies `next_map`, then `base_map`."""
    axes = {base_map[0], next_map[0]} - {None}
    if len(axes) > 1:
        raise AxisMismatchException(f"the maps are for axes {base_map[0]} and {next_map[0]}")
    return (
        next(iter(axes), None),
        base_map[1] * next_map[1],
        base_map[1] * next_map[2] + base_map[2],
    )


def coord_map(fn: Function) -> Map:
    """From a layer's bottom to its top."""
    if fn.type_name in PASS_THROUGH_LAYERS:
        return _IDENTITY
    if fn.type_name == "Crop":
        axis, offset = crop_params(fn)
        return axis - 1, 1, -offset
    if fn.type_name not in ("Convolution", "Deconvolution", "Im2col", "Pooling"):
        raise UndefinedMapException(fn.type_name)
    axis, stride, kernel, pad = conv_params(fn)
    window_centre: Map = (axis, stride, (kernel - 1) / 2 - pad)
    return window_centre if fn.type_name == "Deconvolution" else inverse(window_centre)


def _maps_from_ancestors(top: Top) -> dict[Top, Map]:
    """For the top and each ancestor, nearest first, the map from it to the top."""
    maps, queue = {top: _IDENTITY}, [top]
    for current in queue:
        try:
            step = compose(maps[current], coord_map(current.fn))
        except UndefinedMapException:
            continue
        for bottom in current.fn.inputs[: 1 if current.fn.type_name == "Crop" else None]:
            if bottom not in maps:
                maps[bottom] = step
                queue.append(bottom)
    return maps


def coord_map_from_to(top_from: Top, top_to: Top) -> Map:
    """The map between two tops, through their nearest common ancestor."""
    to_source = _maps_from_ancestors(top_from)
    for ancestor, to_target in _maps_from_ancestors(top_to).items():
        if ancestor in to_source:
            return compose(to_target, inverse(to_source[ancestor]))
    raise RuntimeError("no spatial layers connect the two tops")


def crop(top_from: Top, top_to: Top) -> Top:
    """A Crop layer that cuts `top_from` to cover the same area as `top_to`."""
    axis, a, b = coord_map_from_to(top_from, top_to)
    _insist(a == 1, f"the tops differ in scale (a = {a})")
    _insist(b <= 0, f"the offset would be negative (b = {b})")
    _insist(np.round(b) == b, f"the offset would not be whole (b = {b})")
    offsets = [-int(value) for value in np.atleast_1d(b)]
    first_axis = 2 if axis is None else axis + 1
    return layers.Crop(top_from, top_to, crop_param={"axis": first_axis, "offset": offsets})
