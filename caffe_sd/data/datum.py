"""Datum records as arrays."""

import math
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from caffe_sd.data.images import decode_image
from caffe_sd.errors import CaffeError, require
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.binary import describe
from caffe_sd.proto.schema import message_class

# CHW pixels, uint8 or float32, and a label.
Sample = tuple[NDArray[Any], int]

_PackedDatum = message_class("caffe.views.PackedDatum")
_RawDatum = message_class("caffe.views.RawDatum")


def decode_datum(record: bytes, color: bool | None = None) -> Sample:
    try:
        datum = _PackedDatum.FromString(record)
    except DecodeError:
        raise CaffeError("it is corrupt, or is not a Datum") from None
    if datum.encoded:
        return decode_image(datum.data, color).transpose(2, 0, 1), datum.label
    shape = (datum.channels, datum.height, datum.width)
    values: NDArray[Any] = np.frombuffer(datum.data, np.uint8)
    if not len(values):
        values = np.frombuffer(_RawDatum.FromString(datum.SerializeToString()).float_data, "<f4")
    require(
        min(shape) > 0 and len(values) == math.prod(shape),
        f"it is corrupt: a Datum of shape {describe(shape)} holds {len(values)} values",
    )
    return values.reshape(shape), datum.label


def to_datum(pixels: NDArray[Any], label: int | None = None) -> pb.Datum:
    """A Datum of CHW `pixels`: bytes if they are uint8, else floats."""
    channels, height, width = pixels.shape
    datum = pb.Datum(channels=channels, height=height, width=width)
    if pixels.dtype == np.uint8:
        datum.data = pixels.tobytes()
    else:
        packed = _RawDatum(float_data=pixels.astype("<f4").tobytes())
        datum.MergeFromString(packed.SerializeToString())
    if label is not None:
        datum.label = int(label)
    return datum
