"""`make` turns this into build/tools/compute_image_mean."""

from caffe_sd.cli.main import run

run("compute_image_mean")
