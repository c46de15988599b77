"""What real Caffe cannot record: random augmentation, shuffles, and bad data."""

from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest

import caffe_sd
from caffe_sd import CaffeError
from caffe_sd.data.databases import write_database
from caffe_sd.data.datum import to_datum
from caffe_sd.proto.binary import write_blob
from conformance.data_cases import pixels, write_datums, write_images
from tests.helpers import layer, make_net, source, write


def data_layer(batch, **transform):
    return layer(
        "Data",
        [],
        ["x", "label"],
        data_param={"source": "db", "batch_size": batch},
        transform_param=transform,
    )


def image_layer(batch, **settings):
    return layer(
        "ImageData",
        [],
        ["x", "label"],
        image_data_param={"source": "list.txt", "batch_size": batch, **settings},
    )


@pytest.mark.parametrize(
    ("phase", "corners"),
    [(caffe_sd.TRAIN, [(y, x) for y in range(2) for x in range(4)]), (caffe_sd.TEST, [(0, 1)])],
)
def test_crops_and_mirrors_are_uniform_and_the_mean_follows_them(phase, corners):
    image, mean = pixels(2, (2, 4, 6))
    write_datums(Path("db"), "leveldb", [image])
    write_blob("mean", mean[None])
    net = make_net(data_layer(3200, crop_size=3, mirror=True, mean_file="mean", scale=0.5), phase)
    centred = (image.astype(np.float32) - mean) / 2
    expected = {
        centred[:, y : y + 3, x : x + 3][..., ::step].tobytes()
        for y, x in corners
        for step in (1, -1)
    }
    seen = Counter(sample.tobytes() for sample in net.forward()["x"])
    assert seen.keys() == expected
    assert min(seen.values()) > 0.75 * 3200 / len(expected)


@pytest.mark.parametrize("kind", ["ImageData", "HDF5Data"])
def test_shuffle_gives_each_record_once_an_epoch_in_a_new_order(kind):
    write_images(Path(), pixels(12, (3, 2, 2)))
    write("list.txt", "".join(f"{at}.png {at}\n" for at in range(12)))
    text = image_layer(8, shuffle=True)
    if kind == "HDF5Data":
        for name, rows in ("a.h5", range(5)), ("b.h5", range(5, 12)):
            with h5py.File(name, "w") as file:
                file["label"] = list(rows)
        text = layer(
            kind,
            [],
            ["label"],
            hdf5_data_param={
                "source": str(write("files", "a.h5\nb.h5")),
                "batch_size": 8,
                "shuffle": True,
            },
        )
    net = make_net(text)
    epochs = np.concatenate([net.forward()["label"].copy() for _ in range(6)]).reshape(4, 12)
    assert (np.sort(epochs) == np.arange(12)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 4


def test_an_image_list_as_windows_saves_it():
    images = pixels(2, (3, 2, 2))
    write_images(Path(), images)
    Path("image 1.png").rename("café 1.png")
    Path("list.txt").write_bytes(
        "\r\nimage 0.png\t7 \r\n\r\ncafé 1.png  -3\r\n\r\n".encode("utf-8-sig")
    )
    batch = make_net(image_layer(2)).forward()
    np.testing.assert_array_equal(batch["x"], images)
    assert batch["label"].tolist() == [7, -3]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1.png cat", "list.txt:2: expected an image path"),
        ("1.png", "list.txt:2: expected"),
        ("gone.png 1", "list.txt:2: gone.png does not exist"),
        ("list.txt 1", "list.txt:2: list.txt: it is not an image"),
    ],
)
def test_a_bad_line_in_an_image_list_is_named(line, message):
    write_images(Path(), pixels(2, (3, 2, 2)))
    write("list.txt", f"0.png 0\n{line}\n")
    with pytest.raises(CaffeError, match=message):
        make_net(image_layer(2)).forward()


def test_a_corrupt_record_in_the_prefetch_thread_reaches_the_caller_at_its_batch():
    good = to_datum(pixels(1, (1, 2, 2))[0], 0).SerializeToString()
    write_database("db", "leveldb", [(b"a", good), (b"b", good), (b"c", good[:-4])])
    net = make_net(data_layer(1))
    net.forward(), net.forward()
    with pytest.raises(CaffeError, match=r'layer "x" \(Data\): db: record "c": .*corrupt'):
        net.forward()


def test_an_empty_database_is_an_error():
    write_database("db", "leveldb", [])
    with pytest.raises(CaffeError, match="db is empty"):
        make_net(data_layer(1))


def test_hdf5_output_appends_every_batch():
    net = make_net(
        source("a", 2, 3)
        + source("b", 2)
        + layer("HDF5Output", ["a", "b"], [], hdf5_output_param={"file_name": "out.h5"})
    )
    for value in (1, 2):
        net.forward(a=np.full((2, 3), value), b=np.full(2, -value))
    with h5py.File("out.h5") as file:
        assert file["data"].shape == (4, 3, 1, 1)
        assert file["label"][()].ravel().tolist() == [-1, -1, -2, -2]
