import json

import pytest

from caffe_sd.graph.wiring import build_graph
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.text import parse
from caffe_sd.recipes.resnet import BRANCHES, SHORTCUTS, ResNet
from caffe_sd.stochdepth.blocks import find_blocks
from tests.helpers import ROOT, add, conv, in_place, layer, source, squares, write

X = source("x", 1, 3, 8, 8)
DOWN, UP = {"stride": 2}, {"kernel_size": 2, "stride": 2, "pad": 0}


def blocks_of(net):
    """Each block's shortcut and the names of its layers."""
    graph = build_graph(parse(net, pb.NetParameter(), "test") if isinstance(net, str) else net)
    return {
        block.name: (
            block.shortcut,
            [graph.nodes[at].name for at in block.layers if graph.nodes[at].type != "Split"],
        )
        for block in find_blocks(graph)
    }


def branch(name, bottom):
    return conv(f"{name}1", bottom) + conv(f"{name}2", f"{name}1")


def up(name, bottom):
    return conv(name, bottom, kind="Deconvolution", settings=UP)


UNPOOLED = (
    layer("Pooling", ["x"], ["small", "mask"], pooling_param={"kernel_size": 2, "stride": 2})
    + conv("short", "small") + layer("Upsample", ["short", "mask"], ["big"])
    + conv("a", "small") + up("b", "a") + add("sum", "big", "b")
)  # fmt: skip
PYRAMID = (
    layer("Power", ["x"], ["zeros"], power_param={"scale": 0}) + layer("Concat", ["x", "zeros"], ["wide"])
    + conv("a", "x", 6) + add("sum", "wide", "a")
)  # fmt: skip


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (branch("b", "x") + add("sum", "b2", "x"), {"sum": ("identity", ["b1", "b2"])}),
        (
            conv("p", "x") + branch("b", "x") + add("sum", "p", "b2"),
            {"sum": ("projection", ["b1", "b2"])},
        ),
        (
            branch("a", "x") + branch("b", "x") + add("sum", "a2", "x", "b2"),
            {"sum": ("identity", ["a1", "a2", "b1", "b2"])},
        ),
        (branch("b", "x") + squares("b1") + add("sum", "x", "b2"), {"sum": ("identity", ["b2"])}),
        (UNPOOLED, {"sum": ("projection+unpooled", ["a", "b"])}),
        (PYRAMID, {"sum": ("padded", ["a"])}),
        # A long skip around a block is not one itself.
        (
            conv("a", "x")
            + branch("b", "a")
            + add("inner", "a", "b2")
            + conv("c", "inner")
            + add("outer", "x", "c"),
            {"inner": ("identity", ["b1", "b2"])},
        ),
        # U-Net, then FCN and FPN.
        (conv("a", "x", settings=DOWN) + up("b", "a") + add("sum", "x", "b"), {}),
        (
            conv("side", "x")
            + conv("a", "x", settings=DOWN)
            + up("b", "a")
            + layer("Crop", ["side", "b"], ["cut"])
            + add("sum", "cut", "b"),
            {},
        ),
        (branch("a", "x") + branch("b", "x") + add("sum", "a2", "b2"), {}),
        (conv("a", "x") + conv("b", "x") + add("sum", "a", "b"), {}),
        (source("y", 1, 3, 8, 8) + branch("b", "y") + add("sum", "x", "b2"), {}),
        (branch("b", "x") + add("product", "x", "b2", operation="PROD"), {}),
        (layer("TanH", ["x"], ["t"]) + in_place("ReLU", "t") + add("sum", "x", "t"), {}),
    ],
    ids=range(14),
)
def test_blocks_are_found_from_the_graph(text, expected):
    assert blocks_of(X + text) == expected


@pytest.mark.parametrize("block", BRANCHES)
@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_every_generated_family_has_its_blocks(block, shortcut):
    found = blocks_of(ResNet((2, 3), block=block, shortcut=shortcut).labelled_net(testing=False))
    assert list(found) == [f"Eltwise{number}" for number in range(1, 6)]
    assert found["Eltwise3"][0] == {"padded": "pooled+padded", "projection": "projection"}[shortcut]
    assert all(
        sum("Conv" in name for name in layers) == len(BRANCHES[block])
        for _, layers in found.values()
    )


def test_the_1202_layer_net_needs_no_recursion():
    assert len(blocks_of(ResNet((200, 200, 200)).labelled_net(testing=False))) == 600


def test_the_blocks_command_needs_no_data_and_counts_flops_when_it_can(caffe):
    model = f"--model={ROOT}/examples/stochastic_depth/residual_train54.prototxt"
    (line,) = caffe("blocks", model, "--json").splitlines()
    blocks = json.loads(line)
    assert [block["survival"] for block in blocks] == pytest.approx(
        [1 - 0.5 * at / 53 for at in range(54)]
    )
    assert "flops" not in blocks[0] and "Expected saving" not in caffe("blocks", model)
    first = json.loads(caffe("blocks", model, "--json", "--input_shape=3,32,32"))[0]
    values = 128 * 16 * 32 * 32
    assert first["flops"] == 2 * (2 * 9 * 16 * values) + 6 * values
    assert "Expected saving: 24.9%" in caffe("blocks", model, "--input_shape=3,32,32")


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        (["--survival=0.6"], [1, 0.8, 0.6]),
        (["--survival=0.4", "--survival_rule=paper"], [0.8, 0.6, 0.4]),
        (["--survival_rule=uniform", "--exempt=Eltwise2"], [0.5, 1, 0.5]),
        (["--survival=0.1,0,1"], [0.1, 0, 1]),
    ],
)
def test_survival_settings(caffe, flags, rates):
    write("net", str(ResNet((3,)).deploy_net()))
    assert [
        block["survival"] for block in json.loads(caffe("blocks", "--model=net", "--json", *flags))
    ] == pytest.approx(rates)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--survival=1.5", "must be in [0, 1]"),
        ("--survival=nan", "must be in [0, 1]"),
        ("--survival=1,1", "2 survival rates for 3 blocks"),
        ("--exempt=eltwise_2", 'did you mean "Eltwise2"'),
        ("--survival_rule=x", "use linear, paper, uniform"),
    ],
)
def test_bad_survival_settings(caffe, flag, message):
    write("net", str(ResNet((3,)).deploy_net()))
    assert message in caffe("blocks", "--model=net", flag, status=1)
