"""Records a second of each data layer alone, on their first reading."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np

from benchmarks.measure import OURS, in_turns, print_table, real_caffe
from benchmarks.nets import time_net
from caffe_sd.data.databases import write_database
from caffe_sd.proto import caffe_pb2 as pb
from conformance.data_cases import pixels, window_file, write_datums
from conformance.prototxt import layer

_BATCH = 64
_CROP = {"crop_size": 227, "mirror": True, "mean_value": [104, 117, 123]}


def photographs(count: int, height: int = 375, width: int = 500) -> list[bytes]:
    """JPEGs of smooth noise, about the size of ImageNet's."""
    small = pixels(count, (height // 8, width // 8, 3))
    return [
        cv2.imencode(".jpg", cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC))[
            1
        ].tobytes()
        for image in small
    ]


def _write_data(folder: Path) -> None:
    write_datums(folder / "small", "lmdb", pixels(20_000, (3, 32, 32)))
    write_datums(folder / "floats", "leveldb", pixels(10_000, (3, 40, 40)), "floats")
    write_datums(folder / "large", "lmdb", pixels(1500, (3, 256, 256)))
    encoded = [
        pb.Datum(data=jpeg, encoded=True).SerializeToString() for jpeg in photographs(64, 256, 256)
    ]
    write_database(
        folder / "encoded", "lmdb", ((b"%05d" % at, encoded[at % 64]) for at in range(1500))
    )
    for at, jpeg in enumerate(photographs(64)):
        (folder / f"{at}.jpg").write_bytes(jpeg)
    (folder / "list.txt").write_text("".join(f"{at}.jpg 0\n" for at in range(64)))
    boxes = [(5, 9, 120, 100), (40, 30, 200, 220)]
    (folder / "windows.txt").write_text(window_file((3, 375, 500), boxes).replace("0.png", "0.jpg"))
    with h5py.File(folder / "data.h5", "w") as file:
        file["data"], file["label"] = (
            np.ones((5000, 3, 32, 32), np.float32),
            np.zeros(5000, np.float32),
        )
    (folder / "hdf5.txt").write_text("data.h5\n")


def _database(source: str, backend: int, transform: dict[str, Any]) -> dict[str, Any]:
    return {
        "data_param": {"source": source, "backend": backend, "batch_size": _BATCH},
        "transform_param": transform,
    }


_LISTED = {"source": "list.txt", "batch_size": _BATCH, "new_height": 256, "new_width": 256}
_WINDOWS = {"source": "windows.txt", "batch_size": _BATCH, "context_pad": 16}
# name: (type, settings, batches)
_LAYERS: dict[str, tuple[str, dict[str, Any], int]] = {
    "Data, 3x32x32 bytes": ("Data", _database("small", 1, {"scale": 0.01}), 300),
    "Data, 3x40x40 floats, cropped": (
        "Data",
        _database("floats", 0, {"crop_size": 32, "mirror": True}),
        150,
    ),
    "Data, 3x256x256 bytes, cropped": ("Data", _database("large", 1, _CROP), 20),
    "Data, 256x256 JPEG, cropped": ("Data", _database("encoded", 1, _CROP), 20),
    "ImageData, 500x375 JPEG": (
        "ImageData",
        {"image_data_param": _LISTED, "transform_param": _CROP},
        20,
    ),
    "WindowData": ("WindowData", {"window_data_param": _WINDOWS, "transform_param": _CROP}, 20),
    "HDF5Data, 3x32x32": (
        "HDF5Data",
        {"hdf5_data_param": {"source": "hdf5.txt", "batch_size": _BATCH}},
        300,
    ),
}


def _rate(command: list[str], folder: Path, batches: int) -> float:
    return (
        1000
        * _BATCH
        * batches
        / time_net(command, folder, batches).numbers(r"Total Time: (\S+)")[0]
    )


def main(folder: Path, rounds: int) -> None:
    _write_data(folder)
    rows = []
    for name, (kind, settings, batches) in _LAYERS.items():
        text = layer(kind, [], ["data", "label"], **settings) + layer(
            "Silence", ["data", "label"], []
        )
        (folder / "net.prototxt").write_text(text)
        sides = {"Caffe": real_caffe(), "ours": OURS}
        rates = in_turns(
            {side: partial(_rate, c, folder, batches) for side, c in sides.items()}, rounds
        )
        rows.append([name, rates["Caffe"], rates["ours"], rates["ours"] / rates["Caffe"]])
    print_table("Data layers, records a second", ["", "real Caffe", "ours", "x Caffe"], rows)
