"""Binary messages, and the arrays inside BlobProtos."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from caffe_sd.errors import CaffeError, located, require
from caffe_sd.files import StrPath, read_bytes, write_bytes
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.schema import message_class

M = TypeVar("M", bound=Message)
Shape = tuple[int, ...]
Array = NDArray[np.float32]

_RawBlob = message_class("caffe.views.RawBlob")
_LEGACY_AXES = ("num", "channels", "height", "width")


def read_message(path: StrPath, message: M, kind: str) -> M:
    try:
        message.ParseFromString(read_bytes(path))
    except DecodeError:
        raise CaffeError(f"{path} is truncated or corrupt, or is not a {kind}") from None
    return message


@dataclass
class StoredBlob:
    """The values of a BlobProto. A legacy one always has four axes."""

    values: Array
    legacy: bool = False

    def shaped(self, shape: Shape) -> Array:
        """The values in the shape that a layer needs, if the stored shape means the same."""
        expected = (1,) * (4 - len(shape)) + shape if self.legacy else shape
        require(
            self.values.shape == expected,
            f"the stored shape is {describe(self.values.shape)} but the net needs "
            f"{describe(shape)}",
        )
        return self.values.reshape(shape)


def describe(shape: Shape) -> str:
    return " x ".join(map(str, shape)) or "a scalar"


def decode_blob(blob: Any) -> StoredBlob:
    """Reads a BlobProto or its raw view. The array may be read-only."""
    if not isinstance(blob, _RawBlob):
        blob = _RawBlob.FromString(blob.SerializeToString())
    legacy = any(blob.HasField(axis) for axis in _LEGACY_AXES)
    shape = tuple(getattr(blob, axis) for axis in _LEGACY_AXES) if legacy else tuple(blob.shape.dim)
    require(len(shape) <= 32 and min(shape, default=0) >= 0, f"a stored blob has shape {shape}")
    dtype = np.dtype("<f8" if blob.double_data else "<f4")
    content = b"".join(blob.double_data or blob.data)
    count = math.prod(shape)
    require(
        len(content) == count * dtype.itemsize,
        f"a stored blob of shape {describe(shape)} holds {len(content) // dtype.itemsize} float "
        f"values, not {count}"
        + ("" if content else "; half-precision and compressed weights are not supported"),
    )
    values = np.frombuffer(content, dtype).astype(np.float32, copy=False)
    return StoredBlob(values.reshape(shape), legacy)


def encode_blob(blob: pb.BlobProto, data: Array, diff: Array | None = None) -> None:
    raw = _RawBlob(data=[data.astype("<f4", copy=False).tobytes()])
    if diff is not None:
        raw.diff.append(diff.astype("<f4", copy=False).tobytes())
    blob.MergeFromString(raw.SerializeToString())
    if data.ndim:
        blob.shape.dim.extend(data.shape)


def read_blob(path: StrPath) -> Array:
    """The array in a .binaryproto."""
    blob = read_message(path, _RawBlob(), ".binaryproto")
    with located(path):
        return decode_blob(blob).values.copy()


def write_blob(path: StrPath, values: NDArray[Any]) -> None:
    """Writes a .binaryproto with the four legacy axes, which old readers of mean files need."""
    blob = pb.BlobProto(**dict(zip(_LEGACY_AXES, values.shape, strict=True)))
    encode_blob(blob, values)
    blob.ClearField("shape")
    write_bytes(path, blob.SerializeToString())
