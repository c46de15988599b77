"""NetSpec, io, Classifier, Detector and coord_map."""

import cv2
import numpy as np
import pytest

import caffe_sd
from caffe_sd import coord_map, io
from caffe_sd import layers as L
from caffe_sd import params as P
from caffe_sd.proto.text import read_net
from tests.helpers import layer, make_net, source, write


def test_netspec_names_and_fills_layers_as_pycaffe_does():
    n = caffe_sd.NetSpec()
    n.data, n["label"] = L.DummyData(shape=[{"dim": [1, 2]}, {"dim": 1}], ntop=2)
    hidden = L.ReLU(
        L.InnerProduct(n.data, num_output=3, bias_term=0, param={"lr_mult": 2}), in_place=True
    )
    n.pool = L.Pooling(hidden, pool=P.Pooling.AVE, include={"phase": caffe_sd.TEST})
    n.quiet = L.Silence(n.label, ntop=0)
    expected = """
    layer { name: "data" type: "DummyData" top: "data" top: "label" dummy_data_param { shape { dim: [1, 2] } shape { dim: 1 } } }
    layer { name: "InnerProduct1" type: "InnerProduct" bottom: "data" top: "InnerProduct1" param { lr_mult: 2 }
            inner_product_param { num_output: 3 bias_term: false } }
    layer { name: "ReLU1" type: "ReLU" bottom: "InnerProduct1" top: "InnerProduct1" }
    layer { name: "pool" type: "Pooling" bottom: "InnerProduct1" top: "pool" include { phase: TEST } pooling_param { pool: AVE } }
    layer { name: "quiet" type: "Silence" bottom: "label" }"""
    assert n.to_proto() == read_net(write("expected", expected))
    with pytest.raises(AttributeError, match='did you mean "num_output"'):
        L.InnerProduct(n.data, num_outputs=3).to_proto()


def test_the_transformer_applies_its_steps_in_order_and_undoes_them():
    transformer = io.Transformer({"x": (1, 3, 2, 4)})
    transformer.set_transpose("x", (2, 0, 1))
    transformer.set_channel_swap("x", (1, 2, 0))
    transformer.set_raw_scale("x", 255)
    transformer.set_mean("x", np.array([1, 2, 3]))
    transformer.set_input_scale("x", 0.5)
    image = np.random.default_rng(0).random((2, 4, 3), np.float32)
    kept, prepared = image.copy(), transformer.preprocess("x", image)
    np.testing.assert_allclose(prepared[2], (image[..., 0] * 255 - 3) / 2, rtol=1e-6)
    np.testing.assert_allclose(transformer.deprocess("x", prepared), kept, atol=1e-6)
    assert transformer.preprocess("x", np.ones((9, 9, 3))).shape == (3, 2, 4)


def test_arrays_round_trip_through_messages():
    array = np.arange(24.0).reshape(2, 3, 4)
    np.testing.assert_array_equal(
        io.blobproto_to_array(io.array_to_blobproto(array, -array), return_diff=True), -array
    )
    np.testing.assert_array_equal(
        io.blobprotovector_str_to_arraylist(io.arraylist_to_blobprotovector_str([array]))[0], array
    )
    for dtype in (np.uint8, float):
        np.testing.assert_array_equal(
            io.datum_to_array(io.array_to_datum(array.astype(dtype), 1)),
            array.astype(dtype),
            strict=True,
        )


def averaging_net():
    """Its scores are the mean of each input channel."""
    text = source("x", 3, 3, 4, 4) + layer(
        "Pooling", ["x"], ["y"], pooling_param={"pool": "AVE", "global_pooling": True}
    )
    make_net(text).save("weights")
    return write("net", text), "weights"


def test_the_classifier_scores_the_centre_or_ten_crops():
    image = np.random.default_rng(0).random((6, 6, 3), np.float32)
    classifier = caffe_sd.Classifier(
        *averaging_net(), image_dims=(6, 6), raw_scale=2, channel_swap=(2, 1, 0)
    )
    means = [
        2 * image[y : y + 4, x : x + 4, ::-1].mean((0, 1))
        for y, x in ((1, 1), (0, 0), (0, 2), (2, 0), (2, 2))
    ]
    np.testing.assert_allclose(
        classifier.predict([image], oversample=False).ravel(), means[0], rtol=1e-5
    )
    np.testing.assert_allclose(
        classifier.predict([image, image]), [np.mean(means, 0)] * 2, rtol=1e-5
    )


def test_the_detector_scores_windows_and_pads_context_with_the_mean():
    pixels = np.zeros((20, 40, 3), np.uint8)
    pixels[:, :20, 2] = 255  # red on the left
    cv2.imwrite("image.png", pixels)
    windows = np.array([[6, 6, 10, 10], [6, 26, 10, 30]])
    found = caffe_sd.Detector(*averaging_net()).detect_windows(iter([("image.png", windows)]))
    assert [one["prediction"].ravel().tolist() for one in found] == [[1, 0, 0], [0, 0, 0]]
    detector = caffe_sd.Detector(
        *averaging_net(), mean=np.array([8, 6, 4]), raw_scale=8, context_pad=1
    )
    crop = detector.crop(io.load_image("image.png"), [0, 0, 7, 7])
    assert crop[0, 0].tolist() == [1, 0.75, 0.5] and crop[2, 2].round(2).tolist() == [1, 0, 0]


def test_coord_map_finds_fcns_crop():
    data = L.Input(shape={"dim": [1, 1, 64, 64]})
    pooled = L.Pooling(L.ReLU(L.Convolution(data, kernel_size=3, pad=10)), kernel_size=2, stride=2)
    upsampled = L.Deconvolution(pooled, convolution_param={"kernel_size": 4, "stride": 2})
    # The padding adds 9 pixels, and the overlapping deconvolution one more.
    assert list(coord_map.crop(upsampled, data).to_proto().layer[-1].crop_param.offset) == [10]
    with pytest.raises(AssertionError, match="scale"):
        coord_map.crop(pooled, data)
