"""x @ weight.T + bias, through oneDNN on the CPU.

torch's own product uses MKL, which runs at less than half of oneDNN's speed on AMD processors.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from caffe_sd.layers import onednn

# Below this many multiplications, the call costs more than it saves.
_SMALLEST = 1 << 20


def _is_worth_onednn(x: Tensor, weight: Tensor) -> bool:
    return onednn.serves(x) and x.numel() * weight.shape[0] >= _SMALLEST


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return onednn.linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        return (
            onednn.linear(grad, weight.T) if for_x else None,
            weight_gradient(grad, x) if for_weight else None,
            grad.flatten(0, -2).sum(0) if for_bias else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if x.dim() > 1 and _is_worth_onednn(x, weight):
        return _Linear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


def weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return linear(grad.flatten(0, -2).T, x.flatten(0, -2).T)
