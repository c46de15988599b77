"""Our reader of the wire format against the protobuf library's writer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from caffe_sd import CaffeError
from caffe_sd.data.datum import ByteLayout, decode_datum, to_datum
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.binary import decode_blob, encode_blob

IMAGES = arrays.array_shapes(min_dims=3, max_dims=3, max_side=7)
LABELS = st.integers(-(2**31), 2**31 - 1)
FLOATS = st.floats(allow_nan=False, width=32)


@given(arrays.arrays(np.float32, IMAGES, elements=FLOATS) | arrays.arrays(np.uint8, IMAGES), LABELS)
def test_datums_read_and_write_as_the_library_has_them(image, label):
    content = (
        {"data": image.tobytes()}
        if image.dtype == np.uint8
        else {"float_data": image.ravel().tolist()}
    )
    datum = pb.Datum(
        channels=len(image), height=image.shape[1], width=image.shape[2], label=label, **content
    )
    assert to_datum(image, label) == datum
    datum.encoded = False  # a field after the floats
    pixels, found = decode_datum(datum.SerializeToString())
    assert (found, pixels.dtype) == (label, image.dtype)
    np.testing.assert_array_equal(pixels, image)


@given(
    arrays.arrays(np.float32, arrays.array_shapes(min_dims=0, max_side=6), elements=FLOATS),
    st.sampled_from(["data", "double_data"]),
)
def test_blobs_read_and_write_as_the_library_has_them(values, field):
    blob = pb.BlobProto(
        shape={"dim": values.shape} if values.ndim else None, **{field: values.ravel().tolist()}
    )
    np.testing.assert_array_equal(decode_blob(blob).values, values, strict=True)
    written = pb.BlobProto()
    encode_blob(written, values)
    assert (list(written.data), tuple(written.shape.dim)) == (values.ravel().tolist(), values.shape)


@given(st.binary(max_size=40), st.sampled_from([decode_datum, decode_blob]))
def test_any_bytes_decode_or_raise_our_error(content, decode):
    try:
        decoded = decode(content)
    except CaffeError as error:
        assert str(error)
    else:
        assert isinstance(
            getattr(decoded, "values", None) if decode is decode_blob else decoded[0], np.ndarray
        )


def test_a_legacy_blob_matches_a_shape_padded_on_the_left():
    stored = decode_blob(pb.BlobProto(num=1, channels=1, height=2, width=3, data=range(6)))
    assert stored.shaped((2, 3)).tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(CaffeError, match="1 x 1 x 2 x 3 but the net needs 3 x 2"):
        stored.shaped((3, 2))


@given(arrays.arrays(np.uint8, (2, 3, 2)), LABELS, st.booleans())
def test_a_byte_layout_reads_its_own_kind_of_record_and_no_other(image, label, says_plain):
    layout, datum = ByteLayout((2, 3, 2)), to_datum(image, label)
    assert layout.encode(image, label) == datum.SerializeToString()
    if says_plain:
        datum.encoded = False
    record = datum.SerializeToString()
    pixels, found = layout.decode(record)
    assert found == label and np.array_equal(pixels, image)
    others = (
        record[:15],
        to_datum(image.reshape(2, 2, 3), label).SerializeToString(),
        record + pb.Datum(encoded=True).SerializeToString(),
        record + pb.Datum(channels=1).SerializeToString(),
    )
    assert [layout.decode(other) for other in others] == [None] * 4
