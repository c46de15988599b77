"""`make` turns this into build/tools/convert_cifar_data."""

from caffe_sd.cli.main import run

run("convert_cifar_data")
