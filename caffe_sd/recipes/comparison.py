"""Trains one net with and without stochastic depth, over any number of sittings."""

import fcntl
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from caffe_sd.proto.text import read_solver, write_text
from caffe_sd.recipes.datasets import Data
from caffe_sd.recipes.fitting import data_settings, exact_batch
from caffe_sd.recipes.outputs import generating, move_aside
from caffe_sd.recipes.prepare import write_prepared
from caffe_sd.recipes.prepared import NAME, Prepared
from caffe_sd.recipes.resnet import ResNet, write_files
from caffe_sd.recipes.sittings import read_progress
from caffe_sd.support.errors import CaffeError, require
from caffe_sd.support.files import make_folder, os_errors, read_text, write_bytes
from caffe_sd.support.logs import logger
from caffe_sd.views.curves import plot
from caffe_sd.views.log_tables import read_log
from caffe_sd.views.results import Result, plot_sweep, results_table

_RECORD = "comparison.json"
_RUN_FOLDER = re.compile(r"(constant|stochastic|survival[\d.e-]+)_seed\d+")


class Runner(Protocol):
    def finish(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """Does the jobs, perhaps side by side."""

    def run(self, words: Sequence[str], log: Path) -> None:
        """Runs a command line to its end, adding what it says to a log."""


@dataclass(frozen=True)
class Settings:
    """What all the runs in one folder share. Seeds and survival rates may be added later."""

    blocks: Sequence[int]
    batch_size: int
    bn_decay: float
    max_iter: int
    validation: int
    overrides: Sequence[str]
    # For every command, and for train_stochdep alone.
    flags: Sequence[str]
    survival_flags: Sequence[str]


def _hold_out(data: Data, count: int) -> Data:
    images, labels = data.splits["train"]
    require(0 <= count < len(labels), f"--validation must be below {len(labels)}")
    parts = {
        "train": (images[:-count], labels[:-count]),
        "validation": (images[-count:], labels[-count:]),
    }
    return replace(data, splits=data.splits | parts) if count else data


def _digest(data: Data) -> str:
    digest = hashlib.sha256()
    for images, labels in data.splits.values():
        digest.update(images.tobytes() + labels.tobytes())
    return digest.hexdigest()[:16]


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Refuses if another comparison is running there."""
    make_folder(folder)
    with os_errors("open", folder):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some cluster file systems have no locks
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CaffeError(f"another comparison is running in {folder}") from None
        yield
    finally:
        os.close(descriptor)


def _has_begun(folder: Path, record: str) -> bool:
    if not os.path.lexists(folder / _RECORD):
        return False
    now = json.loads(record)
    try:
        then = dict(json.loads(read_text(folder / _RECORD)))
    except (ValueError, TypeError) as error:
        raise CaffeError(f"{folder / _RECORD} is not a comparison's record: {error}") from error
    others = [f"{key} {then.get(key)}, not {now[key]}" for key in now if then.get(key) != now[key]]
    require(
        not others,
        f"{folder} holds another comparison, with {'; '.join(others)}. Give another --output",
    )
    return True


class Comparison:
    def __init__(self, data: Data, settings: Settings, folder: Path) -> None:
        # The nets name their databases, and must be the same nets from any working directory.
        self._folder = folder = folder.resolve()
        self._settings = settings
        record = json.dumps(asdict(settings) | {"data": _digest(data)}, indent=1)
        has_begun = _has_begun(folder, record)
        data = _hold_out(data, settings.validation)
        names = {split: f"compare_{split}_lmdb" for split in data.splits}
        is_whole = has_begun and all((folder / name).exists() for name in (NAME, *names.values()))
        with generating(folder) as scratch:
            # Another command may have described its own data here since.
            if not (is_whole and (prepared := Prepared.read(folder)).databases == names):
                paths = {split: scratch / name for split, name in names.items()}
                prepared = write_prepared(data, paths, "lmdb")
            self._write_nets(prepared, scratch)
        if not has_begun:
            move_aside(folder, sorted(filter(_RUN_FOLDER.fullmatch, os.listdir(folder))))
            write_bytes(folder / _RECORD, record.encode())

    def _write_nets(self, data: Prepared, scratch: Path) -> None:
        settings, folder = self._settings, self._folder
        net = ResNet(
            settings.blocks,
            batch_size=settings.batch_size,
            bn_decay=settings.bn_decay,
            **data_settings(data, folder),
        )
        # The curves follow the validation split if there is one, leaving the test set for the end.
        test_iter = f"test_iter={data.counts[data.held_out] // net.test_batch_size}"
        overrides = [test_iter, *settings.overrides, "snapshot_after_train="]
        self._solver = write_files(net, folder, settings.max_iter, overrides, scratch)[0]
        # For each split that is scored, its number of batches.
        self._batches = {}
        for split in sorted(data.databases.keys() - {"train"}):
            batch = exact_batch(data.counts[split])
            self._batches[split] = data.counts[split] // batch
            source = str(folder / data.databases[split])
            scored = replace(net, test_source=source, test_batch_size=batch)
            write_text(scratch / f"{split}.prototxt", scored.labelled_net(testing=True))

    def _accuracy(self, runner: Runner, run: Path, weights: str, split: str) -> float:
        log = run / f"{split}.log"

        def scores() -> list[str]:
            return re.findall(r"\] Accuracy = (\S+)\n", read_text(log)) if log.exists() else []

        if not scores():
            model, batches = self._folder / f"{split}.prototxt", self._batches[split]
            words = [f"--model={model}", f"--weights={weights}", f"--iterations={batches}"]
            runner.run(["test", *words, *self._settings.flags], log)
        return float(scores()[-1])

    def _finish(self, runner: Runner, run: Path, words: Sequence[str]) -> Result:
        log = run / "train.log"
        if not read_progress(log).is_done:
            logger.info("%s %s", "Going on with" if log.exists() else "Starting", log)
            make_folder(run)
            own = [f"--solver={self._solver}", f"--set=snapshot_prefix={run / 'snapshot'}"]
            runner.run([*words, *own, "--resume", *self._settings.flags], log)
        progress = read_progress(log)
        require(progress.is_done, f"{log} stopped early; the same command goes on with it")
        weights = str(run / Path(progress.weights).name)
        scores = {split: self._accuracy(runner, run, weights, split) for split in self._batches}
        return Result(progress.seconds, scores)

    def _arms(self, rates: Sequence[float]) -> Iterator[tuple[str, str, list[str]]]:
        """Each one's label, the start of its folders' names, and its command."""
        yield "constant depth", "constant", ["train"]
        command = ["train_stochdep", *self._settings.survival_flags]
        for rate in rates:
            label = f"survival {rate:g}" if len(rates) > 1 else "stochastic depth"
            yield label, f"survival{rate}", [*command, f"--survival={rate}"]
        if not rates:
            yield "stochastic depth", "stochastic", command

    def run(self, runner: Runner, seeds: int, rates: Sequence[float]) -> str:
        """Does what is left to do, writes the results and returns their table.

        `rates` are the last block's survivals; none if the settings give a list or a schedule.
        """
        first = max(read_solver(self._solver).random_seed, 0)
        runs, jobs = [], []
        for seed in range(first, first + seeds):
            for label, name, command in self._arms(rates):
                run = self._folder / f"{name}_seed{seed}"
                runs.append((label, seed, run))
                words = [*command, f"--set=random_seed={seed}"]
                jobs.append(partial(self._finish, runner, run, words))
        results: dict[str, list[Result]] = {}
        logs = {}
        for (label, seed, run), result in zip(runs, runner.finish(jobs), strict=True):
            results.setdefault(label, []).append(result)
            logs[label + f", seed {seed}" * (seeds > 1)] = read_log(run / "train.log")
        table = results_table(results)
        with generating(self._folder) as scratch:
            write_bytes(scratch / "results.md", table.encode())
            plot(logs, scratch / "curves.png")
            if len(rates) > 1:
                constant, *swept = results.values()
                plot_sweep(constant, dict(zip(rates, swept, strict=True)), scratch / "sweep.png")
        return table
