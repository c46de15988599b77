"""Training-time BatchNorm for the CPU, with Scale, a residual sum and ReLU.

torch's channels-last kernels take one pixel at a time, which with 16 channels is a single vector
and several times slower than memory allows. Here several pixels count as one wide row, and the
groups' statistics are merged afterwards, in NumPy, whose calls on short vectors cost far less.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from caffe_sd.layers.base import channels_last
from caffe_sd.proto.binary import Array, Shape

_ROW = 256
_threshold_backward = torch.ops.aten.threshold_backward
_batch_norm_backward = torch.ops.aten.native_batch_norm_backward.default


def is_worth_widening(shape: Shape) -> bool:
    return len(shape) == 4 and shape[0] * shape[2] * shape[3] >= _ROW and shape[1] > 0


def _rows(x: Tensor, width: int) -> Tensor:
    return channels_last(x).as_strided((x.numel() // width, width), (width, 1))


def _image(rows: Tensor, shape: Shape) -> Tensor:
    _, channels, height, width = shape
    return rows.as_strided(shape, (height * width * channels, 1, width * channels, channels))


def _widened(values: Array, groups: int) -> Tensor:
    return torch.from_numpy(values[None].repeat(groups, 0).reshape(-1))


def _affine(rows: Tensor, gain: Tensor, offset: Tensor, out: Tensor | None = None) -> Tensor:
    if rows.dtype == gain.dtype:
        return torch.addcmul(offset, rows, gain, out=out)
    # BatchNorm's kernel reads and writes bfloat16, but computes in float32.
    mean, variance = torch.zeros_like(gain), torch.ones_like(gain)
    return torch.native_batch_norm(rows, gain, offset, mean, variance, False, 0, 0)[0]


@dataclass(slots=True)
class Normalised:
    """The result of `normalise`, and what its backward pass needs."""

    y: Tensor
    mean: Array
    variance: Array
    inverse_std: Array
    gain: Array
    x_rows: Tensor
    rectified_rows: Tensor | None

    def backward(
        self, grad: Tensor, may_overwrite: bool, with_addend: bool
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """The gradients of x, the weight, the bias and the addend. Only the last may be `grad`."""
        shape, x = self.y.shape, self.x_rows
        channels, groups = shape[1], x.shape[1] // shape[1]
        g = _rows(grad.to(x.dtype), x.shape[1])
        if self.rectified_rows is not None:
            masked = g if may_overwrite else torch.empty_like(g)
            g = _threshold_backward.grad_input(g, self.rectified_rows, 0, grad_input=masked)
            may_overwrite = True
        mean, inverse_std, gain = (
            _widened(values, groups) for values in (self.mean, self.inverse_std, self.gain)
        )
        _, weight_sums, bias_sums = _batch_norm_backward(
            g, x, gain, None, None, mean, inverse_std, True, 0, [False, True, True]
        )
        grad_weight = np.add.reduce(weight_sums.numpy().reshape(groups, channels))
        grad_bias = np.add.reduce(bias_sums.numpy().reshape(groups, channels))

        # dx = gain * (g - mean(g) - xhat * mean(g * xhat)), as gain * g + slope * x + shift.
        share = self.gain * np.float32(-channels / x.numel())
        slope = share * self.inverse_std * grad_weight
        shift = share * grad_bias - slope * self.mean
        shifts, slopes = _widened(shift, groups), _widened(slope, groups)
        if x.dtype == gain.dtype:
            out = g if may_overwrite and not with_addend else None
            dx = _affine(g, gain, shifts, out).addcmul_(x, slopes)
        else:
            dx = _affine(x, slopes, shifts).addcmul_(g, gain.to(g.dtype))
        return (
            _image(dx, shape),
            torch.from_numpy(grad_weight),
            torch.from_numpy(grad_bias),
            _image(g, shape) if with_addend else None,
        )


def normalise(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    addend: Tensor | None,
    eps: float,
    rectify: bool,
) -> Normalised:
    """relu((x - mean) / sqrt(variance + eps) * weight + bias + addend), over the batch."""
    channels = x.shape[1]
    groups = math.gcd(x.numel() // channels, 1 << (_ROW // channels).bit_length() >> 1 or 1)
    width = groups * channels
    rows = _rows(x, width)

    # Running statistics in float32 make the results float32 too.
    running = [None, None] if x.dtype == torch.float32 else list(torch.zeros(2, width))
    means, variances = (
        part.numpy().reshape(groups, channels)
        for part in torch.batch_norm_update_stats(rows, running[0], running[1], 0)
    )
    mean = np.add.reduce(means) / np.float32(groups)
    variance = np.add.reduce(variances + np.square(means - mean)) / np.float32(groups)
    inverse_std = 1 / np.sqrt(variance + np.float32(eps))
    gain = inverse_std if weight is None else inverse_std * weight.numpy()
    offset = -mean * gain if bias is None else bias.numpy() - mean * gain

    out = _affine(rows, _widened(gain, groups), _widened(offset, groups))
    if addend is not None:
        out.add_(_rows(addend, width))
    if rectify:
        out.relu_()
    y = _image(out, x.shape)
    return Normalised(y, mean, variance, inverse_std, gain, rows, out if rectify else None)
