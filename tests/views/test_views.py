import csv
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from caffe_sd import draw
from caffe_sd.proto.text import read_net
from tests.helpers import ROOT, conv, dense, layer, numbers, small_resnet, source, write

# As real Caffe writes it, across a new year.
LOG = """I1231 23:59:58.000000  77 solver.cpp:272] Solving net
I1231 23:59:59.000000  77 solver.cpp:330] Iteration 0, Testing net (#0)
I1231 23:59:59.500000  77 solver.cpp:397]     Test net output #0: =cmd $x$ = 0.25
I1231 23:59:59.500000  77 solver.cpp:330] Iteration 0, Testing net (#1)
I1231 23:59:59.500000  77 solver.cpp:397]     Test net output #0: accuracy = 0.5
some other program's line
I0101 00:00:01.000000  77 solver.cpp:218] Iteration 0 (0 iter/s, 1s/20 iters), loss = 2.3
I0101 00:00:01.000000  77 solver.cpp:237]     Train net output #0: loss = 2.3 (* 1 = 2.3 loss)
I0101 00:00:01.000000  77 sgd_solver.cpp:105] Iteration 0, lr = 1e-05
"""


def table(path, **options):
    with open(path, newline="") as file:
        return list(csv.reader(file, **options))


def svg_text(path):
    return [text.text for text in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_parse_log_reads_real_caffes_log(caffe):
    Path("log").write_bytes(LOG.replace("\n", "\r\n").encode("utf-8-sig"))
    caffe("parse_log", "log", "out", "--delimiter=;")
    assert table("out/log.train", delimiter=";") == [
        ["NumIters", "Seconds", "LearningRate", "loss"],
        ["0", "3.0", "1e-05", "2.3"],
    ]
    assert table("out/log.test", delimiter=";")[0][3] == "'=cmd $x$"
    assert table("out/log.test1", delimiter=";")[1] == ["0", "1.5", "1e-05", "0.5"]


def test_parse_log_and_plot_read_our_log(caffe):
    log = caffe("train", f"--solver={small_resnet()}")
    caffe("parse_log", write("ours", log), ".")
    assert [float(row[3]) for row in table("ours.test")[1:]] == numbers("#0: Accuracy", log)
    assert [float(row[2]) for row in table("ours.train")[1:]] == numbers("lr", log)
    caffe("plot", "ours", write("_theirs", LOG), "--output=curves.svg")
    picture = Path("curves.svg").read_text()
    assert all(
        words in picture
        for words in ("Learning rate", "ours: test Accuracy", "_theirs: test #0 =cmd $x$")
    )
    assert "no training iterations" in caffe("plot", "solver4.prototxt", status=1)


def test_summary_counts_parameters_and_flops_without_data(caffe):
    data = layer("Data", [], ["x", "label"], data_param={"source": "/nowhere", "batch_size": 2})
    text = (
        data
        + conv("c", "x", 4, settings={"group": 2})
        + dense("fc", "c", 5)
        + layer("SoftmaxWithLoss", ["fc", "label"], ["loss"])
    )
    model = f"--model={write('net', text)}"
    assert "--input_shape" in caffe("summary", model)
    lines = [line.split() for line in caffe("summary", model, "--input_shape=2,3,3").splitlines()]
    assert lines[3] == ["c", "Convolution", "2x4x3x3", "40", "1.3", "k"]
    assert lines[4] == ["fc", "InnerProduct", "2x5", "185", "720"]
    assert lines[-1][:4] == ["4", "layers,", "225", "parameters,"]


def test_54_blocks_are_drawn_as_a_few_boxes_with_every_survival():
    net = read_net(ROOT / "examples/stochastic_depth/residual_train54.prototxt")
    graph = draw.get_pydot_graph(net)
    assert len(graph.get_edges()) < 15
    assert all(
        f"Eltwise{at + 1}<br/>survival {1 - 0.5 * at / 53:.2f}" in graph.to_string()
        for at in range(54)
    )
    assert len(draw.get_pydot_graph(net, expand=True).get_subgraphs()) == 54


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_are_drawn_as_text(caffe):
    name = '<b>a" -> {x}; \\N & é:port'
    text = (
        source("x", 1, 3, 4, 4) + conv(name, "x") + conv("tested", name, include={"phase": "TEST"})
    )
    caffe("draw_net", write("net", text), "net.svg", "--phase=TRAIN")
    assert name in svg_text("net.svg") and "tested" not in svg_text("net.svg")
