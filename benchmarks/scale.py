"""Depth, ranks and snapshots."""

import itertools
import sys
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measure import OURS, in_turns, print_table, run
from benchmarks.training import prepare, seconds_an_iteration, solver_for

_QUIET = [
    "--set=test_initialization=false",
    "--set=snapshot_after_train=false",
    "--set=display=1",
    "--set=base_lr=0.001",
]
_TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]


def _depth(folder: Path) -> None:
    rows = []
    for depth in (110, 302, 602, 1202):
        making = run([*OURS, "make_net", f"--depth={depth}", "--output=deep"], folder)
        solver = f"--solver=deep/solver{(depth - 2) // 2}.prototxt"
        training = run([*OURS, "train_stochdep", solver, "--set=max_iter=5", *_QUIET], folder)
        rows.append(
            [
                depth,
                making.seconds + training.times("Solving")[0],
                seconds_an_iteration(training, 2),
                training.peak_mb,
            ]
        )
    print_table(
        "`train_stochdep` by depth, batch 128",
        ["layers", "s to generate, load and start", "s an iteration", "peak MB"],
        rows,
    )


def _ranks(folder: Path, rounds: int) -> None:
    def images_a_second(launcher: list[str], ranks: int) -> float:
        command = [*launcher, "train_stochdep", f"--solver={solver_for(folder, 14)}"]
        return (
            128
            * ranks
            / seconds_an_iteration(
                run(command, folder, {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}), 2
            )
        )

    rates = in_turns(
        {
            "one": partial(images_a_second, OURS, 1),
            "two": partial(images_a_second, [*_TORCHRUN, "-m", "caffe_sd"], 2),
        },
        rounds,
    )
    print_table(
        "ResNet-110 on one-thread Gloo ranks, images a second",
        ["one rank", "two ranks", "gain"],
        [[*rates.values(), rates["two"] / rates["one"]]],
    )


def _snapshot(folder: Path) -> None:
    # Tiny iterations, so that the difference is the snapshot's.
    run([*OURS, "make_net", "--batch_size=1", "--output=small"], folder)
    command = [
        *OURS,
        "train_stochdep",
        "--solver=small/solver54.prototxt",
        "--set=max_iter=20",
        *_QUIET,
    ]
    gaps = []
    for every in (0, 1):
        times = run([*command, f"--set=snapshot={every}"], folder).times(r"Iteration \d+, lr")
        gaps.append(median(after - before for before, after in itertools.pairwise(times)))
    print_table("A snapshot of ResNet-110", ["seconds that training stalls"], [[gaps[1] - gaps[0]]])


def main(folder: Path, rounds: int) -> None:
    prepare(folder)
    _depth(folder)
    _ranks(folder, rounds)
    _snapshot(folder)
