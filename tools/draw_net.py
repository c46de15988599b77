"""`make` turns this into build/tools/draw_net."""

from caffe_sd.cli.main import run

run("draw_net")
