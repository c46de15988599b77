"""ResNet-110 at batch 128, data loading included: ours, stock PyTorch and real Caffe."""

import re
import shutil
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

import torch

import caffe_sd
from benchmarks.measure import OURS, ROOT, Run, in_turns, print_table, real_caffe, run
from caffe_sd.backends.jit import driver
from caffe_sd.engine.timing import PassTimer
from caffe_sd.proto.text import override, read_solver, write_text
from caffe_sd.recipes.prepare import write_padded
from caffe_sd.stochdepth.survival import draw_dropped
from conformance.data_cases import pixels

_WARM_UP = 2
# Larger than any run reads, so that every batch is decoded, not served from the cache.
_RECORDS = 128 * 48
# What caffe_sd.allocator does for us.
_KEEPS_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


def prepare(folder: Path) -> None:
    shutil.copytree(ROOT / "examples/stochastic_depth", folder / "examples/stochastic_depth")
    images = pixels(_RECORDS, (3, 32, 32))
    splits = {
        "train": (images, images[:, 0, 0, 0] % 10),
        "test": (images[:128], images[:128, 0, 0, 0] % 10),
    }
    (folder / "examples/cifar10").mkdir()
    paths = {
        split: folder / f"examples/cifar10/cifar10_{split}_leveldb_padding2" for split in splits
    }
    write_padded(splits, paths, "leveldb")


def solver_for(folder: Path, iterations: int, seed: int = 0) -> Path:
    settings = read_solver(folder / "examples/stochastic_depth/solver54.prototxt")
    # Real Caffe's test net would double its memory, so nobody has one.
    changes = "test_net= test_iter= test_interval= snapshot_after_train=false "
    changes += "display=1 base_lr=0.01 solver_mode=CPU"
    for assignment in (*changes.split(), f"max_iter={iterations}", f"random_seed={seed}"):
        override(settings, assignment)
    write_text(folder / "solver.prototxt", settings)
    return folder / "solver.prototxt"


def seconds_an_iteration(result: Run, warm_up: int) -> float:
    times = result.times(r"Iteration \d+, lr")[warm_up:]
    return (times[-1] - times[0]) / (len(times) - 1)


def _side_by_side(folder: Path, rounds: int) -> None:
    stock = [sys.executable, ROOT / "benchmarks/stock_resnet.py"]
    # The command, its iterations, and those that are not timed.
    contestants = {
        "real Caffe": ([*real_caffe(), "train"], 3, 0),
        "stock PyTorch": (stock, 8, _WARM_UP),
        "PyTorch, channels-last and skipping": ([*stock, "--style=fast"], 14, _WARM_UP),
        "PyTorch, compiled as well": ([*stock, "--style=compiled"], 18, 6),
        "`train`": ([*OURS, "train"], 20, _WARM_UP),
        "`train_stochdep`": ([*OURS, "train_stochdep"], 36, 6),
    }
    seconds, peaks = defaultdict(list), defaultdict(list)
    for turn in range(rounds):
        for name, (command, iterations, warm_up) in contestants.items():
            last = (
                iterations
                if "PyTorch" in name
                else f"--solver={solver_for(folder, iterations, turn)}"
            )
            result = run([*command, last], folder, _KEEPS_MEMORY if "PyTorch," in name else None)
            seconds[name].append(seconds_an_iteration(result, warm_up))
            cached = iterations * 128 * 3 * 40 * 40 * 4 / 2**20 if name.startswith("`") else 0
            peaks[name].append(result.peak_mb - cached)
    each = {name: median(values) for name, values in seconds.items()}
    peak = {name: median(values) for name, values in peaks.items()}
    print_table(
        "ResNet-110, batch 128",
        ["", "s an iteration", "x PyTorch", "x Caffe", "peak MB, cached data aside", "of Caffe's"],
        [
            [
                name,
                s,
                each["stock PyTorch"] / s,
                each["real Caffe"] / s,
                peak[name],
                peak[name] / peak["real Caffe"],
            ]
            for name, s in each.items()
        ],
    )


def saving(solver_path: Path, iterations: int) -> list[float]:
    """The shares of an iteration that the dropped blocks take, and that dropping them saves.

    One solver runs each draw twice in a row, with every block and without the dropped ones.
    """
    solver = caffe_sd.Solver(solver_path, stochastic_depth=True, data_root=solver_path.parent)
    solver.keeps_blobs, net = False, solver.net
    timer = PassTimer(net.hooks, torch.device("cpu"))
    choose = net.choose_layers_stochdep

    def timed(dropped: list[int]) -> float:
        net.choose_layers_stochdep = lambda: choose(dropped)  # type: ignore[method-assign, misc]
        timer.reset()
        start = time.perf_counter()
        solver.step(1)
        return (time.perf_counter() - start) * 1000

    timed([]), timed([])
    whole, saved, theirs = [], [], []
    for iteration in range(iterations):
        dropped = draw_dropped(net.survival_rates, 0, iteration)
        whole.append(timed([]))
        layers = [index for block in dropped for index in net.blocks[block].layers]
        theirs.append(sum(times[index] for times in timer.by_layer.values() for index in layers))
        saved.append(whole[-1] - timed(dropped))
    return [
        100 * mean(theirs) / mean(whole),
        100 * mean(saved) / mean(whole),
        100 * sum(saved) / sum(theirs),
    ]


SAVING_HEADER = [
    "",
    "dropped branches, % of an iteration",
    "saved, %",
    "saved, % of the branches' time",
]


def _start_up(folder: Path, _: int) -> None:
    solver = "--solver=examples/stochastic_depth/solver54.prototxt"
    flags = [
        "--set=max_iter=1",
        "--set=test_initialization=false",
        "--set=snapshot_after_train=false",
    ]
    rows = []
    for name in ("the first time", "with its kernels cached"):
        result = run(
            [*OURS, "train_stochdep", solver, *flags], folder, {"XDG_CACHE_HOME": str(folder)}
        )
        rows.append([name, result.times("Solving")[0], result.times("Iteration 0, lr")[0]])
    print_table(
        "Start-up, seconds from the command", ["", "to the first iteration", "to its end"], rows
    )


def _saving(folder: Path, rounds: int) -> None:
    row = ["ResNet-110", *saving(solver_for(folder, 999), 12 * rounds)]
    print_table("What stochastic depth saves", SAVING_HEADER, [row])


def _neighbours(folder: Path, rounds: int) -> None:
    command = [*OURS, "train_stochdep", f"--solver={solver_for(folder, 14)}"]

    half = {"OMP_NUM_THREADS": str(max(torch.get_num_threads() // 2, 1))}

    def together(count: int, settings: dict[str, str] | None = None) -> float:
        with ThreadPoolExecutor(count) as pool:
            runs = list(pool.map(run, [command] * count, [folder] * count, [settings] * count))
        return max(seconds_an_iteration(result, _WARM_UP) for result in runs)

    ways = {
        "alone": partial(together, 1),
        "two at once": partial(together, 2),
        "two on half the threads each, as `compare --jobs 2`": partial(together, 2, half),
    }
    times = in_turns(ways, rounds)
    rows = [[name, seconds, seconds / times["alone"]] for name, seconds in times.items()]
    print_table("Sharing the machine", ["", "s an iteration", "ratio"], rows)


def _serial_share(folder: Path, rounds: int) -> None:
    """torch's few operators count as serial too, though some use every thread.

    BatchNorm's tables, a few microseconds each, are inside the parallel calls.
    """
    path = solver_for(folder, 999)
    solver = caffe_sd.Solver(path, stochastic_depth=True, data_root=folder)
    solver.keeps_blobs, parallel, run_now = False, [], driver.run_now

    def timed(runs: list[int], threads: int, scratch_floats: int) -> None:
        start = time.perf_counter()
        run_now(runs, threads, scratch_floats)
        parallel.append((time.perf_counter() - start) * (threads > 1))

    solver.step(8)
    with patch.object(driver, "run_now", timed):
        start, iterations = time.perf_counter(), 10 * rounds
        solver.step(iterations)
        whole = time.perf_counter() - start
    serial = whole - sum(parallel)
    row = [1000 * whole / iterations, 1000 * serial / iterations, 100 * serial / whole]
    print_table("Outside the parallel kernels", ["ms an iteration", "of which serial", "%"], [row])


def main(folder: Path, rounds: int, only: str) -> None:
    prepare(folder)
    for part in (_side_by_side, _start_up, _saving, _neighbours, _serial_share):
        if re.search(only, part.__name__):
            part(folder, rounds)
