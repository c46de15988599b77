import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import caffe_sd
from caffe_sd import CaffeError, ResidualWithLayerDropout, Survival
from caffe_sd.stochdepth.survival import draw_dropped
from conformance.net_cases import RULES
from tests.helpers import (
    add,
    assert_same,
    constant,
    conv,
    dense,
    feed,
    layer,
    make_net,
    make_solver,
    source,
    squares,
    weights_of,
)
from tests.stochdepth.graphs import residual_net

SEEDS, MASKS = st.integers(0, 10**6), st.sets(st.integers(0, 3))


def copy_weights(source_net, target):
    for name, blobs in target.params.items():
        for blob, original in zip(blobs, source_net.params[name], strict=True):
            blob.data[...] = original.data


@given(SEEDS, MASKS, MASKS)
@settings(max_examples=60)
def test_a_mask_equals_the_net_with_those_branches_deleted(seed, earlier, dropped):
    net, twin = (
        feed(make_net("force_backward: true " + residual_net(seed, deleted)))
        for deleted in ((), dropped)
    )
    copy_weights(net, twin)
    assert [block.name for block in net.blocks] == [f"block{at}" for at in range(4)]
    # An earlier pass with another mask must leave nothing behind.
    net.choose_layers_stochdep(sorted(earlier))
    net.forward(), net.backward(), net.clear_param_diffs()
    net.choose_layers_stochdep(sorted(dropped))
    assert_same(net.forward(), twin.forward(), 1e-5)
    assert_same(net.backward(), twin.backward(), 1e-4)
    for name, blobs in net.params.items():
        for at, blob in enumerate(blobs):
            if name in twin.params:
                np.testing.assert_allclose(
                    blob.diff, twin.params[name][at].diff, rtol=1e-4, atol=1e-4
                )
            elif blob.values is not net.params["stem"][at % 2].values:
                assert not blob.diff.any()


@pytest.mark.parametrize("rule", RULES)
@given(SEEDS, MASKS, st.integers(1, 2))
@settings(max_examples=8)
def test_every_solver_trains_a_mask_as_it_trains_the_smaller_net(rule, seed, dropped, iter_size):
    common = f'type: "{rule}" {RULES[rule]} base_lr: 0.001 weight_decay: 0.1 clip_gradients: 5 iter_size: {iter_size}'
    survival = Survival([float(at not in dropped) for at in range(4)])
    solver = make_solver(residual_net(seed), common, stochastic_depth=survival)
    twin = make_solver(residual_net(seed, dropped), common)
    copy_weights(feed(solver.net), feed(twin.net))
    before = weights_of(solver.net)
    solver.step(3), twin.step(3)
    after, expected = weights_of(solver.net), weights_of(twin.net)
    assert_same({name: after[name] for name in expected}, expected, 1e-4)
    shared = [
        name
        for name, blobs in solver.net.params.items()
        if blobs[0].values is solver.net.params["stem"][0].values
    ]
    for name in after.keys() - expected.keys():
        assert name.split("/")[0] in shared or np.array_equal(after[name], before[name])


def test_a_dropped_branch_keeps_its_weights_in_spite_of_momentum_and_decay():
    text = residual_net(0, branches=["basic"])
    solver = make_solver(
        text,
        "momentum: 0.9 weight_decay: 0.1 base_lr: 0.001",
        stochastic_depth=Survival(0.5, "uniform"),
    )
    feed(solver.net)
    moves = []
    for _ in range(12):
        before = weights_of(solver.net)
        solver.step(1)
        after = weights_of(solver.net)
        ran = solver.net._layer_names.index("block2_a") in solver.net.layers_chosen
        assert all(
            (before[name] != after[name]).any() == ran
            for name in ("block2_a/0", "block2_b_Scale/1", "block2_b_BatchNorm/2")
        )
        moves.append(ran)
    assert set(moves) == {True, False}


def test_drop_rates_match_survival_and_follow_the_seed():
    rates = [1, 0.9, 0.5, 0.2, 0]
    draws = [draw_dropped(rates, 7, iteration) for iteration in range(4000)]
    assert [1 - np.mean([block in draw for draw in draws]) for block in range(5)] == pytest.approx(
        rates, abs=0.025
    )
    assert np.mean([{2, 3} <= set(draw) for draw in draws]) == pytest.approx(0.5 * 0.8, abs=0.025)

    def choices(seed):
        solver = make_solver(
            residual_net(0), f"random_seed: {seed} base_lr: 0", stochastic_depth=True
        )
        return [solver.step(1) or solver.net.layers_chosen for _ in range(8)]

    assert choices(1) == choices(1) != choices(2)


ONE_BLOCK = (
    source("x", 1, 3, 4, 4) + conv("a", "x") + add("sum", "x", "a") + layer("TanH", ["sum"], ["y"])
)


class ForkStyle(caffe_sd.Net):
    """Leaves out the Split, the branch and the sum, and wires the next layer to the input."""

    def choose_layers_stochdep(self):
        self.layers_chosen = [0, 4]
        self.bottom_vecs_stochdep = [[], [self.blobs["x"]]]
        self.top_vecs_stochdep = [self.top_vecs[0], self.top_vecs[4]]

    def init_test_scaling(self):
        self.test_scaling_stochdep = [1, 1, 0.25, 1, 2]


def test_the_pass_obeys_a_subclass():
    net = feed(make_net(ONE_BLOCK, cls=ForkStyle))
    x, branch = net.blobs["x"].data, net.forward(["a"])["a"].copy()
    net.init_test_scaling()
    np.testing.assert_allclose(net.forward()["y"], 2 * np.tanh(x + 0.25 * branch), atol=1e-6)
    net.choose_layers_stochdep()
    np.testing.assert_allclose(net.forward()["y"], np.tanh(x), atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda net: net.layers_chosen.pop(), "must have one length"),
        (lambda net: net.layers_chosen.reverse(), "must be ascending"),
        (
            lambda net: [
                vec.pop(2)
                for vec in (net.layers_chosen, net.bottom_vecs_stochdep, net.top_vecs_stochdep)
            ],
            'bottom 1 of layer "sum"',
        ),
        (lambda net: net.bottom_vecs_stochdep[4].clear(), "Only a sum may lose bottoms"),
    ],
)
def test_an_inconsistent_choice_is_an_error(spoil, message):
    net = make_net(ONE_BLOCK)
    net.choose_layers_stochdep([])
    net.forward()
    spoil(net)
    with pytest.raises(CaffeError, match=message):
        net.forward()


def test_a_net_without_blocks_is_refused():
    with pytest.raises(CaffeError, match="no residual blocks"):
        make_solver(source("x", 1, 2) + dense("y", "x"), stochastic_depth=True)


def stochastic_sum(*chances):
    text = constant("x", 1, 1, 1) + dense("a", "x", filler={"value": 10})
    return (
        text
        + add("sum", "a", "x", operation="STOCHASTIC_SUM", coeff=list(chances))
        + squares("sum")
    )


def test_stochastic_sum_really_skips_in_training_and_weights_in_tests():
    net = make_net(stochastic_sum(0.75, 0.5))
    ran, sums = [], []
    net.after_forward(lambda index: ran.append(net._layer_names[index]))
    sums = [net.forward(["sum"])["sum"].item() for _ in range(1000)]
    assert [sums.count(value) / 1000 for value in (0, 1, 10, 11)] == pytest.approx(
        [1 / 8, 1 / 8, 3 / 8, 3 / 8], abs=0.04
    )
    assert ran.count("a") == sum(value >= 10 for value in sums)
    assert make_net(stochastic_sum(0.75, 0.5), caffe_sd.TEST).forward(["sum"])["sum"].item() == 8


@pytest.mark.parametrize("stochastic_depth", [False, True])
def test_stochastic_sum_trains_only_drawn_branches_and_is_never_folded(stochastic_depth):
    solver = make_solver(
        stochastic_sum(0.5, 1), "weight_decay: 0.1 iter_size: 2", stochastic_depth=stochastic_depth
    )
    for _ in range(10):
        before = solver.net.params["a"][0].data.item()
        solver.step(1)
        assert (solver.net.params["a"][0].data.item() != before) == (
            solver.net.blobs["sum"].data.item() != 1
        )
    solver.net.save("weights")
    assert_same(
        weights_of(make_net(stochastic_sum(0.5, 1), weights="weights")), weights_of(solver.net)
    )


@pytest.mark.parametrize(
    ("position", "probability"), [((), 0.4), ((1, None), 0.4), ((1, 4), 0.1), ((4, 4), 0.4)]
)
def test_the_torch_module_drops_and_scales_as_allennlps(position, probability):
    torch.manual_seed(0)
    module, x, calls = ResidualWithLayerDropout(0.4), torch.ones(3), []
    outputs = [
        module(x, lambda value: calls.append(1) or 2 * value, *position).tolist()
        for _ in range(3000)
    ]
    assert outputs.count([1, 1, 1]) / 3000 == pytest.approx(probability, abs=0.03)
    assert outputs.count([3, 3, 3]) == len(calls) == 3000 - outputs.count([1, 1, 1])
    torch.testing.assert_close(module.eval()(x, 2 * x, *position), (1 - probability) * 2 * x + x)


def test_the_torch_module_refuses_a_probability_out_of_range():
    with pytest.raises(ValueError, match="must be in"):
        ResidualWithLayerDropout(1.2)
    with pytest.raises(ValueError, match="must be in"):
        ResidualWithLayerDropout(0.5)(torch.ones(1), torch.ones(1), 9, 3)
