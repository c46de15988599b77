import re
from pathlib import Path

import numpy as np
import pytest

import caffe_sd
from caffe_sd import CaffeError
from caffe_sd.proto.text import read_solver
from tests.helpers import (
    add,
    assert_same,
    constant,
    dense,
    layer,
    make_net,
    make_solver,
    numbers,
    small_resnet,
    weights_of,
)

# loss = (w1 + w2 - 3)^2 / 2, from w1 = w2 = 0.5
LEAST_SQUARES = (
    constant("x", 1, 1, 2)
    + constant("target", 3, 1, 1)
    + layer(
        "InnerProduct",
        ["x"],
        ["fc"],
        inner_product_param={"num_output": 1, "bias_term": False, "weight_filler": {"value": 0.5}},
    )
    + layer("EuclideanLoss", ["fc", "target"], ["loss"])
)


def test_momentum_keeps_the_rate_inside_the_history(capsys):
    solver = make_solver(
        LEAST_SQUARES,
        'base_lr: 0.125 momentum: 0.5 lr_policy: "multistep" gamma: 0.5 stepvalue: [1, 3] display: 1 max_iter: 4',
    )
    solver.solve()
    weight, history, losses = 0.5, 0, []
    for rate in (0.125, 0.0625, 0.0625, 0.03125, 0):
        losses.append((2 * weight - 3) ** 2 / 2)
        history = 0.5 * history + rate * (2 * weight - 3)
        weight -= history
    assert numbers(", loss", capsys.readouterr().err) == pytest.approx(losses, rel=1e-5)


def test_the_log_has_caffes_lines(capsys):
    make_solver(
        LEAST_SQUARES,
        "display: 2 max_iter: 2 test_iter: 1 test_interval: 2 average_loss: 2 base_lr: 0.25",
    ).solve()
    lines = capsys.readouterr().err.splitlines()
    assert all(
        re.match(r"I\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \w+\.py:\d+\] ", line) for line in lines
    )
    assert [re.sub(r"\(\S+ iter/s, \S+s/", "(_/", line.split("] ", 1)[1]) for line in lines] == [
        "Solving ",
        "Learning Rate Policy: fixed",
        "Iteration 0, Testing net (#0)",
        "    Test net output #0: loss = 2 (* 1 = 2 loss)",
        "Iteration 0 (_/2 iters), loss = 2",
        "    Train net output #0: loss = 2 (* 1 = 2 loss)",
        "Iteration 0, lr = 0.25",
        "Snapshotting to binary proto file run_iter_2.caffemodel",
        "Snapshotting solver state to binary proto file run_iter_2.solverstate",
        "Iteration 2, loss = 0.3125",
        "Iteration 2, Testing net (#0)",
        "    Test net output #0: loss = 0.125 (* 1 = 0.125 loss)",
        "Optimization Done.",
    ]


def test_iter_size_equals_a_larger_batch():
    results = []
    for batch, iter_size in (6, 1), (2, 3):
        data = layer(
            "MemoryData",
            [],
            ["x", "label"],
            memory_data_param={"batch_size": batch, "channels": 4, "height": 1, "width": 1},
        )
        text = data + dense("fc", "x", 3) + layer("SoftmaxWithLoss", ["fc", "label"], ["loss"])
        solver = make_solver(
            text, f"iter_size: {iter_size} momentum: 0.9 weight_decay: 0.1 random_seed: 1"
        )
        solver.net.set_input_arrays(
            np.random.default_rng(0).random((12, 4, 1, 1)), np.arange(12) % 3
        )
        solver.step(5)
        results.append(weights_of(solver.net))
    assert_same(*results, 1e-6)


def test_a_loss_that_is_not_finite_stops_the_run_and_names_the_layer():
    solver = make_solver(LEAST_SQUARES, "base_lr: 1e30 max_iter: 6")
    with pytest.raises(
        CaffeError,
        match=r'iteration 1, where the loss is inf; layer "loss" \(EuclideanLoss\) is the first',
    ):
        solver.solve()
    assert not list(Path().iterdir())


def test_ruined_weights_never_replace_a_snapshot():
    solver = make_solver(LEAST_SQUARES)
    solver.snapshot()
    solver.net.params["fc"][0].data[0, 0] = np.nan
    with pytest.raises(CaffeError, match='weights of layer "fc"'):
        solver.snapshot()
    assert make_net(LEAST_SQUARES, weights="run_iter_0.caffemodel").params["fc"][
        0
    ].data.tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('type: "adam"', 'did you mean "Adam"?'),
        ('lr_policy: "multi_step"', 'did you mean "multistep"?'),
        ('lr_policy: "step"', "positive stepsize"),
        ('type: "AdaGrad" momentum: 0.9', "takes no momentum"),
        ("iter_size: 0", "iter_size must be at least 1"),
        ("test_iter: 1", "positive test_interval"),
        ('test_net: "a" test_interval: 1', "0 test_iter values for 1 test nets"),
        ('net: "other"', "exactly one of"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(CaffeError, match=re.escape(message)):
        make_solver(LEAST_SQUARES, settings)


def test_callbacks_see_each_iterations_gradients_and_can_change_them():
    solver, events = make_solver(LEAST_SQUARES, "base_lr: 0.25"), []
    weight = solver.net.params["fc"][0]

    def halve():
        events.append(weight.diff[0, 0].item())
        weight.diff[...] /= 2

    solver.add_callback(lambda: events.append(solver.iter), halve)
    solver.step(2)
    assert events == [0, -2, 1, -1.5]
    assert weight.diff[0, 0] == 0.25 * -1.5 / 2  # after a step, diffs hold the update


def test_a_step_by_hand_equals_step():
    by_hand, stepped = (make_solver(LEAST_SQUARES, 'type: "Adam" momentum: 0.9') for _ in "ab")
    for _ in range(3):
        by_hand.net.clear_param_diffs()
        by_hand.net.forward(), by_hand.net.backward(), by_hand.apply_update()
    stepped.step(3)
    assert by_hand.iter == 3
    assert_same(weights_of(by_hand.net), weights_of(stepped.net))


def test_the_solver_classes_fix_the_rule_and_get_solver_obeys_the_file():
    path = small_resnet()
    assert type(caffe_sd.get_solver(path)) is caffe_sd.NesterovSolver
    assert caffe_sd.AdamSolver(path).param.type == "Adam"
    assert caffe_sd.get_solver(path, stochastic_depth=True).net.survival_rates == pytest.approx(
        [1, 5 / 6, 4 / 6, 0.5]
    )
    assert read_solver(path).type == "Nesterov"


def test_the_update_does_not_write_into_a_gradient_that_two_parameters_share():
    text = "".join(layer("Parameter", [], [name], parameter_param={"shape": {"dim": [1, 2]}}) for name in "ab")  # fmt: skip
    text += add("sum", "a", "b") + constant("target", 1, 1, 2)
    text += layer("EuclideanLoss", ["sum", "target"], ["loss"])
    solver = make_solver(text, 'type: "Nesterov" momentum: 0.5 base_lr: 0.25')
    solver.step(1)
    # Each has the gradient -1, and moves by (1 + momentum) * rate.
    assert_same(weights_of(solver.net), {"a/0": 0.375, "b/0": 0.375})


def test_the_test_loss_is_the_mean_over_the_batches(capsys):
    make_solver(LEAST_SQUARES, "test_iter: 3 test_interval: 1 test_compute_loss: true").test_all()
    assert "Test loss: 2\n" in capsys.readouterr().err
