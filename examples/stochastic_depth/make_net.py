#!/usr/bin/env python3
"""Generates a residual net and its solver; see --help. With no flags, the files beside this one."""

import os
import sys
from pathlib import Path

# The launcher knows the project's environment, so any Python can start this script.
caffe = Path(__file__).resolve().parents[2] / "build/tools/caffe"
if not caffe.exists():
    sys.exit("Run `make` in the project's root first.")
os.execv(caffe, [str(caffe), "make_net", *sys.argv[1:]])
