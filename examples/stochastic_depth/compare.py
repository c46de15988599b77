#!/usr/bin/env python3
"""Trains a net with and without stochastic depth; see --help. With no flags, the fork's run."""

import os
import sys
from pathlib import Path

# The launcher knows the project's environment, so any Python can start this script.
caffe = Path(__file__).resolve().parents[2] / "build/tools/caffe"
if not caffe.exists():
    sys.exit("Run `make` in the project's root first.")
os.execv(caffe, [str(caffe), "compare", *sys.argv[1:]])
