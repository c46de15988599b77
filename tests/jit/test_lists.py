"""The update as one kernel, against torch's own operators."""

import random

import numpy as np
import pytest
import torch

from caffe_sd.backends import lists
from caffe_sd.backends.jit.lists import run_fused
from caffe_sd.solver.rules import RULES
from conformance.jobs import worst_difference
from tests.helpers import make_solver, noise, weights_of
from tests.jit.guards import needs_kernels
from tests.jit.test_training import residual
from tests.layers.test_size_paths import JOBS, RECORDED

pytestmark = needs_kernels


def add_twice(x, y):
    torch._foreach_add_(x, y, alpha=2)
    return y


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_value_is_computed_once_in_any_layout(guards, monkeypatch, threads):
    monkeypatch.setattr("caffe_sd.backends.jit.lists.threads_for", lambda *_: threads)
    draw = random.Random(threads)

    def laid_out_at_random(values):
        order = draw.choice([[0, 2, 3, 1], None]) if values.dim() == 4 else None
        order = order or draw.choice([list(range(values.dim())), list(range(values.dim()))[::-1]])
        moved = values.permute(order)
        return guards.empty(moved.shape).copy_(moved).permute(np.argsort(order).tolist())

    for _ in range(30):
        shapes = [
            [draw.choice([0, 1, 1, 2, 3, 5, 16, 17]) for _ in range(draw.randint(0, 4))]
            for _ in range(draw.randint(1, 6))
        ]
        x, y = ([torch.randint(99, shape).float() for shape in shapes] for _ in "xy")
        columns = [list(map(laid_out_at_random, column)) for column in (x, y)]
        assert run_fused(add_twice, columns) == 1
        for before, added, after, same in zip(x, y, *columns, strict=True):
            assert torch.equal(after, before + 2 * added) and torch.equal(same, added)


@pytest.mark.parametrize("kind", RULES)
@pytest.mark.parametrize("decay", ["L1", "L2"])
def test_every_rule_agrees_with_torch(monkeypatch, kind, decay):
    settings = f'type: "{kind}" regularization_type: "{decay}" weight_decay: 0.01 random_seed: 1 '
    settings += "clip_gradients: 3 delta: 1e-3" + " momentum: 0.9" * RULES[kind].takes_momentum
    solvers = []
    for fewest in 0, np.inf:
        monkeypatch.setattr(lists, "FEWEST_FUSED_VALUES", fewest)
        solvers.append(make_solver(residual(["no norm"], noise("data", 2, 3, 4, 4)), settings))
        solvers[-1].step(4)
    ours, reference = solvers
    runners = [{*solver._trained._updater._runners.values()} for solver in solvers]
    assert runners == [{run_fused}, {lists.run_in_pieces}]
    for name, values in weights_of(reference.net).items():
        np.testing.assert_allclose(weights_of(ours.net)[name], values, rtol=1e-5, atol=1e-6)
    for name, blobs in reference.net.params.items():
        for found, expected in zip(ours.net.params[name], blobs, strict=True):
            np.testing.assert_allclose(found.diff, expected.diff, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize(
    "job", [job for job in JOBS if job.group == "solvers"], ids=lambda job: job.name
)
def test_the_kernel_matches_real_caffe(job, monkeypatch, tmp_path):
    monkeypatch.setattr(lists, "FEWEST_FUSED_VALUES", 0)
    error, where = worst_difference(job.run(tmp_path), RECORDED[job.name])
    assert error <= job.tolerance, where
