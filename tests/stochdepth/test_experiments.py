"""Leaving blocks out of a trained net, and watching their gradients."""

import csv
from pathlib import Path
from random import Random

import numpy as np
import pytest

import caffe_sd
from caffe_sd import TEST, Survival
from tests.helpers import make_net, numbers, small_resnet, write
from tests.stochdepth.graphs import residual_net
from tests.stochdepth.test_dropping import copy_weights
from tests.stochdepth.test_one_function import frozen_net, two_blocks
from tests.stochdepth.test_scaling import as_stock_caffe_sees, output

RATES = [0.9, 0.6, 0.3]


@pytest.mark.parametrize("seed", range(6))
def test_a_net_without_blocks_equals_one_written_without_them(seed):
    dropped = Random(seed).sample(range(3), 1 + seed % 3)
    net = make_net(frozen_net(seed), TEST, survival=Survival(RATES))
    net.init_test_scaling()
    by_hand = make_net(frozen_net(seed, deleted=dropped, factors=RATES), TEST)
    copy_weights(net, by_hand)
    small = net.without_blocks(dropped)
    assert small.params.keys() == by_hand.params.keys()
    assert output(small) == pytest.approx(output(by_hand), rel=1e-4)


def rows_of(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_test_export_and_lesion_agree_on_the_net_without_blocks(caffe):
    caffe("train_stochdep", f"--solver={small_resnet('base_lr=0.01', bn_decay=0.5)}")
    weights = "solver4_iter_6.caffemodel"
    model = "--model=residual_test4.prototxt", f"--weights={weights}"
    table = caffe("lesion", *model, "--iterations=2", "--rank_iterations=2")
    rows = rows_of("lesion.csv")
    order = [row["last to go"] for row in rows[1:]]
    assert len(set(order)) == 4 and Path("lesion.png").exists()

    def scores_without(dropped):
        net = caffe_sd.Net("residual_test4.prototxt", weights, TEST)
        net.choose_layers_stochdep(dropped)
        return [net.forward(["InnerProduct1"])["InnerProduct1"].copy() for _ in range(4)][2:]

    changes = [
        np.mean(
            [
                ((b - a) ** 2).sum() / (a**2).sum()
                for a, b in zip(scores_without([]), scores_without([name]), strict=True)
            ]
        )
        for name in order
    ]
    logged = [numbers(rf"Without {name} alone .*change", table)[0] for name in order]
    assert logged == pytest.approx(changes, rel=1e-3) and changes == sorted(changes)

    without = f"--without={order[0]},{int(order[1][-1]) - 1}"
    log = caffe("test", *model, "--iterations=2", without)
    loss = numbers(r"\] SoftmaxWithLoss1", log)[-1]
    assert loss == pytest.approx(float(rows[2]["SoftmaxWithLoss1"]), rel=1e-5)

    caffe("export", *model, without, "--output=small.prototxt")
    small = caffe_sd.Net("small.prototxt", as_stock_caffe_sees("small.caffemodel"), TEST)
    whole = caffe_sd.Net("residual_test4.prototxt", weights, TEST)
    whole.choose_layers_stochdep(order[:2])
    whole.forward()
    data = next(iter(whole.blobs.values())).data
    probabilities = small.forward(**{small.inputs[0]: data})["prob"]
    labels = list(whole.blobs.values())[1].data.astype(int)
    assert -np.log(probabilities[range(10), labels]).mean() == pytest.approx(
        numbers("Batch 0, SoftmaxWithLoss1", log)[0], rel=1e-4
    )
    assert len(small.params) == len(whole.params) - 12 and len(small.blocks) == 2


def test_exporting_never_replaces_the_weights_that_it_reads(caffe):
    make_net(residual_net(0)).save("net.caffemodel")
    model = f"--model={write('model', residual_net(0))}", "--weights=net.caffemodel"
    said = caffe("export", *model, "--without=0", "--output=net.prototxt", status=1)
    assert "choose another --output" in said
    assert 'did you mean "block1"' in caffe("test", *model, "--without=blok1", status=1)


@pytest.mark.parametrize("command", ["train", "train_stochdep"])
def test_the_gradient_of_a_block_is_its_mean_over_the_iterations_that_ran_it(caffe, command):
    settings = 'base_lr: 0 lr_policy: "fixed" max_iter: 4 iter_size: 2 solver_mode: CPU'
    write("solver", f"net_param {{ {two_blocks()} }} {settings}")
    drops = ["--survival=1,0"] * (command == "train_stochdep")
    caffe(command, "--solver=solver", "--gradients=plots", *drops)
    last = rows_of("plots/gradients.csv")[-1]
    # The loss is 0.01 * ((1 + a) * (1 + b))^2, at a = b = 1.
    expected = {"sum_a": 0.04} if drops else {"sum_a": 0.16, "sum_b": 0.16}
    found = {name: float(text) for name, text in last.items() if text}
    assert found == pytest.approx({"iteration": 3} | expected)
    assert Path("plots/gradients.png").exists()
