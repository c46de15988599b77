"""The sweep's jobs. Each writes its files at size 1 or 10, and says how to run them."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np

import caffe_sd
from benchmarks.data import photographs
from benchmarks.inference import corpus_file
from caffe_sd.data.databases import write_database
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.text import read_net
from caffe_sd.recipes.resnet import ResNet
from conformance.corpus_cases import with_stand_in_data, write_stand_in
from conformance.data_cases import pixels, write_datums
from conformance.deployment import seeded_net
from conformance.prototxt import layer

_FILLED = {"weight_filler": {"type": "gaussian", "std": 0.02}}
_RULES = {
    "SGD": "momentum: 0.9",
    "Nesterov": "momentum: 0.9",
    "AdaGrad": "",
    "RMSProp": "",
    "AdaDelta": "momentum: 0.95",
    "Adam": "momentum: 0.9",
}


@dataclass
class Job:
    # A program of Caffe's with its arguments, and the same work in pycaffe if it has a way.
    words: list[str]
    script: str | None = None


def _training(folder: Path, net: str, iterations: int, settings: str = "momentum: 0.9") -> Job:
    (folder / "net.prototxt").write_text(net)
    (folder / "solver.prototxt").write_text(
        'net: "net.prototxt" base_lr: 1e-6 weight_decay: 5e-4 lr_policy: "fixed" solver_mode: CPU '
        f"snapshot_after_train: false max_iter: {iterations} {settings}"
    )
    return Job(
        ["caffe", "train", "-solver=solver.prototxt"], "caffe.get_solver('solver.prototxt').solve()"
    )


def _published(folder: Path, ending: str, batch: int, records: int = 2000) -> str:
    row = {"file": corpus_file(ending), "path": ending}
    text, shape = with_stand_in_data(row, batch, dropout=0.5)
    write_stand_in(folder, shape, ending, records)
    return text


def _noise(name: str, *shape: int, low: float = -1) -> str:
    settings = {"shape": {"dim": shape}, "data_filler": {"type": "uniform", "min": low}}
    return layer("DummyData", [], [name], dummy_data_param=settings)


def _classified(bottom: str, *labels: int, classes: int = 10, axis: int = 1) -> str:
    settings = {"num_output": classes, "axis": axis} | _FILLED
    return (
        layer("InnerProduct", [bottom], ["scores"], inner_product_param=settings)
        + _noise("label", *labels, low=0)
        + layer("SoftmaxWithLoss", ["scores", "label"], ["loss"], softmax_param={"axis": axis})
    )


def _convolutions(shape: tuple[int, ...], widths: tuple[int, ...]) -> str:
    text = _noise("x0", *shape)
    for at, width in enumerate(widths):
        top, settings = f"x{at + 1}", {"num_output": width, "kernel_size": 3} | _FILLED
        text += layer("Convolution", [f"x{at}"], [top], convolution_param=settings)
        text += layer("ReLU", [top], [top], name=f"relu{at}")
    return text + _classified(top, shape[0])


def _recurrent(kind: str, folder: Path, size: int) -> Job:
    steps, streams = 100 * size, 16
    text = _noise("x", steps, streams, 64) + _noise("cont", steps, streams, low=1)
    text += layer(kind, ["x", "cont"], ["h"], recurrent_param={"num_output": 256} | _FILLED)
    return _training(folder, text + _classified("h", steps, streams, axis=2), 40)


def _rule(kind: str, folder: Path, size: int) -> Job:
    net = _published(folder, "mnist_autoencoder.prototxt", 100)
    iterations = 80 if kind in ("SGD", "Nesterov") else 30  # Caffe's other rules are slow
    return _training(folder, net, iterations * size, f'type: "{kind}" {_RULES[kind]}')


def _jpeg_list(folder: Path, count: int) -> None:
    for at, jpeg in enumerate(photographs(50, 192, 256)):
        (folder / f"{at}.jpg").write_bytes(jpeg)
    (folder / "list.txt").write_text("".join(f"{at % 50}.jpg 0\n" for at in range(count)))


def _on_jpegs(folder: Path, size: int) -> Job:
    _jpeg_list(folder, 1000 * size)
    listed = {"source": "list.txt", "batch_size": 64, "new_height": 40, "new_width": 40}
    net = read_net(corpus_file("cifar10_quick_train_test.prototxt"))
    del net.layer[:2]
    crop = {"crop_size": 32, "mirror": True, "scale": 0.004}
    data = layer("ImageData", [], ["data", "label"], image_data_param=listed, transform_param=crop)
    return _training(folder, data + str(net), 15 * size)


def _on_hdf5(folder: Path, size: int) -> Job:
    net = _published(folder, "VDSR_net.prototxt", 16, 5)
    with h5py.File(folder / "data.h5", "w") as file:
        file["data"] = file["label"] = pixels(64 * size, (1, 41, 41)).astype(np.float32) / 255
    return _training(folder, net, 2 * size, "momentum: 0.9 clip_gradients: 0.1")


def _saving(settings: str, folder: Path, size: int) -> Job:
    net = _noise("x", 1, 4096) + _classified("x", 1, classes=1000 * size)
    return _training(folder, net, 10, f'momentum: 0.9 snapshot: 1 snapshot_prefix: "s" {settings}')


def _corpus_training(ending: str, batch: int, iterations: int, settings: str = "") -> "Case":
    """A negative number is multiplied by the size, as is {} in the settings."""

    def write(folder: Path, size: int) -> Job:
        sized_batch, sized_iterations = (-n * size if n < 0 else n for n in (batch, iterations))
        net = _published(folder, ending, sized_batch, 20 if "Squeeze" in ending else 2000)
        if "test_iter" in settings:  # real Caffe cannot open one LevelDB twice
            write_datums(folder / "lmdb", "lmdb", pixels(2000, (1, 28, 28)))
            net = net.replace('"db"', '"lmdb"').replace("LEVELDB", "LMDB")
        return _training(folder, net, sized_iterations, f"momentum: 0.9 {settings.format(size)}")

    return write


def _scoring(ending: str, passes: int, folder: Path, size: int) -> Job:
    net = seeded_net(corpus_file(ending))
    net.save(folder / "weights")
    inputs = [_noise(name, *net.blobs[name].shape, low=0) for name in net.inputs]
    layers = [f"layer {{ {param} }}" for param in net.definition.layer if param.type != "Input"]
    (folder / "net.prototxt").write_text(
        "".join([*inputs, *layers, layer("Silence", net.outputs, [])])
    )
    script = "net = caffe.Net('net.prototxt', 'weights', caffe.TEST)\n"
    script += f"for _ in range({passes * size}): net.forward()"
    flags = ["-model=net.prototxt", "-weights=weights", f"-iterations={passes * size}"]
    return Job(["caffe", "test", *flags], script)


def _deep_net(folder: Path, blocks: int) -> str:
    write_datums(folder / "db", "lmdb", pixels(2, (3, 32, 32)))
    net = ResNet((blocks,) * 3, batch_size=1, train_source="db", backend="lmdb")
    return str(net.labelled_net(testing=False))


def _converting(flags: str, count: int, folder: Path, size: int) -> Job:
    _jpeg_list(folder, count * size)
    return Job(["convert_imageset", *flags.split(), "./", "list.txt", "out"])


def _averaging(shape: tuple[int, ...] | None, count: int, folder: Path, size: int) -> Job:
    if shape:
        datum = caffe_sd.io.array_to_datum(pixels(1, shape)[0], 1)
    else:
        datum = pb.Datum(data=photographs(1, 192, 256)[0], encoded=True)
    value = datum.SerializeToString()
    write_database(folder / "db", "lmdb", ((b"%08d" % at, value) for at in range(count * size)))
    return Job(["compute_image_mean", "db", "out"])


def _mnist(folder: Path, size: int) -> Job:
    count = 60_000 * size
    images = pixels(1000, (28, 28)).tobytes() * (count // 1000)
    (folder / "images").write_bytes(struct.pack(">4i", 2051, count, 28, 28) + images)
    (folder / "labels").write_bytes(struct.pack(">2i", 2049, count) + bytes(count))
    return Job(["convert_mnist_data", "images", "labels", "out"])


def _features(folder: Path, size: int) -> Job:
    (folder / "net.prototxt").write_text(_published(folder, "mnist/lenet_train_test.prototxt", 100))
    caffe_sd.Net(folder / "net.prototxt", data_root=folder).save(folder / "weights")
    return Job(
        ["extract_features", "weights", "net.prototxt", "ip1", "out", f"{100 * size}", "lmdb"]
    )


def _upgrading_text(folder: Path, size: int) -> Job:
    (folder / "net.prototxt").write_text(_deep_net(folder, 18 * size))
    return Job(["upgrade_net_proto_text", "net.prototxt", "out"])


def _upgrading_weights(folder: Path, size: int) -> Job:
    net = pb.NetParameter()
    for _ in range(size):
        blob = caffe_sd.io.array_to_blobproto(np.ones((4096, 4096), np.float32))
        net.layers.add(name="fc", type=pb.V1LayerParameter.INNER_PRODUCT, blobs=[blob])
    (folder / "old").write_bytes(net.SerializeToString())
    return Job(["upgrade_net_proto_binary", "old", "out"])


Case = Callable[[Path, int], Job]
_LENET = "mnist/lenet_train_test.prototxt"
_TESTS = "test_iter: {}00 test_interval: 9"


def cases() -> Iterator[tuple[str, Case]]:
    for kind in _RULES:
        yield f"Autoencoder, {kind}", partial(_rule, kind)
    yield "LeNet, batch 1", _corpus_training(_LENET, 1, -2000)
    yield "ResNet-20, batch 2", _corpus_training("resnet-20/trainval.prototxt", 2, -100)
    yield "cifar10_quick, batch 500", _corpus_training("cifar10_quick_train_test.prototxt", -500, 2)
    yield "SqueezeNet, batch 8", _corpus_training("SqueezeNet_v1.0/train_val.prototxt", -8, 3)
    yield (
        "Two-layer net of 260 weights",
        _corpus_training("nonlinear_train_val.prototxt", 10, -10000),
    )
    yield (
        "Siamese, `iter_size` 10",
        _corpus_training("siamese_train_test.prototxt", 16, 20, "iter_size: {}0"),
    )
    yield "Test passes, LeNet", _corpus_training(_LENET, 100, 1, _TESTS)
    yield (
        "Odd channel counts",
        lambda f, n: _training(f, _convolutions((8 * n, 5, 45, 45), (7, 13, 19, 3)), 100),
    )
    yield (
        "3-d convolution",
        lambda f, n: _training(f, _convolutions((2 * n, 2, 16, 24, 24), (8, 16)), 40),
    )
    yield "LSTM, 100 steps", partial(_recurrent, "LSTM")
    yield "RNN, 100 steps", partial(_recurrent, "RNN")
    yield "JPEG list", _on_jpegs
    yield "HDF5, VDSR", _on_hdf5
    yield "Snapshots of 16 MB", partial(_saving, "")
    yield "Snapshots of 16 MB, HDF5", partial(_saving, "snapshot_format: HDF5")
    yield "Start-up, 110 layers", lambda f, n: _training(f, _deep_net(f, 18 * n), 1)
    for name, ending, passes in (
        ("ResNet-152", "ResNet-152-deploy.prototxt", 1),
        ("Inception-v3", "deploy_inception-v3.prototxt", 10),
        ("Xception", "deploy_xception.prototxt", 5),
        ("SE-BN-Inception", "SE-BN-Inception.prototxt", 20),
        ("HED", "hed/deploy.prototxt", 1),
        ("waifu2x", "noise0_scale2.0x_model.prototxt", 10),
        ("R-CNN", "ilsvrc13/deploy.prototxt", 30),
        ("LRCN's word step", "lrcn_word_to_preds.deploy.prototxt", 5),
    ):
        yield f"Scoring {name}", partial(_scoring, ending, passes)
    yield "`convert_imageset`", partial(_converting, "-resize_height=64 -resize_width=64", 3000)
    yield "`convert_imageset --encoded`", partial(_converting, "-encoded", 3000)
    yield "`compute_image_mean`, 3x32x32", partial(_averaging, (3, 32, 32), 50_000)
    yield "`compute_image_mean`, 3x256x256", partial(_averaging, (3, 256, 256), 2000)
    yield "`compute_image_mean`, JPEG", partial(_averaging, None, 2000)
    yield "`convert_mnist_data`", _mnist
    yield "`extract_features`", _features
    yield "`upgrade_net_proto_text`", _upgrading_text
    yield "`upgrade_net_proto_binary`", _upgrading_weights
