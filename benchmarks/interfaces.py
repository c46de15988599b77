"""What the Python interface and the tools cost."""

import json
import shutil
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.data import photographs
from benchmarks.inference import corpus_file, runner
from benchmarks.measure import OURS, in_turns, print_table, real_caffe, run
from conformance.deployment import seeded_net

_IMAGES = 10_000


def _python_ms(side: str, model: Path, shape: tuple[int, ...], folder: Path) -> float:
    return run([*runner(side), model, json.dumps([shape])], folder).numbers(r"ms (\S+)")[0]


def _calls(folder: Path, rounds: int) -> None:
    rows = []
    nets = {
        "LeNet": "mnist/lenet.prototxt",
        "MTCNN P-Net": "v1/model/det1.prototxt",
        "MTCNN R-Net": "v1/model/det2.prototxt",
        "MTCNN O-Net": "v1/model/det3.prototxt",
        "ResNet-50": "ResNet-50-deploy.prototxt",
    }
    for name, ending in nets.items():
        model = corpus_file(ending)
        net = seeded_net(model)
        net.save(folder / "weights")
        shape = net.blobs[net.inputs[0]].shape
        sides = {
            side: partial(_python_ms, side, model, shape, folder) for side in ("real Caffe", "ours")
        }
        if name == "ResNet-50":
            command = [*OURS, "time", f"-model={model}", "-weights=weights", "-phase=TEST"]
            sides["time"] = partial(
                lambda c: median(run(c, folder).numbers(r"backward time: (\S+)")), command
            )
        ms = in_turns(sides, rounds)
        rows.append([name, ms["real Caffe"], ms["ours"], ms.get("time", "")])
    print_table(
        "A forward call at batch 1, ms",
        ["", "real pycaffe", "ours, Python", "ours, `caffe time`"],
        rows,
    )


def _tool_seconds(command: list[str], arguments: list[str], folder: Path) -> float:
    if "list.txt" in arguments:
        shutil.rmtree(folder / "db", ignore_errors=True)
    return run([*command, *arguments], folder).seconds


def _tools(folder: Path, rounds: int) -> None:
    for at, jpeg in enumerate(photographs(100, 192, 256)):
        (folder / f"{at}.jpg").write_bytes(jpeg)
    (folder / "list.txt").write_text("".join(f"{at % 100}.jpg 0\n" for at in range(_IMAGES)))
    jobs = {
        "convert_imageset": ["-resize_height=128", "-resize_width=128", "./", "list.txt", "db"],
        "compute_image_mean": ["db", "mean"],
    }
    rows = []
    for tool, arguments in jobs.items():
        sides = {"Caffe": real_caffe(tool), "ours": [*OURS, tool]}
        present = {side: command for side, command in sides.items() if Path(command[0]).exists()}
        seconds = in_turns(
            {side: partial(_tool_seconds, c, arguments, folder) for side, c in present.items()},
            rounds,
        )
        rows.append([f"`{tool}`", seconds.get("Caffe", "not installed"), seconds["ours"]])
    for words in (["--help"], ["train", "--help"]):
        rows.append(
            [
                f"`caffe {' '.join(words)}`",
                "",
                median(run([*OURS, *words], folder).seconds for _ in range(5)),
            ]
        )
    print_table(
        f"Tools on {_IMAGES:,} JPEGs of 256 x 192, stored at 128 x 128; seconds",
        ["", "real Caffe", "ours"],
        rows,
    )


def main(folder: Path, rounds: int) -> None:
    _calls(folder, rounds)
    _tools(folder, rounds)
