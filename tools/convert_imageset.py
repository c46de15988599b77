"""`make` turns this into build/tools/convert_imageset."""

from caffe_sd.cli.main import run

run("convert_imageset")
