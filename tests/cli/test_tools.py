from pathlib import Path

import cv2
import numpy as np
import pytest

from caffe_sd.data.databases import Database
from caffe_sd.data.datum import decode_datum
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.binary import read_blob
from caffe_sd.proto.text import read_net
from conformance.data_cases import pixels, write_datums, write_images
from tests.helpers import dense, layer, make_net, run, write

IMAGES = pixels(300, (3, 4, 6))


def contents(path, backend="lmdb"):
    keys, values = zip(*Database(path, backend), strict=True)
    images, labels = zip(*map(decode_datum, values), strict=True)
    return list(keys), np.stack(images), list(labels)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--encoded"],
        ["--encode_type=bmp", "-backend=leveldb", "--check_size=true", "--noshuffle"],
    ],
)
def test_convert_imageset_and_compute_image_mean(caffe, flags):
    write_images(Path(), IMAGES)
    backend = "leveldb" if len(flags) > 1 else "lmdb"
    caffe("convert_imageset", *flags, "./", "list.txt", "db")
    keys, images, labels = contents("db", backend)
    assert keys[11] == b"00000011_image 11.png" and labels == [0, 1] * 150
    np.testing.assert_array_equal(images, IMAGES)
    log = caffe("compute_image_mean", f"--backend={backend}", "db", "mean")
    np.testing.assert_allclose(read_blob("mean"), IMAGES.mean(0, keepdims=True), rtol=1e-6)
    assert f"mean_value channel [2]: {IMAGES[:, 2].mean():g}" in log


def test_convert_imageset_resizes_greys_and_shuffles(caffe):
    write_images(Path(), IMAGES[:30])
    caffe(
        "convert_imageset",
        "--gray",
        "--shuffle",
        "--resize_height=3",
        "--resize_width=2",
        ".",
        "list.txt",
        "db",
    )
    keys, images, _ = contents("db")
    names = [key.decode()[9:] for key in keys]
    assert names != [f"image {at}.png" for at in range(30)] and len(set(names)) == 30
    np.testing.assert_array_equal(
        images[:, 0], [cv2.resize(cv2.imread(name, 0), (2, 3)) for name in names]
    )


def test_an_unreadable_image_leaves_no_database_unless_it_may_be_skipped(caffe):
    write_images(Path(), IMAGES[:5])
    write("image 3.png", "not an image")
    before = set(Path().iterdir())
    assert "list.txt:4: ./image 3.png" in caffe(
        "convert_imageset", "./", "list.txt", "db", status=1
    )
    assert set(Path().iterdir()) == before
    caffe("convert_imageset", "--skip_unreadable", "./", "list.txt", "db")
    assert len(contents("db")[0]) == 4
    assert "db already exists" in caffe("convert_imageset", "./", "list.txt", "db", status=1)


def test_extract_features_stores_each_sample_of_each_blob(caffe):
    write_datums(Path("db"), "leveldb", IMAGES[:6])
    text = layer("Data", [], ["x"], data_param={"source": "db", "batch_size": 2}) + dense(
        "fc", "x", 5
    )
    net = make_net(text)
    net.save("weights")
    caffe("extract_features", "weights", write("net", text), "fc,x", "a,b", "3", "lmdb")
    keys, features, _ = contents("a")
    assert keys[-1] == b"0000000005" and features.shape == (6, 5, 1, 1)
    np.testing.assert_allclose(
        features[..., 0, 0], IMAGES[:6].reshape(6, -1) @ net.params["fc"][0].data.T, rtol=1e-3
    )
    np.testing.assert_array_equal(contents("b")[1], IMAGES[:6])


def test_the_upgrade_tools_write_todays_format(caffe):
    caffe("upgrade_net_proto_text", write("old", 'layers { name: "r" type: RELU }'), "new")
    assert Path("new").read_text().split() == ["layer", "{", "name:", '"r"', "type:", '"ReLU"', "}"]
    caffe("upgrade_solver_proto_text", write("solver", "solver_type: ADAM"), "solver")
    assert Path("solver").read_text() == 'type: "Adam"\n'
    Path("old").write_bytes(
        pb.NetParameter(layers=[{"name": "r", "type": "RELU"}]).SerializeToString()
    )
    caffe("upgrade_net_proto_binary", "old", "binary")
    assert pb.NetParameter.FromString(Path("binary").read_bytes()) == read_net("new")


def test_caffe_python_runs_scripts_as_python_does():
    Path("folder").mkdir()
    write("folder/sibling.py", "NAME = 'sibling'")
    script = """
import sys, caffe, caffe_sd, caffe.proto.caffe_pb2, sibling
from caffe.proto import caffe_pb2
from caffe import layers as L, params as P
from caffe.coord_map import crop
import numpy as np
assert np.zeros(1, np.float).dtype == np.float64
assert caffe is caffe_sd and caffe_pb2 is sys.modules["caffe_sd.proto.caffe_pb2"]
assert L.Pooling(pool=P.Pooling.AVE).to_proto().layer[0].pooling_param.pool == 1
print(__name__, sibling.NAME, *sys.argv[1:])
sys.exit(3)"""
    write("folder/script.py", script)
    assert (
        run("python", "folder/script.py", "--help", "x", status=3) == "__main__ sibling --help x\n"
    )
    for way in (["-m", "script"], ["-c", script]):
        assert run("python", *way, "y", status=3, cwd="folder") == "__main__ sibling y\n"
    failure = run("python", write("bad.py", "1 / 0"), status=1)
    assert "ZeroDivisionError" in failure and "caffe_sd" not in failure


@pytest.mark.parametrize("shape", [(1, 2, 2), (3, 64, 64)])
def test_the_mean_of_more_bright_images_than_16_bits_can_sum(caffe, shape):
    images = pixels(700, shape) | 0xC0
    write_datums(Path("db"), "lmdb", images)
    caffe("compute_image_mean", "db", "mean")
    np.testing.assert_allclose(read_blob("mean")[0], images.mean(0), rtol=1e-6)
