"""Whole commands and scripts on both sides, start-up included, at a usual size and ten times it."""

import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import OURS, in_turns, print_row, print_table, real_caffe, run
from benchmarks.sweep_cases import Job, cases

_SIZES = (1, 10)


def _seconds(command: list[str], folder: Path) -> float:
    shutil.rmtree(folder / "out", ignore_errors=True)
    return run(command, folder).seconds


def _pairs(job: Job) -> list[tuple[list[str], list[str]] | None]:
    """Real Caffe's command and ours, for the command line and then for Python."""
    program, *words = job.words
    ours = [*OURS, *words] if program == "caffe" else [*OURS, program, *words]
    scripts = (
        [*real_caffe("python"), "-c", f"import caffe\n{job.script}"],
        [sys.executable, "-c", f"import caffe_sd as caffe\n{job.script}"],
    )
    return [([*real_caffe(program), *words], ours), scripts if job.script else None]


def _cell(pair: tuple[list[str], list[str]], folder: Path, rounds: int) -> str:
    sides = dict(zip(("Caffe", "ours"), pair, strict=True))
    times = in_turns({side: partial(_seconds, c, folder) for side, c in sides.items()}, rounds)
    text = f"{times['Caffe']:.2f} / {times['ours']:.2f}"
    return f"**{text}**" if times["ours"] > times["Caffe"] > 1 else text


def main(folder: Path, rounds: int, only: str) -> None:
    print_table(
        "Seconds, real Caffe / ours; bold where Caffe takes over a second and we take longer",
        ["", "command line", "Python", "command line, 10x", "Python, 10x"],
        [],
    )
    for name, write in cases():
        if re.search(only, name):
            cells = []
            for size in _SIZES:
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    pairs = _pairs(write(Path(scratch), size))
                    cells += [_cell(p, Path(scratch), rounds) if p else "" for p in pairs]
            print_row([name, *cells])
