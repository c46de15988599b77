"""`make` turns this into build/tools/upgrade_solver_proto_text."""

from caffe_sd.cli.main import run

run("upgrade_solver_proto_text")
