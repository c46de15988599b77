"""Inference through each library's Python interface, in float32, in turns."""

import json
import sys
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.measure import OURS, ROOT, print_table, real_caffe, run
from caffe_sd.cli.main import main as caffe
from conformance.corpus_cases import manifest
from conformance.deployment import seeded_net

# name: the end of its path in the corpus
NETS = {
    "ResNet-50": "ResNet-50-deploy.prototxt",
    "GoogLeNet": "bvlc_googlenet/deploy.prototxt",
    "MobileNet": "mobilenet_deploy.prototxt",
    "SqueezeNet": "SqueezeNet_v1.1/deploy.prototxt",
    "AlexNet": "bvlc_alexnet/deploy.prototxt",
    "MobileNet-SSD": "MobileNet-SSD/deploy.prototxt",
    "MTCNN pyramid": "MTCNNv1/model/det1.prototxt",
}
_RUNNER = ROOT / "benchmarks/inference_runner.py"


def corpus_file(ending: str) -> Path:
    return next(row["file"] for row in manifest() if str(row["file"]).endswith(ending))


def _pyramid() -> list[list[int]]:
    """MTCNN's scales for faces of 20 pixels and more in a 640 x 480 picture."""
    scales = (0.6 * 0.709**level for level in range(10))
    return [[1, 3, round(640 * scale), round(480 * scale)] for scale in scales]


def runner(side: str) -> list[object]:
    interpreters = {"ours": [*OURS, "python"], "real Caffe": real_caffe("python")}
    return [*interpreters.get(side, [sys.executable]), _RUNNER, side]


def main(folder: Path, rounds: int) -> None:
    rows, memory = [], []
    for name, ending in NETS.items():
        model, net = corpus_file(ending), seeded_net(corpus_file(ending))
        net.save(folder / "weights")
        caffe(
            [
                "export",
                f"--model={model}",
                f"--weights={folder}/weights",
                f"--output={folder}/net.onnx",
            ]
        )
        sides = ["ours", "OpenCV", "ONNX Runtime"] + ["real Caffe"] * ("SSD" not in name)
        sample = net.blobs[net.inputs[0]].shape[1:]
        for batch in (1,) if "MTCNN" in name else (1, 32):
            shapes = json.dumps(_pyramid() if "MTCNN" in name else [[batch, *sample]])
            turns = [
                {side: run([*runner(side), model, shapes], folder) for side in sides}
                for _ in range(rounds)
            ]
            ms = {
                side: median(turn[side].numbers(r"ms (\S+)")[0] for turn in turns) for side in sides
            }
            rows.append(
                [
                    name,
                    batch,
                    *(
                        ms.get(side, "")
                        for side in ("real Caffe", "OpenCV", "ONNX Runtime", "ours")
                    ),
                ]
            )
            rows[-1] += [ms["OpenCV"] / ms["ours"], ms["ONNX Runtime"] / ms["ours"]]
            if "real Caffe" in sides and "MTCNN" not in name:
                memory.append(
                    [name, batch, turns[0]["real Caffe"].peak_mb, turns[0]["ours"].peak_mb]
                )
    means = [geometric_mean(row[column] for row in rows) for column in (-2, -1)]
    header = [
        "",
        "batch",
        "real Caffe",
        "OpenCV",
        "ONNX Runtime",
        "ours",
        "x OpenCV",
        "x ONNX Runtime",
    ]
    print_table("Inference, ms a call", header, [*rows, ["geometric mean", *[""] * 5, *means]])
    print_table("Inference, peak MB of the process", ["", "batch", "real Caffe", "ours"], memory)
