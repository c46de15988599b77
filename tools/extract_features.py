"""`make` turns this into build/tools/extract_features."""

from caffe_sd.cli.main import run

run("extract_features")
