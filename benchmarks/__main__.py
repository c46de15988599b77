"""`make bench`, or `make bench ARGS="training --rounds 5"`. Run it on an idle machine."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

import torch

from caffe_sd import logs
from caffe_sd.allocator import tune_allocator

_ALL = ["training", "nets", "data", "loading", "inference", "interfaces", "scale"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=f"any of {', '.join(_ALL)}; all by default")
parser.add_argument("--rounds", type=int, default=3)
args = parser.parse_args()
logs.set_level(2)
tune_allocator()
print(
    f"torch {torch.__version__}, {os.cpu_count()} cores, {torch.backends.cpu.get_cpu_capability()}"
)
for name in args.names or _ALL:
    with tempfile.TemporaryDirectory() as folder:
        importlib.import_module(f"benchmarks.{name}").main(Path(folder), args.rounds)
