"""ResNet-110 at batch 128, data loading included: what dropping by batch and by sample save."""

import time
from pathlib import Path
from statistics import mean

import caffe_sd
from benchmarks.measure import print_table
from benchmarks.training import prepare, solver_for

# By sample, each new number of survivors is planned once, mostly in the first iterations.
_WARM_UP, _ITERATIONS_A_ROUND = 12, 10
_WAYS: dict[str, caffe_sd.Survival | bool] = {
    "`train`": False,
    "`train_stochdep`": caffe_sd.Survival(),
    "`train_stochdep --drop_by sample`": caffe_sd.Survival(drop_by="sample"),
}


def main(folder: Path, rounds: int) -> None:
    prepare(folder)
    path = solver_for(folder, 999)
    solvers = {
        name: caffe_sd.Solver(path, stochastic_depth=survival, data_root=folder)
        for name, survival in _WAYS.items()
    }
    seconds: dict[str, list[float]] = {name: [] for name in solvers}
    for _ in range(_WARM_UP + _ITERATIONS_A_ROUND * rounds):
        for name, solver in solvers.items():
            solver.keeps_blobs, start = False, time.perf_counter()
            solver.step(1)
            seconds[name].append(time.perf_counter() - start)
    each = {name: mean(times[_WARM_UP:]) for name, times in seconds.items()}
    print_table(
        "ResNet-110, batch 128, an iteration each in turns",
        ["", "s an iteration", "saved, %"],
        [[name, s, 100 * (1 - s / each["`train`"])] for name, s in each.items()],
    )
