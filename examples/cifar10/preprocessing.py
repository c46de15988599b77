#!/usr/bin/env python3
"""Step 3 of `make cifar10`: standardises and pads the LevelDBs.

Usage: preprocessing.py [N]. The result is ..._padding2, also linked as _padding1 and _padding<N>.
"""

import subprocess
import sys
from pathlib import Path

root = Path(__file__).resolve().parents[2]
flags = [f"--link={word}" if word.isdigit() else word for word in sys.argv[1:]]
command = ["prepare_data", "cifar10", "--step=preprocess", f"--root={root}", *flags]
sys.exit(subprocess.call(["sh", root / "build/tools/caffe", *command]))
