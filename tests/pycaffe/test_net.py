import gc
import sys

import numpy as np
import pytest

import caffe_sd
from caffe_sd import TEST, TRAIN, CaffeError
from tests.helpers import (
    assert_same,
    conv,
    dense,
    feed,
    in_place,
    layer,
    make_net,
    make_solver,
    normed,
    run,
    source,
    squares,
    weights_of,
    write,
)

TEXT = (
    "force_backward: true "
    + source("x", 2, 3, 6, 6)
    + normed("a", "x")
    + in_place("ReLU", "a")
    + conv("b", "a", 2)
)
LINEAR = "force_backward: true " + source("x", 2, 3) + dense("fc", "x", 4)


def trained(phase=TEST):
    net = feed(make_net(TEXT))
    net.forward()
    net.save("weights")
    return feed(make_net(TEXT, phase, weights="weights"))


def test_every_constructor_form_loads_the_weights():
    expected, path = weights_of(trained()), str(write("net", TEXT))
    for net in (
        caffe_sd.Net(path, "weights", TEST),
        caffe_sd.Net(path, TEST, weights="weights"),
        caffe_sd.Net(network_file=path, phase=TRAIN, level=1, stages=["s"], weights="weights"),
    ):
        assert_same(weights_of(net), expected)


def test_the_structure_is_described_as_pycaffe_does():
    net = make_net(source("x", 1, 2) + dense("a", "x") + dense("b", "x", loss_weight=2))
    assert net._layer_names == ["x", "x_x_0_split", "a", "b"] == list(net.layer_dict)
    assert (net.inputs, net.outputs, list(net.params)) == (["x"], ["a", "b"], ["a", "b"])
    assert net.bottom_names["b"] == ["x_x_0_split_1"] and net.top_names["a"] == ["a"]
    assert list(net.blob_loss_weights.values()) == [0, 0, 0, 0, 2]
    assert net.blobs["b"].diff.item() == 2
    assert net._forward(0, 3) == 2 * net.blobs["b"].data.item()


@pytest.mark.parametrize("phase", [TRAIN, TEST])
def test_views_kept_across_calls_stay_live(phase):
    net, fresh = trained(phase), feed(make_net(TEXT, phase, weights="weights"), seed=1)
    x, inner, out = net.blobs["x"].data[0], net.blobs["a"].data, net.forward()["b"]
    weight, gain, variance = (
        net.params["b"][0].data[1],
        net.params["a_Scale"][0].data,
        net.params["a_BatchNorm"][1].data,
    )
    net.forward()
    x[...] = fresh.blobs["x"].data[0]
    net.blobs["x"].data[1] = fresh.blobs["x"].data[1]
    weight *= 2
    gain += 1
    variance *= 3
    fresh.params["b"][0].data[1] *= 2
    fresh.params["a_Scale"][0].data[...] += 1
    fresh.params["a_BatchNorm"][1].data[...] *= 3
    net.forward()
    np.testing.assert_allclose(out, fresh.forward()["b"], atol=1e-5)
    np.testing.assert_allclose(inner, fresh.blobs["a"].data, atol=1e-5)


@pytest.mark.parametrize("edit", ["a", "a_Scale", "a_BatchNorm", "b"])
def test_an_edit_between_passes_takes_effect(edit):
    net = trained()
    for _ in range(4):
        before = net.forward()["b"].copy()
    net.params[edit][0].data[...] *= 0.5
    net.save("edited")
    expected = feed(make_net(TEXT, TEST, weights="edited")).forward()["b"]
    for _ in range(4):
        np.testing.assert_allclose(net.forward()["b"], expected, atol=1e-5)
    assert not np.allclose(before, expected)


def test_a_solver_moves_weights_under_a_kept_view_and_obeys_edits_through_it():
    solver = make_solver(
        source("x", 1, 3, 4, 4) + conv("a", "x") + squares("a"), "weight_decay: 1 base_lr: 0.5"
    )
    weight = solver.net.params["a"][0].data
    weight[...] = 8
    solver.step(2)
    assert (weight == 2).all()


def test_a_view_outlives_its_net_and_a_reshape():
    net = feed(make_net(LINEAR))
    view, values = net.blobs["x"].data, net.blobs["x"].data.copy()
    net.blobs["x"].reshape(1, 4)
    assert net.blobs["x"].data.tolist() == [values.ravel()[:4].tolist()]
    net.blobs["x"].reshape(9, 3)
    assert not net.blobs["x"].data.any()
    del net
    gc.collect()
    np.testing.assert_array_equal(view, values)


def test_backward_overwrites_blob_diffs_and_adds_to_parameter_diffs():
    net = feed(make_net(LINEAR))
    weight, x, grad = net.params["fc"][0].data, net.blobs["x"].data, np.arange(8.0).reshape(2, 4)
    net.forward()
    for count in (1, 2):
        np.testing.assert_allclose(net.backward(fc=grad)["x"], grad @ weight, rtol=1e-5)
        np.testing.assert_allclose(net.params["fc"][0].diff, count * grad.T @ x, rtol=1e-5)
    net.clear_param_diffs()
    assert not net.params["fc"][0].diff.any()


def test_an_injected_diff_climbs_an_inner_blob_as_in_deepdream():
    net = trained()
    for size in (6, 9):
        net.blobs["x"].reshape(1, 3, size, size)
        image = feed(net).blobs["x"].data

        def objective():
            return (net.forward(end="a_ReLU")["a"].astype(float) ** 2).sum() / 2

        before = objective()
        net.blobs["a"].diff[:] = net.blobs["a"].data
        net.backward(start="a_ReLU")
        gradient = net.blobs["x"].diff
        image += 1e-4 * gradient
        assert objective() - before == pytest.approx(1e-4 * (gradient**2).sum(), rel=0.02)


def test_partial_passes_use_what_the_blobs_hold():
    net = trained()
    net.forward()
    net.blobs["a"].data[...] = 0
    out = net.forward(start="b", end="b")["b"]
    np.testing.assert_array_equal(
        out, np.broadcast_to(net.params["b"][1].data[:, None, None], out.shape)
    )


def test_backward_needs_no_forward_first():
    net = make_net(LINEAR)
    np.testing.assert_allclose(
        net.backward(fc=np.ones((2, 4)))["x"][0], net.params["fc"][0].data.sum(0), rtol=1e-5
    )


def test_forward_all_and_forward_backward_all_take_any_number_of_samples():
    net, random = make_net(LINEAR), np.random.default_rng(0)
    x, grad, weight = random.random((5, 3)), random.random((5, 4)), net.params["fc"][0].data
    np.testing.assert_allclose(net.forward_all(x=x)["fc"], x @ weight.T, atol=1e-6)
    outputs, diffs = net.forward_backward_all(x=x, fc=grad)
    np.testing.assert_allclose(outputs["fc"], x @ weight.T, atol=1e-6)
    np.testing.assert_allclose(diffs["x"], grad @ weight, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1]}, "expected arrays for"),
        ({"x": np.ones((3, 3))}, "reshape the blob first"),
        ({"x": np.ones((2, 5))}, "2 x 3, but the array for it is 2 x 5"),
        ({"end": "fd"}, 'did you mean "fc"'),
    ],
)
def test_bad_arguments_to_forward(arguments, message):
    with pytest.raises(CaffeError, match=message):
        make_net(LINEAR).forward(**arguments)


def test_reshape_gives_shapes_without_computing():
    net = make_net(TEXT)
    net.blobs["x"].reshape(7, 3, 2, 9)
    net.reshape()
    assert net.blobs["b"].data.shape == (7, 2, 2, 9) and not net.params["a_BatchNorm"][2].data.any()


def test_callbacks_fire_for_every_layer_in_order():
    net, events = make_net(TEXT), []
    for name in ("before_forward", "after_forward", "before_backward", "after_backward"):
        getattr(net, name)(lambda index, name=name: events.append((name, index)))
    net.forward(), net.backward()
    forward = [(name, index) for index in range(6) for name in ("before_forward", "after_forward")]
    backward = [
        (name, index)
        for index in range(5, -1, -1)
        for name in ("before_backward", "after_backward")
    ]
    assert events == forward + backward


def test_share_with_shares_the_memory():
    first, second = trained(), feed(make_net(TEXT, TEST))
    second.forward()
    second.share_with(first)
    for scale in (1, 2):
        first.params["a"][0].data[...] *= scale
        np.testing.assert_allclose(second.forward()["b"], first.forward()["b"], atol=1e-5)


@pytest.mark.parametrize("save", ["save", "save_hdf5"])
def test_awkward_names_and_shared_parameters_survive_saving(save):
    shared = [{"name": "w"}, {"name": "b"}]
    text = (
        source("x", 1, 2) + dense("a/b", "x", 2, param=shared) + dense("c", "a/b", 2, param=shared)
    )
    for top, name in ("d", "twin"), ("e", "twin"), ("f", ""), ("g", "a"):
        text += dense(top, "c", 2).replace(f'name: "{top}"', f'name: "{name}"')
    first, second = feed(make_net(text)), feed(make_net(text))
    getattr(first, save)("weights")
    second.copy_from("weights")
    assert_same(second.forward(), first.forward())


LAYERS = """
import caffe

class Counter(caffe.Layer):
    def setup(self, bottom, top):
        self.count = int(self.param_str) + 100 * self.phase
        top[0].reshape(1, 1)
    def forward(self, bottom, top):
        self.count += 1
        top[0].data[...] = self.count

class Pull(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
    def reshape(self, bottom, top):
        top[0].reshape(1)
    def forward(self, bottom, top):
        top[0].data[...] = (bottom[0].data.sum() - self.blobs[0].data) ** 2 / 2
    def backward(self, top, propagate_down, bottom):
        gap = (bottom[0].data.sum() - self.blobs[0].data) * top[0].diff
        bottom[0].diff[...] = gap
        self.blobs[0].diff[...] -= gap

class Broken(caffe.Layer):
    def forward(self, bottom, top):
        raise KeyError("mine")
"""


def python_layer(name, bottoms, top, **fields):
    write("my_layers.py", LAYERS)
    sys.modules.pop("my_layers", None)
    return layer(
        "Python",
        bottoms,
        [top],
        python_param={"module": "my_layers", "layer": name, "param_str": "0"},
        **fields,
    )


def test_python_layers_feed_data_hold_parameters_and_give_losses():
    text = (
        python_layer("Counter", [], "x")
        + dense("fc", "x", filler={"value": 1})
        + python_layer("Pull", ["fc"], "loss", loss_weight=2)
    )
    solver = make_solver(text, "base_lr: 0.01 test_iter: 1 test_interval: 9")
    solver.step(3)
    weight, bias, target = 1, 0, 0
    for x in (1, 2, 3):
        step = 0.01 * 2 * (weight * x + bias - target)
        weight, bias, target = weight - step * x, bias - step, target + step
    assert [array.item() for array in weights_of(solver.net).values()] == pytest.approx(
        [weight, bias, target]
    )
    assert (solver.net.layers[0].count, solver.test_nets[0].layers[0].count) == (3, 101)


def test_a_python_layers_own_exception_comes_through_with_its_name():
    with pytest.raises(KeyError, match='in layer "y"'):
        make_net(python_layer("Broken", [], "y")).forward()
    with pytest.raises(CaffeError, match='did you mean "Counter"'):
        make_net(python_layer("counter", [], "y"))


def test_importing_us_does_not_take_the_name_caffe():
    script = "import importlib.util as u, caffe_sd; caffe_sd.Net; print(u.find_spec('caffe')); caffe_sd.alias_as_caffe(); import caffe; print(caffe.__name__)"
    assert run("-c", script, command=[sys.executable]).split() == ["None", "caffe_sd"]


def test_every_public_name_resolves():
    assert all(getattr(caffe_sd, name) is not None for name in caffe_sd.__all__)
    assert callable(caffe_sd.log) and caffe_sd.proto.caffe_pb2.TEST == TEST


def test_set_random_seed_repeats_the_fillers():
    seen = []
    for seed in (1, 1, 2):
        caffe_sd.set_random_seed(seed)
        seen.append([make_net(LINEAR).params["fc"][0].data.tolist() for _ in "ab"])
    assert seen[0] == seen[1] != seen[2] and seen[0][0] != seen[0][1]
