"""Training-time BatchNorm for the CPU, with Scale, a residual sum and ReLU.

torch's channels-last kernels take one pixel at a time, which with 16 channels is a single vector
and several times slower than memory allows. Here several pixels count as one wide row, and the
groups' statistics are merged afterwards.
"""

import math
from typing import Any

import torch
from torch import Tensor

from caffe_sd.layers.base import channels_last

_ROW = 256
_SMALLEST = 1 << 16


def is_worth_widening(x: Tensor) -> bool:
    return (
        x.device.type == "cpu"
        and x.dtype == torch.float32
        and x.dim() == 4
        and x.numel() >= max(_SMALLEST, _ROW * x.shape[1])
        and not torch.compiler.is_compiling()
    )


def _rows(x: Tensor, width: int) -> Tensor:
    return channels_last(x).as_strided((x.numel() // width, width), (width, 1))


def _image(rows: Tensor, like: Tensor) -> Tensor:
    _, channels, height, width = like.shape
    return rows.as_strided(like.shape, (height * width * channels, 1, width * channels, channels))


class WideBatchNorm(torch.autograd.Function):
    """Gives y, and the batch's mean and biased variance."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        addend: Tensor | None,
        eps: float,
        rectify: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        channels = x.shape[1]
        groups = math.gcd(x.numel() // channels, 1 << (_ROW // channels).bit_length() >> 1 or 1)
        width = groups * channels
        rows = _rows(x, width)

        means, variances = torch.batch_norm_update_stats(rows, None, None, 0)
        spread, mean = torch.var_mean(means.view(groups, channels), 0, correction=0)
        variance = spread.add_(variances.view(groups, channels).sum(0), alpha=1 / groups)
        inverse_std = (variance + eps).rsqrt_()
        gain = weight * inverse_std
        offset = torch.addcmul(bias, mean, gain, value=-1)
        wide = torch.stack((mean, inverse_std, gain, offset)).repeat(1, groups)

        y = torch.empty_like(x, memory_format=torch.channels_last)
        out = torch.addcmul(wide[3], rows, wide[2], out=_rows(y, width))
        if addend is not None:
            out.add_(_rows(addend, width))
        if rectify:
            out.relu_()
        ctx.save_for_backward(rows, wide, y if rectify else None)
        ctx.mark_non_differentiable(mean, variance)
        ctx.set_materialize_grads(False)
        return y, mean, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: None) -> tuple[Tensor | None, ...]:
        rows, wide, y = ctx.saved_tensors
        mean, inverse_std, gain, _offset = wide
        width, channels = rows.shape[1], grad.shape[1]
        g = _rows(grad, width)
        if y is not None:
            g = torch.ops.aten.threshold_backward.default(g, _rows(y, width), 0)
        _none, *sums = torch.ops.aten.native_batch_norm_backward.default(
            g, rows, gain, None, None, mean, inverse_std, True, 0, [False, True, True]
        )
        totals = torch.stack(sums).view(2, -1, channels).sum(1)
        # dx = gain * (g - mean(g) - xhat * mean(g * xhat)), as gain * g + slope * x + shift.
        slope, shift = totals.repeat(1, width // channels).mul_(gain).mul_(-channels / grad.numel())
        slope.mul_(inverse_std)
        shift.addcmul_(slope, mean, value=-1)

        with_addend = ctx.needs_input_grad[3]
        is_scratch = y is not None and not with_addend
        dx = torch.addcmul(shift, g, gain, out=g if is_scratch else None).addcmul_(rows, slope)
        grad_addend = _image(g, grad) if with_addend else None
        return _image(dx, grad), totals[0], totals[1], grad_addend, None, None
