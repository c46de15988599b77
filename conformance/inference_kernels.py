"""Random nets on the compiled inference kernels, beside plain torch in float64.

Scratch memory and outputs start as NaN and lie between guards, and inputs lie between NaNs.
"""

import math
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import caffe_sd
from caffe_sd import backends
from caffe_sd.backends.jit import driver, programs
from caffe_sd.backends.jit.inference import runs
from caffe_sd.backends.jit.target import is_available
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.text import parse
from conformance import probe
from conformance.jobs import Outcome
from conformance.prototxt import layer

BACKEND = "jit.inference"
_GUARD = 4096
_FIELDS = {"InnerProduct": "inner_product", "ShuffleChannel": "shuffle_channel"}


@contextmanager
def guarded() -> Iterator[None]:
    """Runs compile at once, and a kernel that writes outside its memory fails the pass."""
    run = programs.Program.run

    def between_guards(program: Any, tensors: dict[str, torch.Tensor]) -> None:
        sizes = {name: x.numel() for name, x in tensors.items()} | {"": program._scratch_floats}
        rooms = {name: torch.full((size + 2 * _GUARD,), math.nan) for name, size in sizes.items()}
        inside = {name: room[_GUARD:-_GUARD] for name, room in rooms.items()}
        for name, x in tensors.items():
            inside[name].copy_(x)
        with mock.patch.object(driver._scratch, "address", lambda _: inside[""].data_ptr()):
            run(program, inside)
        for name, x in tensors.items():
            x.copy_(inside[name])
        for name, room in rooms.items():
            guards = torch.cat([room[:_GUARD], room[-_GUARD:]]).view(torch.int32)
            assert (guards == guards.new_tensor(0x7FC00000)).all(), f"{name or 'scratch'} overran"

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(runs, "PASSES", 1))
        stack.enter_context(mock.patch.object(programs.Program, "run", between_guards))
        yield


def seeded(text: str) -> caffe_sd.Net:
    with backends.using(BACKEND):
        net = caffe_sd.Net(parse(text, pb.NetParameter(), "a random net"), caffe_sd.TEST)
    probe.seed_parameters(net, {"inputs": {}})
    return net


def error_of(net: caffe_sd.Net, x: np.ndarray) -> float:
    """The largest over the outputs, as a share of each one's largest value."""
    net.blobs[net.inputs[0]].reshape(*x.shape)
    found = net.forward(**{net.inputs[0]: x})
    with torch.no_grad():
        exact = net.to_module().double()(torch.from_numpy(x).double())
    exact = exact if isinstance(exact, dict) else {net.outputs[0]: exact}
    errors = [
        np.abs(found[name] - y.numpy()).max() / max(float(y.abs().max()), 1e-3)
        for name, y in exact.items()
    ]
    return float(np.nan_to_num(np.max(errors), nan=math.inf))


class RandomNet:
    def __init__(self, seed: int) -> None:
        self._random = pick = random.Random(seed)
        sizes = pick.randint(5, 30), pick.randint(5, 30)
        self.shape = pick.choice([1, 1, 2, 3, 8, 12]), pick.choice([1, 3, 8, 20, 32]), *sizes
        self.text = layer("Input", [], ["x"], input_param={"shape": {"dim": list(self.shape)}})
        self._count = 0
        blob, channels = self._convolution("x", self.shape[1], keeps_size=False)
        steps = [self._convolution, self._residual, self._branches, self._slices, self._pooling]
        for step in pick.choices(
            [*steps, self._separable, self._gate, self._local_norm], k=pick.randint(0, 3)
        ):
            blob, channels = step(blob, channels)
        if pick.random() < 0.3:
            blob = self._add("InnerProduct", blob, num_output=pick.choice([2, 10, 70, 200]))
        if pick.random() < 0.3:
            self._add("Softmax", blob)

    def _add(self, kind: str, *bottoms: str, tops: int = 1, **settings: Any) -> Any:
        self._count += 1
        names = [f"{kind}{self._count}.{at}" for at in range(tops)]
        field = _FIELDS.get(kind, kind.lower())
        self.text += layer(
            kind, bottoms, names, **({f"{field}_param": settings} if settings else {})
        )
        return names if tops > 1 else names[0]

    def _activation(self, blob: str) -> str:
        kinds = ["ReLU"] * 5 + ["PReLU", "ReLU6", "Sigmoid", "BatchNorm", "Scale", "Dropout"]
        for kind in self._random.choices(kinds, k=self._random.randint(0, 2)):
            blob = self._add(kind, blob)
        return blob

    def _convolution(
        self, blob: str, channels: int, keeps_size: bool = True, outputs: int = 0
    ) -> tuple[str, int]:
        pick = self._random.choice
        taps = pick([(1, 1), (1, 1), (3, 3), (3, 3), (3, 3), (5, 5), (7, 7), (1, 3)])
        dilation, outputs = pick([1] * 6 + [2]), outputs or pick([channels, 2, 10, 16, 48, 64, 100])
        common = math.gcd(channels, outputs)
        settings = {"num_output": outputs, "dilation": dilation, "bias_term": pick([True, False])}
        settings["group"] = pick([1, 1, 1, common, math.gcd(common, 2)])
        for axis, count in zip("hw", taps, strict=True):
            less = 0 if keeps_size else pick([0, 0, 1])
            settings[f"kernel_{axis}"] = count
            settings[f"pad_{axis}"] = max(count // 2 * dilation - less, 0)
        settings["stride"] = 1 if keeps_size else pick([1, 1, 2, 3])
        return self._activation(self._add("Convolution", blob, **settings)), outputs

    def _separable(self, blob: str, channels: int) -> tuple[str, int]:
        window = {"kernel_size": 3, "pad": 1, "stride": self._random.choice([1, 1, 2])}
        blob = self._add("Convolution", blob, num_output=channels, group=channels, **window)
        outputs = self._random.choice([3, 16, 56])
        blob = self._add("Convolution", self._activation(blob), num_output=outputs, kernel_size=1)
        return self._activation(blob), outputs

    def _residual(self, blob: str, channels: int) -> tuple[str, int]:
        terms = [blob, self._convolution(*self._convolution(blob, channels), outputs=channels)[0]]
        self._random.shuffle(terms)
        ways = [{}, {}, {"coeff": [0.5, -2]}, {"operation": 0}, {"operation": 2}]
        return self._activation(self._add("Eltwise", *terms, **self._random.choice(ways))), channels

    def _branches(self, blob: str, channels: int) -> tuple[str, int]:
        pieces = [(blob, channels), *(self._convolution(blob, channels) for _ in range(2))]
        blobs, counts = zip(*self._random.choices(pieces, k=3), strict=True)
        return self._activation(self._add("Concat", *blobs)), sum(counts)

    def _slices(self, blob: str, channels: int) -> tuple[str, int]:
        if channels == 1:
            return blob, channels
        point = self._random.choice([1, channels // 2, min(16, channels - 1)])
        kept, changed = self._add("Slice", blob, tops=2, slice_point=point)
        changed, outputs = self._convolution(changed, channels - point)
        joined = self._add("Concat", changed, self._activation(kept))
        groups = math.gcd(outputs + point, self._random.choice([2, 6]))
        return self._add("ShuffleChannel", joined, group=groups), outputs + point

    def _pooling(self, blob: str, channels: int) -> tuple[str, int]:
        taps, stride, pad = self._random.choice(
            [(2, 2, 0), (2, 2, 0), (3, 2, 1), (3, 1, 1), (5, 3, 2)]
        )
        settings = {"kernel_size": taps, "stride": stride, "pad": pad}
        return self._add("Pooling", blob, pool=self._random.randint(0, 1), **settings), channels

    def _gate(self, blob: str, channels: int) -> tuple[str, int]:
        mean = self._add("Pooling", blob, pool=self._random.randint(0, 1), global_pooling=True)
        gate = self._add("Sigmoid", self._add("InnerProduct", mean, num_output=channels))
        if self._random.random() < 0.5:
            return self._add("Scale", blob, gate, axis=0), channels
        return self._activation(self._add("Axpy", gate, blob, blob)), channels

    def _local_norm(self, blob: str, channels: int) -> tuple[str, int]:
        return self._add("LRN", blob, local_size=self._random.choice([3, 5]), alpha=0.5), channels


def random_net_error(seed: int) -> float:
    drawn = RandomNet(seed)
    net = seeded(drawn.text)
    x = np.random.default_rng(seed).standard_normal(drawn.shape).astype(np.float32)
    with guarded():
        error = error_of(net, x)
    return error if BACKEND in net._executor.backends_used().values() else math.inf


def random_nets(group: str, scratch: Path) -> Iterator[Outcome]:
    for seed in range(300):
        yield Outcome(group, f"seed {seed}", random_net_error(seed), 5e-5)


CHECKS = {"inference kernels": random_nets} if is_available() else {}
