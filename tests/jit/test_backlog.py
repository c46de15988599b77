"""Kernels that wait give what they give at once. Until they run, their results are the guards' NaNs."""

import math
import random

import numpy as np
import pytest
import torch

from caffe_sd import CaffeError, Survival
from caffe_sd.backends.jit import driver
from caffe_sd.backends.jit.compiler import kernel
from caffe_sd.backends.jit.programs import FIRST, THREAD, Program
from caffe_sd.backends.jit.tracing import Vec
from caffe_sd.engine import samples
from caffe_sd.tensors.backlog import backlog
from conformance.prototxt import layer
from tests.helpers import conv, make_solver, noise, normed, weights_of
from tests.jit.guards import needs_kernels
from tests.jit.test_training import BLOCKS, WIDTH, residual

pytestmark = needs_kernels

WEIGHTS = {"param": [{"name": "weight"}, {"name": "bias"}]}
STATISTICS = {"param": [{"name": name, "lr_mult": 0} for name in ("mean", "variance", "total")]}
AWKWARD = {
    "shared weights": lambda n, x: (
        conv(f"{n}a", x, WIDTH, **WEIGHTS) + conv(n, f"{n}a", WIDTH, **WEIGHTS)
    ),
    "shared statistics": lambda n, x: (
        layer("BatchNorm", [x], [f"{n}a"], **STATISTICS)
        + layer(
            "BatchNorm", [f"{n}a"], [n], batch_norm_param={"use_global_stats": True}, **STATISTICS
        )
    ),
    "nine readers": lambda n, x: (
        "".join(normed(f"{n}_{at}", x, WIDTH) for at in range(9))
        + layer("Eltwise", [f"{n}_{at}" for at in range(9)], [n])
    ),
}


def trained(monkeypatch, most_bytes, settings, survival, views):
    monkeypatch.setattr(driver, "_BACKLOG_BYTES", most_bytes)
    monkeypatch.setattr(samples, "MOST_PIECES", 3)
    for name, block in AWKWARD.items():
        monkeypatch.setitem(BLOCKS, name, block)
    net = residual(BLOCKS, noise("data", 4, 3, 9, 8))
    settings += " random_seed: 1 momentum: 0.9 clip_gradients: 1"
    solver, calls, run_now = (
        make_solver(net, settings, stochastic_depth=survival),
        [],
        driver.run_now,
    )
    solver.step(1)
    blobs = [*solver.net.blobs.values(), *(b for one in solver.net.params.values() for b in one)]
    kept = [
        getattr(blob, name)
        for blob in random.Random(0).sample(blobs, len(blobs) // 2)
        for name in views
    ]
    with monkeypatch.context() as patch:
        patch.setattr(driver, "run_now", lambda *words: calls.append(run_now(*words)))
        solver.step(3)
    solver.net.forward()
    solver.net.backward(end="block0a_BatchNorm")
    assert not driver.waiting.runs
    left = [array for blob in solver.net.blobs.values() for array in (blob.data, blob.diff)]
    return [*weights_of(solver.net).values(), *kept, *left], len(calls)


@pytest.mark.parametrize(
    ("settings", "survival", "views"),
    [
        ("", False, ()),
        ("iter_size: 2", True, ()),
        ("", Survival(drop_by="sample"), ()),
        ("", True, ("data",)),
        ("", True, ("diff",)),
    ],
    ids=["plain", "iter_size", "by sample", "views of values", "views of diffs"],
)
def test_waiting_changes_no_bit(guards, any_size, monkeypatch, settings, survival, views):
    at_once, calls = trained(monkeypatch, 0, settings, survival, views)
    waited, fewer_calls = trained(monkeypatch, math.inf, settings, survival, views)
    assert fewer_calls < calls * (0.9 if views else 0.5)
    for found, expected in zip(waited, at_once, strict=True):
        assert np.isfinite(found).all() and np.array_equal(found, expected)


@kernel
def _turn(arguments):
    """Each value becomes its neighbour's plus 1, and the thread leaves its number."""
    arguments.array("to").store(0, arguments.array("source").load(0, 1) + 1, 1)
    arguments.array("thread").store(0, Vec.of(arguments.int("number")), 1)


def test_programs_for_different_numbers_of_threads_run_in_order():
    count, programs = 500, []
    for threads in (3, 1, 2, 3, 2, 1, 1, 3):
        program = Program(threads)
        source, to, thread = (program.buffer(name, (count,)) for name in ("source", "to", "thread"))
        bindings = {"to": to.by(FIRST, 1), "thread": thread.by(FIRST, 1), "number": THREAD}
        program.launch(
            count, 1, count, (_turn(), {**bindings, "source": (source + (count - 1)).by(FIRST, -1)})
        )
        programs.append(program)
    values, numbers = torch.arange(float(count)), torch.zeros(len(programs), count)
    backlog.open_if(True)
    for program, row in zip(programs, numbers, strict=True):
        before, values = values, torch.zeros(count)
        program.run({"source": before, "to": values, "thread": row})
    was_waiting = not values.any()
    backlog.close()
    assert was_waiting and values.tolist() == list(range(8, count + 8))
    assert all(row.max() < one.threads for one, row in zip(programs, numbers, strict=True))


def test_an_error_leaves_nothing_waiting(any_size, monkeypatch):
    solver = make_solver(residual(["basic"], noise("data", 3, 3, 9, 8)), "")
    solver.step(1)
    call = next(call for call in solver.net.calls if call.node.name == "block0b")
    monkeypatch.setattr(call.layer.blobs[0].values, "read", lambda shape: 1 / 0)
    with pytest.raises(CaffeError, match="block0b"):
        solver.step(2)
    assert not backlog.is_open and not driver.waiting.held
