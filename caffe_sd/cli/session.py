"""What surrounds a training run on the command line: signals and the progress bar."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from types import FrameType

from tqdm import tqdm
from tqdm.contrib import DummyTqdmFile

from caffe_sd.solver.solver import Solver


@contextmanager
def handling_signals(solver: Solver, on_interrupt: str, on_hangup: str) -> Iterator[None]:
    effects = {signal.SIGINT: on_interrupt, signal.SIGHUP: on_hangup, signal.SIGTERM: "stop"}

    def handle(number: int, _: FrameType | None) -> None:
        effect = effects[signal.Signals(number)]
        if number == signal.SIGTERM:
            solver.request("snapshot")
        solver.request(effect)
        if number == signal.SIGINT and effect == "stop":
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C quits

    previous = {number: signal.signal(number, handle) for number in effects}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def showing_progress(solver: Solver) -> Iterator[None]:
    """On a terminal, a bar under the log with the loss and the time left."""
    terminal = sys.stderr
    if not (terminal.isatty() and solver.team.leads):
        yield
        return
    bar = tqdm(
        total=solver.param.max_iter,
        initial=solver.iter,
        file=terminal,
        dynamic_ncols=True,
        leave=False,
        smoothing=0.01,
        bar_format="{percentage:3.0f}% |{bar}| {n}/{total}{postfix}, {rate_fmt}, {remaining} left",
    )

    def advance() -> None:
        bar.set_postfix_str(f"loss {solver.smoothed_loss:.4g}", refresh=False)
        bar.update()

    solver.on_iteration = advance
    with bar, redirect_stderr(DummyTqdmFile(terminal)):  # type: ignore[type-var]
        yield
