"""`make` turns this into build/tools/convert_mnist_data."""

from caffe_sd.cli.main import run

run("convert_mnist_data")
