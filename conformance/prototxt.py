"""Prototxt text for checks, tests and benchmarks."""

from collections.abc import Sequence
from typing import Any

from caffe_sd.net_spec import assign_proto
from caffe_sd.proto import caffe_pb2 as pb


def layer(kind: str, bottoms: Sequence[str], tops: Sequence[str], **fields: Any) -> str:
    param = pb.LayerParameter(name=tops[0] if tops else "sink", type=kind, bottom=bottoms, top=tops)
    for name, value in fields.items():
        assign_proto(param, name, value)
    return f"layer {{\n{param}}}\n"
