"""Single layers, forward and backward, through `caffe time` on both sides."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import OURS, print_table, real_caffe
from benchmarks.nets import time_net
from conformance.prototxt import layer

Shape = tuple[int, ...]
# A name, a type, the bottoms' shapes without their first axis, and the settings.
Case = tuple[str, str, list[Shape], dict[str, Any]]

_MAP, _ROW, _BATCH = (48, 56, 56), (4096,), 4
_FILLED = {"weight_filler": {"type": "gaussian", "std": 0.01}}
_CASES_A_NET = 8
# Real Caffe aborts when these are forced backward.
_UNFORCED = ("Accuracy", "Embed")


def _sliding(name: str, shape: Shape, kind: str = "Convolution", **settings: Any) -> Case:
    return name, kind, [shape], {"convolution_param": settings | _FILLED}


def _pooling(name: str, shape: Shape = _MAP, **settings: Any) -> Case:
    return name, "Pooling", [shape], {"pooling_param": settings}


def _cases() -> Iterator[Case]:
    for kind in (
        *("ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "AbsVal", "BNLL", "Exp", "Dropout", "MVN"),
        *("BatchNorm", "Scale", "Bias", "LRN", "Softmax", "Flatten"),
    ):
        yield kind, kind, [_MAP], {}
    for kind in ("BatchNorm", "PReLU", "Softmax", "Dropout", "Scale"):
        yield f"{kind}, rows", kind, [(16384,)], {}
        yield f"{kind}, 3 channels", kind, [(3, 200, 200)], {}
    yield "BatchNorm, 3-d", "BatchNorm", [(16, 16, 28, 28)], {}
    yield "Power", "Power", [_MAP], {"power_param": {"power": 2, "scale": 2, "shift": 1}}
    yield "LRN, within", "LRN", [_MAP], {"lrn_param": {"norm_region": 1, "local_size": 3}}
    for operation, name in enumerate(("PROD", "SUM", "MAX")):
        yield f"Eltwise {name}", "Eltwise", [_MAP] * 2, {"eltwise_param": {"operation": operation}}
    yield "Concat", "Concat", [_MAP] * 3, {}
    yield "Concat, rows", "Concat", [_MAP] * 3, {"concat_param": {"axis": 2}}
    yield "Crop", "Crop", [_MAP, (48, 50, 50)], {"crop_param": {"offset": 3}}
    yield "Tile", "Tile", [_MAP], {"tile_param": {"tiles": 3}}
    yield "Reshape", "Reshape", [_MAP], {"reshape_param": {"shape": {"dim": [0, 2, -1, 0]}}}
    yield "Reduction", "Reduction", [_MAP], {"reduction_param": {"axis": 2, "operation": 3}}
    yield "Scale, 2 bottoms", "Scale", [_MAP, (48,)], {"scale_param": {"axis": 0}}
    yield "SPP", "SPP", [_MAP], {"spp_param": {"pyramid_height": 3}}
    yield "Im2col", "Im2col", [_MAP], {"convolution_param": {"kernel_size": 3}}
    yield _pooling("MAX pooling", kernel_size=3, stride=2)
    yield _pooling("MAX pooling, 3 channels", (3, 200, 200), kernel_size=2, stride=2)
    yield _pooling("AVE pooling", pool=1, kernel_size=3, stride=1, pad=1)
    yield _pooling("AVE pooling, 3 channels", (3, 200, 200), pool=1, kernel_size=2, stride=2)
    yield _pooling("AVE pooling, global", pool=1, global_pooling=True)
    yield _pooling("MAX pooling, global", global_pooling=True)
    yield _sliding("Convolution, 1 to 1", (1, 400, 400), num_output=1, kernel_size=5)
    yield _sliding("Convolution, 7 to 13", (7, 99, 99), num_output=13, kernel_size=3)
    yield _sliding("Convolution, 64 to 1", (64, 80, 80), num_output=1, kernel_size=3)
    yield _sliding("Convolution, 1x1", (256, 28, 28), num_output=256, kernel_size=1)
    yield _sliding("Convolution, 11x11", (3, 227, 227), num_output=96, kernel_size=11, stride=4)
    yield _sliding("Convolution, whole map", (256, 6, 6), num_output=1024, kernel_size=6)
    yield _sliding("Convolution, dilated", _MAP, num_output=48, kernel_size=3, dilation=6, pad=6)
    yield _sliding("Convolution, 16 groups", _MAP, num_output=48, kernel_size=3, group=16)
    yield _sliding("Convolution, depthwise", _MAP, num_output=48, kernel_size=5, group=48)
    yield _sliding("Convolution, 1-d", (64, 2000), num_output=64, kernel_size=5)
    yield _sliding("Convolution, 3-d", (8, 12, 24, 24), num_output=16, kernel_size=3)
    yield _sliding("Convolution, 4-d", (4, 8, 8, 8, 8), num_output=8, kernel_size=3)
    for name, shape, settings in (
        ("", _MAP, {"num_output": 48, "kernel_size": 4, "stride": 2}),
        (", to 3", _MAP, {"num_output": 3, "kernel_size": 4, "stride": 2}),
        (", grouped", (21, 32, 32), {"num_output": 21, "kernel_size": 8, "stride": 4, "group": 21}),
        (", FCN's", (21, 8, 8), {"num_output": 21, "kernel_size": 64, "stride": 32}),
        (", HED's", (1, 30, 30), {"num_output": 1, "kernel_size": 32, "stride": 16}),
        (", 3-d", (8, 8, 12, 12), {"num_output": 8, "kernel_size": 2, "stride": 2}),
    ):  # fmt: skip
        yield _sliding(f"Deconvolution{name}", shape, "Deconvolution", **settings)
    for name, settings in (("", {}), (", transposed", {"transpose": True})):
        settings |= {"num_output": 2048} | _FILLED
        yield f"InnerProduct{name}", "InnerProduct", [_ROW], {"inner_product_param": settings}
    words = {"input_dim": 20_000, "num_output": 256}
    yield "Embed", "Embed", [(-1, 100)], {"embed_param": words, "loss_weight": 1}
    for name, scores, labels in (("", (20_000,), (-1, 1)), (", maps", (21, 99, 99), (-1, 99, 99))):
        yield f"SoftmaxWithLoss{name}", "SoftmaxWithLoss", [scores, labels], {}
        yield f"Accuracy{name}", "Accuracy", [scores, labels], {}
    yield "HingeLoss", "HingeLoss", [(20_000,), (-1, 1)], {}
    yield "EuclideanLoss", "EuclideanLoss", [_MAP] * 2, {}
    yield "SigmoidCrossEntropyLoss", "SigmoidCrossEntropyLoss", [_MAP, (-1, *_MAP)], {}


def _bottom(name: str, batch: int, shape: Shape) -> str:
    """Labels if the shape starts with -1. A map is pooled, to have the layout of one in a net."""
    if shape[0] < 0:
        settings = {"shape": {"dim": [batch, *shape[1:]]}}
        return layer("DummyData", [], [name], dummy_data_param=settings)
    settings = {"shape": {"dim": [batch, *shape]}, "data_filler": {"type": "uniform", "min": -1}}
    if len(shape) != 3:
        return layer("DummyData", [], [name], dummy_data_param=settings)
    return layer("DummyData", [], [f"{name}_"], dummy_data_param=settings) + layer(
        "Pooling", [f"{name}_"], [name], pooling_param={"kernel_size": 1}
    )


def _net(cases: list[Case], batch: int) -> str:
    text = "force_backward: true\n" * (cases[0][1] not in _UNFORCED)
    for number, (_, kind, shapes, settings) in enumerate(cases):
        bottoms = {f"x{number}_{at}": shape for at, shape in enumerate(shapes)}
        text += "".join(_bottom(name, batch, shape) for name, shape in bottoms.items())
        text += layer(kind, list(bottoms), [f"case{number}"], **settings)
    return text


def _milliseconds(command: list[str], folder: Path, iterations: int, count: int) -> list[float]:
    result = time_net(command, folder, iterations)
    return [sum(result.numbers(rf"case{number}\t\w+: (\S+)")) for number in range(count)]


def main(folder: Path, rounds: int, only: str) -> None:
    chosen = [case for case in _cases() if re.search(only, case[0])]
    unforced = [case for case in chosen if case[1] in _UNFORCED]
    others = [case for case in chosen if case not in unforced]
    groups = [others[at : at + _CASES_A_NET] for at in range(0, len(others), _CASES_A_NET)]
    rows = []
    for cases in filter(None, [*groups, unforced]):
        columns = []
        for batch, iterations in (_BATCH, 3 * rounds), (10 * _BATCH, rounds):
            (folder / "net.prototxt").write_text(_net(cases, batch))
            theirs = _milliseconds(real_caffe(), folder, iterations, len(cases))
            # More passes, as the first few still grow the heap.
            ours = _milliseconds(OURS, folder, 8 * iterations, len(cases))
            columns += [theirs, ours, [a / b for a, b in zip(theirs, ours, strict=True)]]
        rows += zip((case[0] for case in cases), *columns, strict=True)
    print_table(
        f"Single layers, forward and backward, ms at batch {_BATCH} and {10 * _BATCH}",
        ["", *["real Caffe", "ours", "x Caffe"] * 2],
        sorted(rows, key=lambda row: row[-1]),
    )
