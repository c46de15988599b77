"""`make` turns this into build/tools/parse_log."""

from caffe_sd.cli.main import run

run("parse_log")
