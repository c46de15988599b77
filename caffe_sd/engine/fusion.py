"""Turns calls into steps, fusing where nobody can tell.

An ordinary pass fuses only chains that work in place, whose inner values Caffe overwrites too. A
lean pass, whose inner blobs nobody will read, also fuses through blobs and skips idle ReLUs.
"""

from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor

from caffe_sd.blob import Blob
from caffe_sd.engine.calls import Call
from caffe_sd.engine.direct_steps import ConvolutionStep, WideNormStep
from caffe_sd.engine.steps import (
    EmptySumStep,
    Function,
    HoldingStep,
    PassThroughStep,
    PythonStep,
    Step,
    TapedStep,
)
from caffe_sd.layers.activations import ReLU
from caffe_sd.layers.base import as_tuple
from caffe_sd.layers.batch_norm import BatchNorm
from caffe_sd.layers.combining import Eltwise, Split, weighted_sum
from caffe_sd.layers.convolution import Convolution
from caffe_sd.layers.inputs import Holding
from caffe_sd.layers.linear import Scale
from caffe_sd.layers.python import PythonLayer
from caffe_sd.proto import caffe_pb2 as pb


def single_step(call: Call) -> Step:
    layer = call.layer
    if isinstance(layer, Holding):
        return HoldingStep([call])
    if isinstance(layer, PythonLayer):
        return PythonStep([call])
    if call.node.bottoms and not call.bottoms:
        return EmptySumStep([call])
    if not call.scales and (type(layer) is Split or call.coeffs == [1]):
        return PassThroughStep([call])
    if _is_plain_convolution(call) and layer.context.precision == "fp32":
        return ConvolutionStep(call)
    function = partial(weighted_sum, call.coeffs) if call.coeffs else layer.forward
    return TapedStep([call], partial(_scaled, function, call.scales) if call.scales else function)


def _is_plain_convolution(call: Call) -> bool:
    layer = call.layer
    is_ours = isinstance(layer, Convolution) and type(layer).forward is Convolution.forward
    return is_ours and layer.is_plain and not call.scales  # type: ignore[attr-defined]


def _uses_batch_statistics(call: Call) -> bool:
    return type(call.layer) is BatchNorm and not call.layer.uses_global_stats


def _scaled(function: Function, scales: Sequence[float], *inputs: Tensor) -> list[Tensor]:
    tops = as_tuple(function(*inputs))
    return [top if scale == 1 else top * scale for top, scale in zip(tops, scales, strict=True)]


def is_relu(call: Call) -> bool:
    return type(call.layer) is ReLU and not call.layer.negative_slope and not call.scales


def is_channel_scale(call: Call) -> bool:
    layer = call.layer
    return (
        type(layer) is Scale
        and len(call.bottoms) == 1
        and layer.axis == 1
        and len(layer.blobs[0].shape) == 1
    )


def is_plain_sum(call: Call) -> bool:
    layer = call.layer
    return (
        type(layer) is Eltwise
        and layer.operation == pb.EltwiseParameter.SUM
        and (call.coeffs or layer.coeffs) == [1, 1]
        and not call.scales
    )


def follows(previous: Call, call: Call, lean: bool) -> bool:
    """Whether `call` reads `previous`'s top, and that value may stay inside a fused step."""
    top = previous.tops[0]
    return (
        top in call.bottoms
        and (call.tops == [top] == call.bottoms or lean)
        and not (previous.loss_weights[0] or call.aliases)
        and call.bottom_grads[call.bottoms.index(top)] == previous.needs_backward
    )


class NormChain:
    """BatchNorm, then any of Scale, a residual sum and ReLU, as one function."""

    def __init__(self, calls: Sequence[Call], start: int, lean: bool) -> None:
        self.calls = [calls[start]]
        self.scale, self.sum, self.relu = (
            self._extend(calls, start, lean, matches)
            for matches in (is_channel_scale, is_plain_sum, is_relu)
        )

    def _extend(
        self, calls: Sequence[Call], start: int, lean: bool, matches: Callable[[Call], bool]
    ) -> Call | None:
        at = start + len(self.calls)
        if at < len(calls) and matches(calls[at]) and follows(self.calls[-1], calls[at], lean):
            self.calls.append(calls[at])
            return calls[at]
        return None

    def step(self) -> Step:
        joined = []
        if self.sum:
            before = self.calls[self.calls.index(self.sum) - 1].tops[0]
            other = 1 - self.sum.bottoms.index(before)
            joined.append((self.sum.bottoms[other], self.sum.bottom_grads[other]))
        context = self.calls[0].layer.context
        if (
            _uses_batch_statistics(self.calls[0])
            and (context.device.type, context.precision) == ("cpu", "fp32")
            and not (self.scale and self.scale.scales)
        ):
            return WideNormStep(self.calls, self.forward, joined, bool(self.relu))
        return TapedStep(self.calls, self.forward, joined)

    def forward(self, x: Tensor, *inputs: Tensor) -> Tensor | Sequence[Tensor]:
        addend, params = (inputs[0], inputs[1:]) if self.sum else (None, inputs)
        if self.sum and addend is not None and addend.shape != x.shape:
            self.sum.layer.top_shapes(tuple(addend.shape), tuple(x.shape))
        if self.scale and self.scale.scales:
            params = (*params[:3], *(param * self.scale.scales[0] for param in params[3:]))
        return self.calls[0].layer.forward(x, *params, addend=addend, rectify=bool(self.relu))


def fuse(calls: Sequence[Call], lean: bool) -> list[Step]:
    steps: list[Step] = []
    rectified: set[Blob] = set()
    at = 0
    while at < len(calls):
        call = calls[at]
        if lean and is_relu(call) and call.bottoms[0] in rectified:
            step: Step = PassThroughStep([call])
        elif _starts_norm_chain(call):
            step = NormChain(calls, at, lean).step()
        else:
            step = single_step(call)
        if steps and _uses_batch_statistics(call):
            _skip_idle_bias(steps[-1], call)
        last = step.calls[-1]
        if is_relu(last) or (isinstance(step, PassThroughStep) and step.bottoms[0] in rectified):
            rectified.update(step.tops)
        else:
            rectified.difference_update(step.tops, last.aliases)
        steps.append(step)
        at += len(step.calls)
    return steps


def _skip_idle_bias(before: Step, norm: Call) -> None:
    """BatchNorm subtracts the batch's mean, so the gradient of a bias just before it is zero."""
    convolution = before.calls[0]
    if (
        isinstance(before, TapedStep)
        and _is_plain_convolution(convolution)
        and convolution.tops == norm.bottoms
        and len(before.wants_grad) == 3
        and not before.losses
    ):
        before.wants_grad[2] = False


def _starts_norm_chain(call: Call) -> bool:
    return (
        type(call.layer) is BatchNorm
        and len(call.bottoms[0].shape) > 1
        and not (call.scales or call.aliases)
    )
