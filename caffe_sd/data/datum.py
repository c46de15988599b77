"""Datum records as arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caffe_sd.data.images import decode_image
from caffe_sd.errors import CaffeError
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto import wire
from caffe_sd.proto.binary import describe

# CHW pixels, uint8 or float32, and a label.
Sample = tuple[NDArray[Any], int]

_CHANNELS, _HEIGHT, _WIDTH, _DATA, _LABEL, _FLOAT_DATA, _ENCODED = range(1, 8)


def decode_datum(record: bytes, color: bool | None = None) -> Sample:
    fields, last = wire.split(record), wire.last
    label, content = last(fields, _LABEL, 0), last(fields, _DATA, b"")
    if last(fields, _ENCODED, 0):
        return decode_image(content, color).transpose(2, 0, 1), label
    shape = (last(fields, _CHANNELS, 0), last(fields, _HEIGHT, 0), last(fields, _WIDTH, 0))
    values = (
        np.frombuffer(content, np.uint8) if content else wire.floats(fields[_FLOAT_DATA]).copy()
    )
    if min(shape) <= 0 or len(values) != math.prod(shape):
        raise CaffeError(
            f"it is corrupt: a Datum of shape {describe(shape)} holds {len(values)} values"
        )
    return values.reshape(shape), label


def to_datum(pixels: NDArray[Any], label: int | None = None) -> pb.Datum:
    """A Datum of CHW `pixels`: bytes if they are uint8, else floats."""
    channels, height, width = pixels.shape
    datum = pb.Datum(channels=channels, height=height, width=width)
    if pixels.dtype == np.uint8:
        datum.data = pixels.tobytes()
    else:
        datum.MergeFromString(wire.packed(_FLOAT_DATA, pixels))
    if label is not None:
        datum.label = int(label)
    return datum
