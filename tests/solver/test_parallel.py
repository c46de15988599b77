"""Two Gloo ranks on loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import caffe_sd
from conformance.data_cases import pixels, write_datums
from tests.helpers import (
    GAUSSIAN,
    add,
    assert_same,
    conv,
    dense,
    in_place,
    layer,
    numbers,
    run,
    weights_of,
    write,
)

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]
# What `--gpu 0,1` does, but on the CPU.
OWN_LAUNCHER = [
    sys.executable,
    "-c",
    "import sys; from caffe_sd.cli import main, ranks; ranks.start_ranks(2, sys.argv[1:]); main.run()",
]


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def write_job(name, batch, settings="max_iter: 8", extra=""):
    if not Path("db").exists():
        write_datums(Path("db"), "leveldb", pixels(22, (3, 4, 4)), "floats", classes=3)
    text, x = (
        layer("Data", [], ["x", "label"], data_param={"source": "db", "batch_size": batch}),
        "x",
    )
    for block in "abc":
        text += (
            conv(f"{block}1", x)
            + in_place("TanH", f"{block}1")
            + conv(f"{block}2", f"{block}1", param=[{}, {"name": "shared"}])
        )
        text, x = text + add(block, x, f"{block}2"), block
    # Wide enough to fill a bucket by itself.
    text += (
        extra
        + dense("wide", x, 12_000, GAUSSIAN | {"std": 0.02})
        + dense("fc", "wide", 3, GAUSSIAN | {"std": 0.02})
    )
    write(f"{name}_net", text + layer("SoftmaxWithLoss", ["fc", "label"], ["loss"]))
    common = 'base_lr: 0.002 momentum: 0.9 weight_decay: 0.01 lr_policy: "fixed" display: 1 iter_size: 2 clip_gradients: 9 random_seed: 3'
    write(name, f'net: "{name}_net" {common} test_iter: 1 test_interval: 4 {settings}')
    return f"--solver={name}"


def final_weights(name, iteration=8):
    return weights_of(
        caffe_sd.Net(f"{name}_net", f"{name}_iter_{iteration}.caffemodel", caffe_sd.TEST)
    )


@pytest.mark.parametrize(
    ("command", "launcher"),
    [("train", [*TORCHRUN, "-m", "caffe_sd"]), ("train_stochdep", OWN_LAUNCHER)],
)
def test_two_ranks_equal_one_process_with_the_doubled_batch(caffe, command, launcher):
    alone = caffe(command, write_job("alone", 6))
    together = run(command, write_job("together", 3), command=launcher)
    for line in (", loss", "Train net output #0: loss"):
        assert numbers(line, together) == pytest.approx(numbers(line, alone), rel=1e-4)
    assert together.count("Optimization Done") == 1
    assert_same(final_weights("together"), final_weights("alone"), 1e-5)


def test_a_python_script_trains_in_parallel_and_sends_only_surviving_gradients():
    write_job("job", 3)
    script = """
import numpy as np, torch, torch.distributed as dist, caffe_sd as caffe
solver = caffe.get_solver("job", stochastic_depth=caffe.Survival([1, 0, 0]))
solver.net.params["a1"][0].data[...] += caffe.solver_rank()
sent, all_reduce = [], dist.all_reduce
dist.all_reduce = lambda x, **o: (x.dtype == torch.float32 and sent.append(len(x)), all_reduce(x, **o))[1]
solver.step(1)
surviving = sum(b.count for name in ("a1", "a2", "wide", "fc") for b in solver.net.params[name])
assert sum(sent) == surviving and len(sent) == 2, sent
np.save(f"rank{caffe.solver_rank()}", solver.net.params["a1"][0].data)
solver.team.disband()"""
    run(write("script.py", script), command=TORCHRUN)
    assert Path("rank0.npy").read_bytes() == Path("rank1.npy").read_bytes()


def started(command):
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    assert any("Iteration 5," in line for line in process.stderr)
    children = [
        int(pid)
        for file in Path(f"/proc/{process.pid}/task").glob("*/children")
        for pid in file.read_text().split()
    ]
    return process, children


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks through /proc")
@pytest.mark.parametrize(
    ("number", "status", "message"),
    [(signal.SIGTERM, 0, "stopped early"), (signal.SIGKILL, 1, "rank")],
)
def test_a_signal_to_one_rank_ends_all(number, status, message):
    process, (other,) = started([*OWN_LAUNCHER, "train", write_job("job", 3, "max_iter: 1000000")])
    os.kill(other, number)
    log = process.communicate(timeout=30)[1]
    assert process.returncode == status and message in log and "Traceback" not in log
    assert len(list(Path().glob("*.solverstate"))) == (status == 0)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks through /proc")
def test_torchrun_restarts_a_dead_rank_and_the_run_ends_as_an_unbroken_one():
    command = [*TORCHRUN, "--max-restarts=1", "-m", "caffe_sd", "train_stochdep", "--resume"]
    settings = {"settings": "max_iter: 40 snapshot: 3", "extra": in_place("Dropout", "c")}
    run(write_job("unbroken", 3, **settings), command=command)
    process, ranks = started([*command, write_job("broken", 3, **settings)])
    os.kill(ranks[-1], signal.SIGKILL)
    log = process.communicate(timeout=100)[1]
    assert process.returncode == 0 and "Resuming from ./broken_iter_" in log
    assert_same(final_weights("broken", 40), final_weights("unbroken", 40))
