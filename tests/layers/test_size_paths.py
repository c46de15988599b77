"""The paths that only large or oddly shaped inputs take, which the recorded cases are too small for."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import caffe_sd
from caffe_sd import backends
from caffe_sd.backends import lists
from caffe_sd.backends.cpu import convolutions, matmul
from conformance.jobs import worst_difference
from conformance.record import read_recorded, recorded_jobs
from tests.helpers import conv, feed, layer, make_net, source

_SIZED = ("Convolution", "Deconvolution", "InnerProduct", "LSTM", "RNN")
JOBS = [job for job in recorded_jobs() if job.name.startswith(_SIZED) or job.group != "layers"]
RECORDED = read_recorded()


@pytest.fixture(autouse=True)
def without_compiled_kernels():
    with backends.using("cpu", "fused"):
        yield


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_the_paths_for_large_inputs_match_real_caffe(job, monkeypatch, tmp_path):
    monkeypatch.setattr(convolutions, "_TINY", 0)
    monkeypatch.setattr(convolutions, "_FEW_OUTPUTS", 0)
    monkeypatch.setattr(matmul, "_SMALLEST", 1)
    monkeypatch.setattr(matmul, "_USES_WORTH_PACKING", 1)
    monkeypatch.setattr(lists, "_VALUES_IN_CACHE", 5)
    monkeypatch.setattr(lists, "_VALUES_A_PIECE", 5)
    error, where = worst_difference(job.run(tmp_path), RECORDED[job.name])
    assert error <= job.tolerance, where


@given(st.integers(1, 7), st.integers(1, 7), st.integers(2, 4), st.integers(0, 2))
def test_deconvolution_to_few_channels_equals_torchs(height, width, stride, pad):
    settings = {"kernel_size": [height, width], "stride": stride, "pad": pad}
    text = source("x", 2, 3, 5, 4) + conv("y", "x", 2, "Deconvolution", settings)
    net = feed(make_net(text))
    x, weight, bias = (torch.tensor(blob.data) for blob in (net.blobs["x"], *net.params["y"]))
    expected = F.conv_transpose2d(x, weight, bias, stride, pad)
    np.testing.assert_allclose(net.forward()["y"], expected, atol=1e-5)


@pytest.mark.parametrize("channels", [16, 200])
def test_packed_weights_follow_a_pyramid_of_shapes(channels):
    net = make_net(source("x", 1, channels, 9, 9) + conv("y", "x", 128), caffe_sd.TEST)
    weight, bias = (torch.tensor(blob.data) for blob in net.params["y"])
    for size in (20, 14, 3, 20, 14, 14, 20):
        net.blobs["x"].reshape(1, channels, size, size)
        expected = F.conv2d(torch.tensor(feed(net, size).blobs["x"].data), weight, bias, 1, 1)
        np.testing.assert_allclose(net.forward()["y"], expected, atol=2e-4)


@pytest.mark.parametrize("beta", [0.75, 0.5])
def test_lrn_a_few_images_at_a_time_equals_torchs(beta):
    settings = {"local_size": 5, "alpha": 0.3, "beta": beta, "k": 2}
    net = feed(
        make_net(source("x", 5, 9, 150, 130) + layer("LRN", ["x"], ["y"], lrn_param=settings))
    )
    expected = F.local_response_norm(torch.tensor(net.blobs["x"].data), 5, 0.3, beta, 2)
    np.testing.assert_allclose(net.forward()["y"], expected, atol=1e-5)
