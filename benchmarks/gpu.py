"""`make bench-gpu`: ours, eager and captured, beside PyTorch in three styles, on GPU 0."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from benchmarks.measure import OURS, ROOT, Run, in_turns, print_table, run
from benchmarks.stock_resnet import resnet50_blocks
from benchmarks.training import seconds_an_iteration
from caffe_sd import layers as L
from caffe_sd.net_spec import Top
from caffe_sd.recipes.resnet import ResNet, write_files
from caffe_sd.stochdepth.survival import Survival
from conformance.data_cases import pixels, write_datums

_DEVICE, _ON_GPU, _CAPTURE = "cuda", ["--gpu=0"], ["--capture"]
# Iterations between log lines; the first two such stretches are warm-up.
_DISPLAY, _STRETCHES = 50, 6
_NET = ResNet(train_source="small", test_source="small", backend="lmdb")
_BATCH_50, _DEEP_BLOCKS, _SCHEDULE_SHARE = 64, 200, 100
_UNTESTED = ["test_net=", "test_iter=", "test_interval="]
_INFERENCE = """
import caffe_sd as caffe, numpy as np
if {on_gpu}: caffe.set_mode_gpu()
net = caffe.Net("deploy50.prototxt", caffe.TEST, precision="{precision}", capture={capture})
image = np.ones((1, 3, 224, 224), np.float32)
for iteration in range({iterations}):
    net.forward(data=image)
    if iteration % {display} == 0: caffe.log(f"Iteration {{iteration}}, lr")
"""


def _resnet50(x: Top) -> Top:
    def normed(x: Top, outputs: int, kernel: int, stride: int = 1, relu: bool = True) -> Top:
        sizes = {"kernel_size": kernel, "stride": stride, "pad": kernel // 2}
        x = L.Convolution(
            x, num_output=outputs, bias_term=False, weight_filler={"type": "msra"}, **sizes
        )
        x = L.Scale(L.BatchNorm(x, in_place=True), bias_term=True, in_place=True)
        return L.ReLU(x, in_place=True) if relu else x

    x = L.Pooling(normed(x, 64, 7, 2), kernel_size=3, stride=2)
    for inputs, width, stride in resnet50_blocks():
        shortcut = x if inputs == 4 * width else normed(x, 4 * width, 1, stride, relu=False)
        branch = normed(normed(normed(x, width, 1, stride), width, 3), 4 * width, 1, relu=False)
        x = L.ReLU(L.Eltwise(shortcut, branch), in_place=True)
    return L.InnerProduct(L.Pooling(x, pool=1, global_pooling=True), num_output=1000)


def _prepare(folder: Path) -> None:
    write_datums(folder / "small", "lmdb", pixels(5000, (3, 40, 40)), "floats")
    write_datums(folder / "large", "lmdb", pixels(4 * _BATCH_50, (3, 232, 232)))
    settings = [f"display={_DISPLAY}", "base_lr=0.01", "snapshot_after_train=false"]
    for net in _NET, replace(_NET, blocks=(_DEEP_BLOCKS,) * 3):
        write_files(net, folder, 200_000, [*settings, "solver_mode=CPU"])
    crop = {"crop_size": 224, "mirror": True, "scale": 0.01}
    x, label = L.Data(source="large", backend=1, batch_size=_BATCH_50, transform_param=crop, ntop=2)
    (folder / "train50.prototxt").write_text(str(L.SoftmaxWithLoss(_resnet50(x), label).to_proto()))
    deploy = L.Softmax(_resnet50(L.Input(shape={"dim": [1, 3, 224, 224]}))).to_proto()
    (folder / "deploy50.prototxt").write_text(str(deploy).replace('"Input1"', '"data"'))


def _iterations() -> int:
    return _DISPLAY * _STRETCHES + 1


def _ours(command: str, *flags: str, changes: Sequence[str] = (), blocks: int = 0) -> list[object]:
    changes = [f"max_iter={_iterations()}", *_UNTESTED, *changes]
    solver = f"--solver=solver{blocks or sum(_NET.blocks)}.prototxt"
    return [*OURS, command, solver, *_ON_GPU, *flags, *(f"--set={change}" for change in changes)]


def _stock(style: str, *flags: str) -> list[object]:
    fixed = [f"--style={style}", f"--device={_DEVICE}", f"--display={_DISPLAY}"]
    return [sys.executable, ROOT / "benchmarks/stock_resnet.py", _iterations(), *fixed, *flags]


def _run(command: Sequence[object], folder: Path) -> Run:
    return run(command, folder, {"PYTHONPATH": str(ROOT)}, with_peak=False)


def _milliseconds(commands: dict[str, list[object]], folder: Path, rounds: int) -> dict[str, float]:
    def measure(command: list[object]) -> float:
        return 1000 * seconds_an_iteration(_run(command, folder), 2) / _DISPLAY

    return in_turns({name: partial(measure, c) for name, c in commands.items()}, rounds)


def _compare(
    title: str, commands: Callable[[str], dict[str, list[object]]], folder: Path, rounds: int
) -> None:
    fp32, bf16 = (_milliseconds(commands(kind), folder, rounds) for kind in ("fp32", "bf16"))
    rows = [
        [name, *(x for ms in (fp32, bf16) for x in (ms[name], ms[name] / ms["ours, captured"]))]
        for name in fp32
    ]
    print_table(title, ["", "ms", "x captured", "ms in bf16", "x captured"], rows)


def _resnet110(precision: str) -> dict[str, list[object]]:
    flag = f"--precision={precision}"
    return {
        "ours, captured": _ours("train_stochdep", flag, *_CAPTURE),
        "ours, eager": _ours("train_stochdep", flag),
        **{
            f"PyTorch, {style}": _stock(style, flag, f"--batch={_NET.batch_size}")
            for style in ("skip", "mask", "best")
        },
    }


def _training50(precision: str) -> dict[str, list[object]]:
    flag, net = f"--precision={precision}", ["train_net=train50.prototxt"]
    return {
        "ours, captured": _ours("train", flag, *_CAPTURE, changes=net),
        "ours, eager": _ours("train", flag, changes=net),
        "PyTorch, best": _stock("best", flag, "--depth=50", f"--batch={_BATCH_50}"),
    }


def _inference50(precision: str) -> dict[str, list[object]]:
    script = partial(
        _INFERENCE.format,
        on_gpu=bool(_ON_GPU),
        precision=precision,
        iterations=_iterations(),
        display=_DISPLAY,
    )
    flags = [f"--precision={precision}", "--depth=50", "--batch=1", "--infer"]
    return {
        "ours, captured": [sys.executable, "-c", script(capture=bool(_CAPTURE))],
        "ours, eager": [sys.executable, "-c", script(capture=False)],
        "PyTorch, best": _stock("best", *flags),
    }


def _saving(folder: Path, rounds: int) -> None:
    """A stage's blocks take the time that is gone when that stage always drops."""
    count, per_stage = sum(_NET.blocks), _NET.blocks[0]

    def without(stage: int) -> list[object]:
        rates = ",".join(str(int(at // per_stage != stage)) for at in range(count))
        return _ours("train_stochdep", *_CAPTURE, f"--survival={rates}")

    commands = {f"without {stage}": without(stage) for stage in range(3)}
    commands |= {"whole": without(-1), "drawn": _ours("train_stochdep", *_CAPTURE)}
    ms = _milliseconds(commands, folder, rounds)
    theirs = sum(
        (1 - rate) * (ms["whole"] - ms[f"without {at // per_stage}"]) / per_stage
        for at, rate in enumerate(Survival().rates([""] * count))
    )
    saved = ms["whole"] - ms["drawn"]
    print_table(
        "What stochastic depth saves under capture, ms an iteration",
        ["every block", "the dropped blocks' time", "saved", "saved, % of their time"],
        [[ms["whole"], theirs, saved, 100 * saved / theirs]],
    )


def _schedule(folder: Path, _: int) -> None:
    """A part of solver54's schedule, with its tests."""
    iterations = 200_000 // _SCHEDULE_SHARE
    command = [word for word in _ours("train_stochdep", *_CAPTURE) if "--set" not in str(word)]
    result = _run([*command, f"--set=max_iter={iterations}"], folder)
    times = result.times(r"Iteration \d+, lr")
    steady = (result.times("Optimization Done")[0] - times[2]) / (iterations - 2 * _DISPLAY)
    deep = _ours("train_stochdep", *_CAPTURE, blocks=3 * _DEEP_BLOCKS)
    print_table(
        f"From {iterations} iterations with their tests",
        ["s to steady speed", "minutes for 200,000, projected", "1,202 layers, ms an iteration"],
        [[times[2], steady * 200_000 / 60, _milliseconds({"": deep}, folder, 1)[""]]],
    )


_PARTS: dict[str, Callable[[Path, int], None]] = {
    "resnet110": partial(_compare, "ResNet-110 with stochastic depth, batch 128", _resnet110),
    "saving": _saving,
    "schedule": _schedule,
    "training50": partial(_compare, "ResNet-50 training, batch 64", _training50),
    "inference50": partial(_compare, "ResNet-50 inference, batch 1", _inference50),
}


def main(folder: Path, rounds: int, only: str) -> None:
    if _ON_GPU:
        if not torch.cuda.is_available():
            raise SystemExit(f"this needs a GPU, and torch {torch.__version__} finds none")
        print(torch.cuda.get_device_name())
    _prepare(folder)
    for name, part in _PARTS.items():
        if re.search(only, name):
            part(folder, rounds)
