"""The update rules, each on a list of parameters at once.

A rule turns gradients g into updates u, and the solver does w -= u. It works in place, and returns
g or h, whichever it left u in. Below, r is the learning rate, m the momentum and e the solver's
`delta`. On a CPU a rule is compiled into one kernel, so it may use only the operators that
backends/jit/lists.py knows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from caffe_sd.backends.lists import Tensors
from caffe_sd.proto.caffe_pb2 import SolverParameter


def _sgd(s: SolverParameter, rate: float, step: int, g: Tensors, h: Tensors) -> Tensors:
    """h = m h + r g; u = h. The rate goes inside the history, unlike in torch.optim.SGD."""
    torch._foreach_mul_(h, s.momentum)
    torch._foreach_add_(h, g, alpha=rate)
    return h


def _nesterov(s: SolverParameter, rate: float, step: int, g: Tensors, h: Tensors) -> Tensors:
    """h' = m h + r g; u = (1 + m) h' - m h, which is r g + m h'."""
    _sgd(s, rate, step, g, h)
    torch._foreach_mul_(g, rate)
    torch._foreach_add_(g, h, alpha=s.momentum)
    return g


def _average_squares(h: Tensors, g: Tensors, decay: float, weight: float) -> None:
    if decay != 1:
        torch._foreach_mul_(h, decay)
    torch._foreach_addcmul_(h, g, g, value=weight)


def _over_root(x: Tensors, h: Tensors, delta: float, rate: float) -> Tensors:
    """x = rate * x / (sqrt(h) + delta)"""
    divisors = torch._foreach_sqrt(h)
    torch._foreach_add_(divisors, delta)
    torch._foreach_div_(x, divisors)
    torch._foreach_mul_(x, rate)
    return x


def _adagrad(s: SolverParameter, rate: float, step: int, g: Tensors, h: Tensors) -> Tensors:
    """h += g^2; u = r g / (sqrt(h) + e)."""
    _average_squares(h, g, 1, 1)
    return _over_root(g, h, s.delta, rate)


def _rmsprop(s: SolverParameter, rate: float, step: int, g: Tensors, h: Tensors) -> Tensors:
    """h = a h + (1 - a) g^2 with a = rms_decay; u = r g / (sqrt(h) + e)."""
    _average_squares(h, g, s.rms_decay, 1 - s.rms_decay)
    return _over_root(g, h, s.delta, rate)


def _adadelta(
    s: SolverParameter, rate: float, step: int, g: Tensors, h: Tensors, v: Tensors
) -> Tensors:
    """h = m h + (1 - m) g^2; d = g sqrt((v + e) / (h + e)); v = m v + (1 - m) d^2; u = r d."""
    _average_squares(h, g, s.momentum, 1 - s.momentum)
    ratios = torch._foreach_add(v, s.delta)
    torch._foreach_div_(ratios, torch._foreach_add(h, s.delta))
    torch._foreach_sqrt_(ratios)
    torch._foreach_mul_(g, ratios)
    _average_squares(v, g, s.momentum, 1 - s.momentum)
    torch._foreach_mul_(g, rate)
    return g


def _adam(
    s: SolverParameter, rate: float, step: int, g: Tensors, h: Tensors, v: Tensors
) -> Tensors:
    """h = m h + (1 - m) g; v = b v + (1 - b) g^2; u = r c h / ((1 - m^t) (sqrt(v) + e)).

    c = sqrt(1 - b^t). Caffe's Adam adds e as it is. AdamW adds c e, as torch.optim does.
    """
    torch._foreach_lerp_(h, g, 1 - s.momentum)
    _average_squares(v, g, s.momentum2, 1 - s.momentum2)
    c = math.sqrt(1 - s.momentum2**step)
    torch._foreach_copy_(g, h)
    delta = s.delta * c if s.type == "AdamW" else s.delta
    return _over_root(g, v, delta, rate * (c / (1 - s.momentum**step)))


@dataclass(frozen=True)
class Rule:
    update: Callable[..., Tensors]
    histories: int = 1
    takes_momentum: bool = True
    #: Weight decay is added to u, times the rate, and so stays out of the history.
    decays_apart: bool = False


RULES = {
    "SGD": Rule(_sgd),
    "Nesterov": Rule(_nesterov),
    "AdaGrad": Rule(_adagrad, takes_momentum=False),
    "RMSProp": Rule(_rmsprop, takes_momentum=False),
    "AdaDelta": Rule(_adadelta, histories=2),
    "Adam": Rule(_adam, histories=2),
    "AdamW": Rule(_adam, histories=2, decays_apart=True),
}
