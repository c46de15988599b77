"""A layer together with the blobs that it reads and writes in a pass."""

from dataclasses import dataclass, field

from caffe_sd.blob import Blob, check_shape
from caffe_sd.graph.wiring import Node
from caffe_sd.layers.base import Layer
from caffe_sd.proto.binary import Shape


@dataclass(eq=False, slots=True)
class Call:
    node: Node
    layer: Layer
    bottoms: list[Blob]
    tops: list[Blob]
    loss_weights: list[float]
    # Which tops a later layer reads, and so gives a gradient.
    tops_read: list[bool]
    needs_backward: bool = False
    bottom_grads: list[bool] = field(default_factory=list)
    param_grads: list[bool] = field(default_factory=list)
    # Blobs that share the first top's memory in Caffe.
    aliases: list[Blob] = field(default_factory=list)
    # Bottoms that are zero padding, and follow the size of the others.
    padding: list[int] = field(default_factory=list)
    # Test-time factors, one a top, or none.
    scales: list[float] = field(default_factory=list)
    # For a sum that has lost bottoms: the coefficients of those that are left.
    coeffs: list[float] = field(default_factory=list)

    def top_shapes(self) -> list[Shape]:
        if self.padding:
            self._fit_padding()
        shapes = [blob.shape for blob in self.bottoms]
        tops = self.layer.top_shapes(*shapes)
        for shape in tops:
            check_shape(shape)
        self.layer.checked_shapes = shapes
        return tops

    def check_shapes(self) -> None:
        if [blob.shape for blob in self.bottoms] != self.layer.checked_shapes:
            self.top_shapes()

    def _fit_padding(self) -> None:
        like = next(blob for at, blob in enumerate(self.bottoms) if at not in self.padding).shape
        axis = self.layer.axis_of(like)  # type: ignore[attr-defined]
        for blob in (self.bottoms[at] for at in self.padding):
            fitted = (*like[:axis], *blob.shape[axis : axis + 1], *like[axis + 1 :])
            if len(blob.shape) == len(like) and blob.shape != fitted:
                written = blob.values.read(blob.shape)
                if written is None or not written.any():
                    blob.values.write(None)
                    blob.reshape(*fitted)
