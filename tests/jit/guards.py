"""Surrounds every buffer that a kernel is given with NaNs, and checks that they stay."""

import math
from types import SimpleNamespace

import pytest
import torch

from caffe_sd.backends.jit import driver, programs, target

needs_kernels = pytest.mark.skipif(not target.is_available(), reason="no AVX2, or no llvmlite")

_MARGIN = 1024


class Guards:
    def __init__(self, monkeypatch):
        self._wholes = []
        proxy = SimpleNamespace(**{**vars(torch), "empty": self.empty})
        monkeypatch.setattr(programs, "torch", proxy)
        # Large images would come from NumPy, with no guards.
        monkeypatch.setattr(programs, "_LARGE_FLOATS", math.inf)
        # Each run gets scratch of exactly its own size, full of NaNs.
        monkeypatch.setattr(driver._Scratch, "address", lambda _, n: self.empty((n,)).data_ptr())

    def empty(self, shape, dtype=torch.float32, memory_format=torch.contiguous_format):
        whole = torch.full((math.prod(shape) + 2 * _MARGIN,), math.nan, dtype=dtype)
        self._wholes.append(whole)
        strides = torch.empty(shape, device="meta", memory_format=memory_format).stride()
        return whole.as_strided(shape, strides, _MARGIN)

    def copy(self, tensor):
        return programs.new(tensor.shape).copy_(tensor)

    def check(self):
        assert self._wholes
        for whole in self._wholes:
            assert whole[:_MARGIN].isnan().all() and whole[-_MARGIN:].isnan().all()
