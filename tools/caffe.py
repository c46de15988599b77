"""`make` turns this into build/tools/caffe."""

from caffe_sd.cli.main import run

run()
