import os
import signal
import threading
import time
from functools import partial
from pathlib import Path

import pytest
import torch

import caffe_sd
from caffe_sd import CaffeError
from caffe_sd.cli.children import Children
from caffe_sd.recipes.comparison import working_in
from caffe_sd.recipes.sittings import PAUSE, read_progress
from caffe_sd.solver.solver import Solver
from tests.helpers import small_resnet, write
from tests.recipes.test_pictures import write_pictures
from tests.recipes.test_recipes import write_archive

COMPARE = ["compare", "--archive=archive.tar.gz", "--depth=8", "--max_iter=3", "--batch_size=4"]


@pytest.fixture
def commands(caffe, monkeypatch):
    """Runs compare's commands in this process, and lists them."""
    write_archive("cifar10")
    given = []

    def run(self, words, log):
        given.append(words)
        with log.open("a") as file:
            file.write(caffe(*words))

    monkeypatch.setattr(Children, "run", run)
    monkeypatch.setattr(Children, "finish", lambda self, jobs: [job() for job in jobs])
    monkeypatch.setattr("caffe_sd.recipes.comparison.plot", lambda logs, path: None)
    return given


def test_a_sweep_scores_each_final_snapshot_over_exactly_one_pass(caffe, commands):
    caffe(*COMPARE, "--validation=7", "--sweep=0.9,0.2", "--survival_rule=uniform", "--output=out")
    header, _, *rows = (
        line.strip("| ").split(" | ") for line in Path("out/results.md").read_text().splitlines()
    )
    assert header == ["wall time", "test accuracy", "validation accuracy"]
    for row, name in zip(rows, ("constant", "survival0.9", "survival0.2"), strict=True):
        weights = f"out/{name}_seed831486/snapshot_iter_3.caffemodel"
        net = caffe_sd.Net("out/test.prototxt", weights, caffe_sd.TEST)
        assert net.blobs["Data1"].num == 30 and row[2] == f"{net.forward()['Accuracy']:.2%}"
    assert "survival 0.2 to 0.2" in Path("out/survival0.2_seed831486/train.log").read_text()
    assert Path("out/sweep.png").read_bytes().startswith(b"\x89PNG")


def test_a_stopped_comparison_goes_on_to_the_same_weights(caffe, commands, monkeypatch):
    words = [*COMPARE, "--survival=0:1,2:0.5", "--set=test_initialization=false"]
    caffe(*words, "--output=whole")
    with monkeypatch.context() as patch:
        update = Solver.apply_update
        patch.setattr(Solver, "apply_update", lambda self: (update(self), self.request("stop")))
        for _ in range(3):
            assert "the same command goes on" in caffe(*words, "--output=parts", status=1)
    write_pictures("photos", {"cat": 2, "dog": 2})
    caffe("prepare_data", "photos", "--output=parts")
    caffe(*words, "--output=parts")
    for name in "constant", "stochastic":
        nets = (
            caffe_sd.Net(
                f"{out}/test.prototxt", f"{out}/{name}_seed831486/snapshot_iter_3.caffemodel", 1
            )
            for out in ("whole", "parts")
        )
        assert len({net.params["Convolution1"][0].data.tobytes() for net in nets}) == 1
    commands.clear()
    assert "moved" not in caffe(*words, "--output=parts") and not commands
    assert "max_iter 3, not 4" in caffe(*words, "--max_iter=4", "--output=parts", status=1)
    with working_in(Path("parts")):
        assert "is running" in caffe(*words, "--output=parts", status=1)


def test_wall_time_counts_only_the_work_that_led_to_the_last_snapshot():
    def sitting(*lines):
        return "".join(f"I0101 {clock}.000000 7 a.py:1] {text}\n" for clock, text in lines)

    def saved(iteration):
        return f"Snapshotting to binary proto file s_iter_{iteration}.caffemodel"

    def restored(iteration):
        return f"Restoring previous solver status from s_iter_{iteration}.solverstate"

    text = sitting(("10:00:00", "Solving "), ("10:00:30", "Iteration 9"))  # all lost
    text += sitting(("11:00:00", "Solving "), ("11:01:40", saved(10)), ("11:05:00", saved(20)))
    # The second was never whole.
    text += sitting(("23:59:00", restored(10)), ("23:59:50", "Solving "), ("00:00:10", saved(15)))
    text += sitting(("08:00:00", restored(15)), ("08:00:05", "Solving ")) + PAUSE % (86400 + 3600)
    text += sitting(("09:00:08", saved(30)))
    assert not read_progress(write("log", text)).is_done
    text += sitting(
        ("12:00:00", restored(30)), ("12:00:01", "Solving "), ("12:00:09", "Optimization Done.")
    )
    progress = read_progress(write("log", text))
    assert (progress.is_done, progress.weights) == (True, "s_iter_30.caffemodel")
    assert progress.seconds == 100 + 20 + 3


def endless_training(children, name):
    words = [
        "train",
        f"--solver={small_resnet('max_iter=100000')}",
        f"--set=snapshot_prefix={name}",
    ]
    return partial(children.run, words, Path(f"{name}.log"))


def wait_until_training(*names):
    logs, deadline = [Path(f"{name}.log") for name in names], time.time() + 120
    while not all(log.exists() and "Iteration 1" in log.read_text() for log in logs):
        assert time.time() < deadline
        time.sleep(0.02)


def assert_saved(name):
    progress = read_progress(Path(f"{name}.log"))
    assert not progress.is_done and Path(progress.weights).exists() and progress.seconds > 0


def test_children_share_the_threads_and_save_snapshots_when_their_parent_is_told_to_stop(
    monkeypatch,
):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    children, environments = Children(2), []

    def stop_once_training():
        try:
            wait_until_training("a", "b")
            for name in "ab":
                pid = Path(f"{name}.log").read_text().splitlines()[0].split()[2]
                environments.append(Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_once_training, daemon=True).start()
    with pytest.raises(CaffeError, match="the same command goes on"):
        children.finish([endless_training(children, name) for name in "abc"])
    assert [b"OMP_NUM_THREADS=1" in environment for environment in environments] == [True, True]
    assert_saved("a")
    assert_saved("b")
    assert not Path("c.log").exists()


def test_a_failed_job_stops_the_others_and_is_the_one_reported():
    children = Children(2)

    def fail():
        wait_until_training("a")
        children.run(["train", "--solver=absent.prototxt"], Path("b.log"))

    with pytest.raises(CaffeError, match=r"status 1; the end of b\.log says: .*absent\.prototxt"):
        children.finish([endless_training(children, "a"), fail])
    assert_saved("a")


def test_results_keep_the_order_of_their_jobs_and_not_of_their_ends():
    second_has_ended = threading.Event()
    jobs = [
        lambda: second_has_ended.wait(60) and "first",
        lambda: second_has_ended.set() or "second",
    ]
    assert Children(2).finish(jobs) == ["first", "second"]
