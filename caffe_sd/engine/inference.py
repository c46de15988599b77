"""Convolution with its BatchNorm, Scale, sum and activation as one call on packed weights."""

from collections.abc import Sequence

import torch
from torch import Tensor

from caffe_sd.engine.calls import Call, addend_position
from caffe_sd.engine.steps import Step
from caffe_sd.layers import onednn
from caffe_sd.layers.activations import ReLU
from caffe_sd.layers.base import channels_last
from caffe_sd.layers.convolution import Convolution
from caffe_sd.layers.forks.mobile import ReLU6


def is_activation(call: Call) -> bool:
    return type(call.layer) in (ReLU, ReLU6) and not call.scales


class FoldedConvolutionStep(Step):
    """For passes with no backward. Comparing weights at each pass would cost a third of its time,
    so they are folded again only when a version number says that they may have changed."""

    def __init__(
        self, calls: list[Call], affines: Sequence[Call], join: Call | None, activation: Call | None
    ) -> None:
        super().__init__(calls)
        assert isinstance(calls[0].layer, Convolution)
        self.layer, self.affines, self.join = calls[0].layer, affines, join
        if join:
            self.bottoms = [*self.bottoms, join.bottoms[addend_position(calls, join)]]
        self.activation: tuple[str, list[float]] = ("none", [])
        if activation and isinstance(activation.layer, ReLU):
            slope = activation.layer.negative_slope
            self.activation = ("leaky_relu", [slope]) if slope else ("relu", [])
        elif activation:
            self.activation = ("hardtanh", [0.0, 6.0])
        self.params = [blob for call in calls for blob in call.layer.blobs]
        self._versions: list[int] | None = None
        self._packed: onednn.Convolution | None = None
        self._folded: tuple[Tensor, Tensor | None] | None = None

    def _fold(self) -> tuple[Tensor, Tensor | None]:
        weight, *rest = (blob.tensor for blob in self.layer.blobs)
        gain: Tensor | float = 1.0
        bias = rest[0] if rest else None
        for call in self.calls[: 1 + len(self.affines)]:
            if call in self.affines:
                scale, shift = call.layer.channel_affine(
                    *(blob.tensor for blob in call.layer.blobs)
                )
                gain, bias = (
                    gain * scale,
                    shift if bias is None else torch.addcmul(shift, bias, scale),
                )
            for factor in call.scales:
                gain, bias = gain * factor, None if bias is None else bias * factor
        if isinstance(gain, Tensor):
            return weight * gain.view(-1, *(1,) * (weight.dim() - 1)), bias
        return weight if gain == 1 else weight * gain, bias

    def forward(self, record: bool) -> None:
        self.calls[0].check_shapes()
        x = channels_last(self.bottoms[0].tensor)
        versions = [blob.values.version for blob in self.params]
        if versions != self._versions:
            # Through a view that is still out, they can change without notice.
            self._versions = (
                None if any(blob.values.is_viewed for blob in self.params) else versions
            )
            self._packed = self._folded = None
        addend = self._addend() if self.join else None
        if x.dim() == 4 and not self.layer.is_tiny(x) and onednn.serves(x):
            self._packed = self._packed or onednn.Convolution(
                self._fold, self.layer.geometry, self.layer.groups
            )
            self.tops[0].tensor = self._packed(x, addend, *self.activation)
        else:
            self._folded = self._folded or self._fold()
            y = self.layer.convolve(x, *self._folded)
            self.tops[0].tensor = onednn.activate_in_place(
                y if addend is None else y.add_(addend), *self.activation
            )

    def _addend(self) -> Tensor:
        addend, shape = self.bottoms[1], self.layer.checked_tops[0]
        if self.join and addend.shape != shape:
            self.join.layer.top_shapes(addend.shape, shape)
        return channels_last(addend.tensor)
