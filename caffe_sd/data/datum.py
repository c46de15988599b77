"""Datum records as arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caffe_sd.data.images import decode_image
from caffe_sd.errors import CaffeError
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.binary import describe
from caffe_sd.proto.schema import message_class

# CHW pixels, uint8 or float32, and a label.
Sample = tuple[NDArray[Any], int]

_RawDatum = message_class("caffe.views.RawDatum")

_CHANNELS, _HEIGHT, _WIDTH, _DATA, _LABEL, _FLOAT_DATA, _ENCODED = range(1, 8)
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_FLOAT_TAG = _FLOAT_DATA << 3 | _FIXED32
_TAGGED_FLOAT = np.dtype([("tag", "u1"), ("value", "<f4")])


def _varint(record: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = record[at]
        value, at = value | (byte & 0x7F) << shift, at + 1
        if byte < 0x80:
            return value, at
    raise ValueError("endless varint")


def _fields(record: bytes) -> dict[int, Any]:
    """The fields by number, with the arrays as views of the record.

    protobuf would copy the floats one by one, and calls malloc_trim every few thousand messages,
    which hands a whole iteration's memory back to the system.
    """
    fields: dict[int, Any] = {}
    floats = []
    at = 0
    while at < len(record):
        if record[at] == _FLOAT_TAG:
            run = np.frombuffer(record, _TAGGED_FLOAT, (len(record) - at) // 5, at)
            breaks = run["tag"] != _FLOAT_TAG
            length = int(breaks.argmax()) or len(run)
            floats.append(run["value"][:length])
            at += 5 * length
            continue
        tag, at = _varint(record, at)
        number, kind = divmod(tag, 8)
        if kind == _VARINT and number != _DATA:
            fields[number], at = _varint(record, at)
        elif kind == _BYTES:
            size, at = _varint(record, at)
            content, at = np.frombuffer(record, np.uint8, size, at), at + size
            if number == _FLOAT_DATA:
                floats.append(content.view("<f4"))
            elif number == _DATA:
                fields[number] = content
        else:
            at += {_FIXED32: 4, _FIXED64: 8}[kind]
    fields[_FLOAT_DATA] = np.concatenate(floats) if floats else ()
    return fields


def decode_datum(record: bytes, color: bool | None = None) -> Sample:
    try:
        fields = _fields(record)
    except (IndexError, KeyError, ValueError, OverflowError):
        raise CaffeError("it is corrupt, or is not a Datum") from None
    label = (fields.get(_LABEL, 0) + 2**31) % 2**32 - 2**31
    values = fields.get(_DATA, b"")
    if fields.get(_ENCODED):
        return decode_image(values, color).transpose(2, 0, 1), label
    shape = (fields.get(_CHANNELS, 0), fields.get(_HEIGHT, 0), fields.get(_WIDTH, 0))
    values = values if len(values) else fields[_FLOAT_DATA]
    if not 0 < len(values) == math.prod(shape):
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
        packed = _RawDatum(float_data=pixels.astype("<f4").tobytes())
        datum.MergeFromString(packed.SerializeToString())
    if label is not None:
        datum.label = int(label)
    return datum
