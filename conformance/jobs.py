"""A job is a folder of files and what to do with them; both sides run it and are compared."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import caffe_sd
from conformance import probe

SHARED = Path(os.environ.get("CAFFE_SD_SHARED", Path(__file__).resolve().parents[2] / "shared"))


@dataclass
class Job:
    group: str
    name: str
    files: dict[str, str]
    spec: dict[str, Any] = field(default_factory=dict)
    # Files that real Caffe gets instead, where release 1.0 lacks a layer or a field.
    oracle_files: dict[str, str] = field(default_factory=dict)
    make_data: Callable[[Path], None] | None = None
    tolerance: float = 1e-4
    # Only results whose names match are compared.
    only: str = ""

    def write(self, folder: Path, for_oracle: bool = False) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in (self.files | (self.oracle_files if for_oracle else {})).items():
            (folder / name).write_text(text, encoding="utf-8")
        (folder / "job.json").write_text(json.dumps({"inputs": {}} | self.spec))
        if self.make_data:
            self.make_data(folder)

    def run(self, folder: Path) -> probe.Results:
        self.write(folder)
        return probe.run(caffe_sd, str(folder))

    def compared(self, results: probe.Results) -> probe.Results:
        return {name: array for name, array in results.items() if re.search(self.only, name)}


@dataclass
class Outcome:
    group: str
    name: str
    error: float
    tolerance: float
    where: str = ""

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


@cache
def reference_caffe() -> Path:
    """The folder of real Caffe: $REFERENCE_CAFFE, or what the shared installer gives."""
    if folder := os.environ.get("REFERENCE_CAFFE"):
        return Path(folder)
    installer = SHARED / "reference-caffe"
    if not installer.exists():
        raise SystemExit(
            "Set REFERENCE_CAFFE to a folder with real Caffe's bin/caffe and bin/python."
        )
    return Path(subprocess.check_output([installer], text=True).splitlines()[-1])


def run_in_real_caffe(
    folders: Sequence[Path], env: Mapping[str, str] | None = None
) -> list[probe.Results | str]:
    """Each folder's results, or the end of Caffe's log if it failed."""
    command = [reference_caffe() / "bin/python", "-I", probe.__file__, *folders]
    subprocess.run(command, check=True, env=os.environ | dict(env or {}))
    results: list[probe.Results | str] = []
    for folder in folders:
        if (folder / "result.npz").exists():
            with np.load(folder / "result.npz") as file:
                results.append(
                    {str(name): file[f"arr_{at}"] for at, name in enumerate(file["arr_0"], 1)}
                )
        else:
            lines = (folder / "caffe.log").read_text(errors="replace").splitlines()
            results.append(" ".join([line for line in lines if line.startswith("F")] or lines[-1:]))
    return results


def worst_difference(ours: probe.Results, theirs: probe.Results) -> tuple[float, str]:
    """The largest error as a share of its array's largest value, and where it is.

    An array of rounding noise, such as the gradient of a bias before BatchNorm, is measured
    against a hundredth of the largest array of its kind.
    """
    numeric = {name: a for name, a in theirs.items() if a.dtype.kind != "U" and a.size}
    sizes = {name: float(np.abs(array).max()) for name, array in numeric.items()}
    floor = 0.01 * max(
        (size for name, size in sizes.items() if re.match("param (diff|change)", name)), default=0
    )
    worst = (0.0, "")
    for name, expected in theirs.items():
        found = ours.get(name)
        if found is None or found.shape != expected.shape:
            return np.inf, f"{name}: shape {getattr(found, 'shape', None)}, not {expected.shape}"
        if name in numeric:
            scale = max(sizes[name], floor * name.startswith("param"), 1e-6)
            error = float(np.abs(found - expected).max()) / scale
        else:
            error = 0 if np.array_equal(found, expected) else np.inf
        worst = max(worst, (np.inf if np.isnan(error) else error, name))
    return worst
