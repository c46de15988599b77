"""Running our commands in processes of their own, which stop when this one is stopped."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from caffe_sd.cli.ranks import STARTED_BY_US
from caffe_sd.recipes.sittings import PAUSE
from caffe_sd.support.errors import CaffeError
from caffe_sd.support.files import os_errors

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_TICK_SECONDS = 0.5
# A tick as long as this means that the job, or the machine, was suspended.
_PAUSE_SECONDS = 3.0

_Result = TypeVar("_Result")


def _latest_iteration(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 4096, 0))
        return b"".join(re.findall(rb"Iteration .*, loss = .*", file.read())[-1:]).decode()


def _wait(child: subprocess.Popen[bytes], log: Path, write: Callable[[bytes], object]) -> None:
    with tqdm(bar_format="{desc}", disable=None, leave=False) as status:
        tick = time.time()
        while child.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_TICK_SECONDS)
            before, tick = tick, time.time()
            if tick - before > _PAUSE_SECONDS:
                write((PAUSE % (tick - before)).encode())
            if not status.disable:
                status.set_description_str(f"{log.parent.name}: {_latest_iteration(log)}")


def _share_of_threads(sharers: int) -> dict[str, str]:
    if sharers == 1:
        return {}
    import torch

    share = str(max(torch.get_num_threads() // sharers, 1))
    return {"OMP_NUM_THREADS": share, "MKL_NUM_THREADS": share}


class Children:
    """Does up to `at_once` jobs side by side. Every command also gets `flags`."""

    def __init__(self, at_once: int, flags: Sequence[str] = ()) -> None:
        self._at_once, self._flags = at_once, flags
        self._threads: dict[str, str] = {}
        self._started: list[subprocess.Popen[bytes]] = []
        self._reasons_to_stop: list[BaseException] = []

    def _stop(self, reason: BaseException) -> None:
        self._reasons_to_stop.append(reason)
        for child in self._started:
            child.terminate()

    def _raise_if_stopped(self) -> None:
        if self._reasons_to_stop:
            raise self._reasons_to_stop[0]

    def finish(self, jobs: Sequence[Callable[[], _Result]]) -> list[_Result]:
        """A signal, or one job's failure, stops them all. Trainings first save a snapshot."""

        def attempt(job: Callable[[], _Result]) -> _Result:
            self._raise_if_stopped()
            try:
                return job()
            except BaseException as error:
                if not self._reasons_to_stop:
                    self._stop(error)
                raise

        def on_signal(*_: object) -> None:
            self._stop(CaffeError("stopped; the same command goes on from here"))

        # The share stays when others have finished, or the jobs' times could not be compared.
        sharers = min(self._at_once, len(jobs))
        self._threads = _share_of_threads(sharers)
        heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]
        previous = {number: signal.signal(number, on_signal) for number in heeded}
        try:
            with ThreadPoolExecutor(sharers) as pool:
                futures = [pool.submit(attempt, job) for job in jobs]
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
        self._raise_if_stopped()
        return [future.result() for future in futures]

    def run(self, words: Sequence[str], log: Path) -> None:
        """For a job to call. Runs one command to its end, and adds its output to `log`."""
        with os_errors("write", log), log.open("ab", buffering=0) as file:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "caffe_sd", *words, *self._flags, "--minloglevel=0"],
                # Times are read from the log, and UTC has no summer time.
                env=os.environ | self._threads | {STARTED_BY_US: "1", "TZ": "UTC0"},
                stdin=subprocess.PIPE,
                stderr=file,
            )
            self._started.append(child)
            try:
                if self._reasons_to_stop:
                    child.terminate()
                _wait(child, log, file.write)
            finally:
                child.communicate()  # closes its pipe, which ends it if it still runs
        self._raise_if_stopped()
        if child.returncode:
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise CaffeError(
                f"`{words[0]}` ended with status {child.returncode}; "
                f"the end of {log} says: {last_line}"
            )
