"""A program is a schedule of kernels, as data. One call runs it on torch's own threads.

A kernel knows nothing of threads. A *launch* cuts a range of units into parts, which the threads
claim, and each part into blocks. For each block it calls its kernels in turn, with arguments that
may depend on where the block is. All threads finish one launch before the next begins.
"""

import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from caffe_sd.backends.jit import driver
from caffe_sd.backends.jit.compiler import Kernel
from caffe_sd.backends.jit.target import LINE
from caffe_sd.tensors.backlog import backlog

_LARGE_FLOATS = 1 << 17


@dataclass(frozen=True)
class Place:
    """An argument: base + offset + step * coordinate. With a base, it is an address."""

    base: int = driver.ZERO
    offset: int = 0
    step: int = 0
    coordinate: int = driver.ZERO
    item_bytes: int = 1

    def __add__(self, items: int) -> "Place":
        return replace(self, offset=self.offset + items * self.item_bytes)

    def by(self, coordinate: "Place", items: int) -> "Place":
        """Moves on by so many items for each THREAD, PART or FIRST unit."""
        return replace(self, step=items * self.item_bytes, coordinate=coordinate.coordinate)


#: The thread's number, the part's, the block's first unit, and its number of units.
THREAD, PART, FIRST, COUNT = (
    Place(step=1, coordinate=at) for at in range(driver.THREAD, driver.IS_LATER)
)
#: 0 in a part's first block, else 1.
IS_LATER = Place(step=1, coordinate=driver.IS_LATER)

Bindings = Mapping[str, Place | int]


class _Buffer(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    layout: torch.memory_format


class Program:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._buffers: dict[str, _Buffer] = {}
        self._scratch_floats = 0
        self._kernels: list[Kernel] = []
        self._words = array("q")
        self._launches = 0
        self._run: driver.Run | None = None
        self._largest_bytes = 0

    def buffer(self, name: str, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Place:
        """A tensor that each run is given. One with four axes is channels-last."""
        layout = torch.channels_last if len(shape) == 4 else torch.contiguous_format
        wanted = _Buffer(tuple(shape), dtype, layout)
        assert self._buffers.setdefault(name, wanted) == wanted, name
        assert len(self._buffers) <= driver.MOST_BUFFERS
        self._largest_bytes = max(self._largest_bytes, math.prod(shape) * dtype.itemsize)
        return Place(
            driver.SCRATCH + 1 + list(self._buffers).index(name), item_bytes=dtype.itemsize
        )

    def scratch(self, floats: int, each: Place | None = None, copies: int = 1) -> Place:
        """Room that holds anything when a run starts, or as many copies for `each` to pick from."""
        size = -(-floats // LINE) * LINE + LINE
        place = Place(driver.SCRATCH, item_bytes=4) + self._scratch_floats
        self._scratch_floats += size * copies
        return place.by(each, size) if each else place

    def private(self, floats: int) -> Place:
        """Scratch of each thread's own."""
        return self.scratch(floats, THREAD, self.threads)

    def launch(
        self,
        units: int,
        block: int,
        parts: int,
        *stages: tuple[Kernel, Bindings],
        start: int = 0,
        grain: int = 0,
    ) -> None:
        """Covers `units` units from `start`. No part is empty.

        Parts begin at multiples of `grain`, or of the block. A part's last block may be short.
        """
        assert 0 < parts <= -(-units // block), (units, block, parts)
        calls: list[int] = []
        for code, bindings in stages:
            assert len(code.names) <= driver.MOST_ARGUMENTS
            self._kernels.append(code)
            calls += code.address, len(code.names)
            for name in code.names:
                value = bindings[name]
                place = value if isinstance(value, Place) else Place(offset=value)
                calls += place.base, place.offset, place.step, place.coordinate
        self._words.extend((start, units, block, grain or block, parts, len(calls), *calls))
        self._launches, self._run = self._launches + 1, None

    def parts_for(self, units: int, block: int, a_thread: int = 1) -> int:
        return min(-(-units // block), self.threads * a_thread)

    def run(self, tensors: Mapping[str, Tensor | None]) -> None:
        """Kernels get raw addresses, so every tensor is checked here. Others may be given too.

        If the backlog is open, it joins that and keeps `tensors`, which must not be changed.
        """
        addresses = []
        for name, (shape, dtype, layout) in self._buffers.items():
            tensor = tensors[name]
            if not (
                tensor is not None
                and tensor.dtype is dtype
                and tensor.is_cpu
                and tensor.shape == shape
                and tensor.is_contiguous(memory_format=layout)
            ):
                raise ValueError(f"a kernel's {name} must be {self._buffers[name]}")
            addresses.append(tensor.data_ptr())
        if backlog.is_open:
            run = self._words_for(addresses)
            driver.waiting.add(run, (self, tensors), self._scratch_floats, self._largest_bytes)
        else:
            self.run_at(addresses)

    def run_at(self, addresses: Sequence[int]) -> None:
        """At once, for a caller that has checked the buffers. They are in declaration order."""
        driver.run_now(self._words_for(addresses), self.threads, self._scratch_floats)

    def _words_for(self, addresses: Sequence[int]) -> tuple[int, ...]:
        if self._run is None:
            table = self._words.buffer_info()[0]
            self._run = driver.Run(self.threads, table, self._launches, len(self._buffers))
        return *self._run, *addresses


def new(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Tensor:
    """Room for a kernel's result, laid out as a buffer must be."""
    if len(shape) != 4:
        return torch.empty(shape, dtype=dtype)
    count, channels, height, width = shape
    image = channels * height * width
    if count * image < _LARGE_FLOATS or dtype is not torch.float32:
        return torch.empty(shape, dtype=dtype, memory_format=torch.channels_last)
    # torch asks for aligned memory, which glibc cannot fit into a freed block of the same size.
    # The heap would grow to half as much again.
    room = torch.from_numpy(np.empty(count * image + LINE, np.float32))
    strides = image, 1, width * channels, channels
    return room.as_strided_(shape, strides, -room.data_ptr() // 4 % LINE)


def laid_out(tensor: Tensor) -> Tensor:
    layout = torch.channels_last if tensor.dim() == 4 else torch.contiguous_format
    if tensor.is_contiguous(memory_format=layout):
        return tensor
    backlog.close()
    return tensor.contiguous(memory_format=layout)
