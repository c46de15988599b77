"""Checks in which one side reads what the other wrote, and the 54-block net in training."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

import caffe_sd
from caffe_sd.proto.binary import read_blob
from caffe_sd.recipes.resnet import ResNet
from conformance import probe
from conformance.data_cases import pixels, write_datums, write_images
from conformance.jobs import (
    SHARED,
    Job,
    Outcome,
    reference_caffe,
    run_in_real_caffe,
    worst_difference,
)
from conformance.net_cases import solver_job, solver_settings
from conformance.prototxt import layer


def _theirs(job: Job, folder: Path, env: dict[str, str] | None = None) -> probe.Results:
    job.write(folder, for_oracle=True)
    results = run_in_real_caffe([folder], env)[0]
    if isinstance(results, str):
        raise SystemExit(f"real Caffe failed on {job.name}: {results}")
    return results


def _outcome(
    group: str, name: str, ours: probe.Results, theirs: probe.Results, tolerance: float = 1e-4
) -> Outcome:
    error, where = worst_difference(ours, theirs)
    return Outcome(group, name, error, tolerance, where)


def snapshots(group: str, scratch: Path) -> Iterator[Outcome]:
    """Each side resumes from the other's snapshot. Six steps are two whole epochs."""
    for rule in ("SGD", "Adam"):
        for kind, suffix in ("BINARYPROTO", ""), ("HDF5", ".h5"):
            settings = (
                solver_settings(rule, "multistep")
                + f'snapshot_prefix: "run" snapshot_format: {kind}'
            )
            first = solver_job(kind, settings, steps=6, snapshot=True)
            second = solver_job(kind, settings, steps=6, restore=f"run_iter_6.solverstate{suffix}")
            for writer, write in ("we write", first.run), ("Caffe writes", partial(_theirs, first)):
                folder = scratch / f"{rule} {kind} {writer}"
                write(folder)
                (folder / "result.npz").unlink(missing_ok=True)
                yield _outcome(
                    group, folder.name, second.run(folder), _theirs(second, folder), 1e-3
                )


def other_files(group: str, scratch: Path) -> Iterator[Outcome]:
    images = pixels(5, (3, 7, 9))
    write_images(scratch, images)
    for backend in ("leveldb", "lmdb"):
        for tool, *arguments in (
            ("convert_imageset", "./", "list.txt", backend),
            ("compute_image_mean", backend, "mean.binaryproto"),
        ):
            command = [reference_caffe() / "bin" / tool, f"-backend={backend}", *arguments]
            if command[0].exists():
                subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        source = {
            "source": str(scratch / backend),
            "backend": int(backend == "lmdb"),
            "batch_size": 5,
        }
        (scratch / "net.prototxt").write_text(layer("Data", [], ["data"], data_param=source))
        found = {"data": caffe_sd.Net(scratch / "net.prototxt").forward()["data"]}
        yield _outcome(group, f"Caffe's {backend}", found, {"data": images.astype(np.float32)})
    if (scratch / "mean.binaryproto").exists():
        mean = {"mean": read_blob(scratch / "mean.binaryproto")[0]}
        yield _outcome(group, "Caffe's mean", mean, {"mean": images.mean(0)})

    text = "".join(
        layer("Input", [], [name], input_param={"shape": {"dim": dims}})
        for name, dims in (("a", [2, 3, 4]), ("b", [2]))
    )
    text += layer("HDF5Output", ["a", "b"], [], hdf5_output_param={"file_name": "out.h5"})
    job = Job(group, "HDF5Output", {"net.prototxt": text}, {"backward": False})
    job.run(scratch / "ours"), _theirs(job, scratch / "theirs")
    with h5py.File(scratch / "ours/out.h5") as ours, h5py.File(scratch / "theirs/out.h5") as theirs:
        yield _outcome(
            group, job.name, *({name: file[name][()] for name in file} for file in (ours, theirs))
        )


def _resnet_job(blocks: tuple[int, ...], batch: int, extra: str = "") -> Job:
    net = ResNet(
        blocks, batch_size=batch, test_batch_size=batch, train_source="db", test_source="db"
    )
    files = {
        f"{name}.prototxt": str(net.labelled_net(name == "test")).replace(
            "mirror: true", "mirror: false"
        )
        for name in ("train", "test")
    }
    files["solver.prototxt"] = (
        'train_net: "train.prototxt" type: "Nesterov" momentum: 0.9 weight_decay: 1e-4 '
        f'lr_policy: "fixed" solver_mode: CPU {extra}'
    )
    images = pixels(2 * batch, (3, 32, 32))
    return Job(
        "",
        "resnet",
        files,
        {"steps": 3},
        make_data=lambda folder: write_datums(folder / "db", "leveldb", images, "floats"),
    )


def _update_error(first: probe.Results, second: probe.Results, pattern: str) -> float:
    """The distance between the two updates, over the length of the second."""
    ours, theirs = (
        np.concatenate(
            [array.ravel() for name, array in results.items() if re.match(pattern, name)]
        )
        for results in (first, second)
    )
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def deep_training(group: str, scratch: Path) -> Iterator[Outcome]:
    """Rounding grows with depth, so the yardstick is real Caffe under another BLAS kernel."""
    for blocks in (4, 5, 5), (18, 18, 18):
        job, label = _resnet_job(blocks, 32, "base_lr: 1e-4"), f"{group}, {sum(blocks)} blocks"
        ours = job.run(scratch / label / "ours")
        theirs, other = (
            _theirs(job, scratch / label / core, {"OPENBLAS_CORETYPE": core})
            for core in ("Haswell", "Sandybridge")
        )
        yield _outcome(
            f"{label}: losses", label, ours, replace(job, only="losses").compared(theirs), 1e-3
        )
        for part, pattern in (
            ("weights", "param change (?!BatchNorm)"),
            ("BatchNorm", "param change BatchNorm"),
        ):
            own = _update_error(other, theirs, pattern)
            print(f"{label}, {part}: real Caffe differs from itself by {own:.1e}")
            yield Outcome(
                f"{label}: {part}",
                label,
                _update_error(ours, theirs, pattern),
                max(1e-2, 1.5 * own),
            )


def folded_snapshot(group: str, scratch: Path) -> Iterator[Outcome]:
    """Stock Caffe scores our stochastic-depth snapshot as our training run did."""
    tests = 'test_net: "test.prototxt" test_iter: 2 test_interval: 10 '
    tests += 'base_lr: 0.05 snapshot_prefix: "run"'
    job = _resnet_job((2, 2, 2), 16, tests)
    job.write(scratch)
    shutil.copyfile(scratch / "test.prototxt", scratch / "net.prototxt")
    ours = [
        sys.executable,
        "-m",
        "caffe_sd",
        "train_stochdep",
        "-solver=solver.prototxt",
        "-set=max_iter=10",
    ]
    theirs = [
        reference_caffe() / "bin/caffe",
        "test",
        "-model=net.prototxt",
        "-weights=run_iter_10.caffemodel",
        "-iterations=2",
    ]
    scores = []
    for command in (ours, theirs):
        log = subprocess.run(
            command, cwd=scratch, check=True, capture_output=True, text=True
        ).stderr
        scores.append(
            {
                name: np.array(float(re.findall(rf"{name} = (\S+)", log)[-1]))
                for name in ("Accuracy", "SoftmaxWithLoss1")
            }
        )
    yield _outcome(group, group, *scores)


def shared_cases(group: str, scratch: Path) -> Iterator[Outcome]:
    """Users' faults: each is a command line, its exit status and what it must say."""
    for file in sorted(SHARED.glob("cases/*/case.json")):
        case, folder = json.loads(file.read_text()), scratch / file.parent.name
        shutil.copytree(file.parent, folder, copy_function=shutil.copyfile)
        folder.chmod(0o755)
        command = [sys.executable, "-m", "caffe_sd", *case["args"]]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        wrong = [
            text
            for text in case["says"]
            if not re.search(text, done.stdout + done.stderr, re.IGNORECASE)
        ]
        wrong += ["the exit status"] * ((case["exit"] == "ok") == bool(done.returncode))
        yield Outcome(group, folder.name, len(wrong), 0, ", ".join(wrong))


CHECKS: dict[str, Callable[[str, Path], Iterator[Outcome]]] = {
    "files: snapshots": snapshots,
    "files: databases, HDF5Output": other_files,
    "files: folded snapshot": folded_snapshot,
    "cases": shared_cases,
    "ResNet": deep_training,
}
