"""The private values that training steps hand to each other.

BatchNorm, a sum and ReLU compute nothing when their turn comes. They note what is to be done, and
the next convolution does it as it loads. Backward is the mirror image: a convolution goes back
through them as it stores. Anyone else who reads such a blob gets its true values, computed then.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import torch
from torch import Tensor

from caffe_sd.backends.jit.programs import laid_out
from caffe_sd.backends.jit.training import loading
from caffe_sd.backends.jit.training.collecting import collected
from caffe_sd.backends.jit.training.loading import Sink, Source, Tensors
from caffe_sd.backends.jit.training.sweeps import swept
from caffe_sd.engine.calls import Call
from caffe_sd.engine.samples import Pieces
from caffe_sd.tensors.backlog import backlog
from caffe_sd.tensors.blob import Blob, Private

_serials = itertools.count()


@dataclass(slots=True, eq=False)
class Image:
    """relu(norm(raw) + addend), with any of the three left out."""

    raw: Tensor
    #: A table of gain, shift, mean and inverse deviation.
    norm: Tensor | None = None
    addend: Tensor | None = None
    is_rectified: bool = False
    #: `raw` comes from a convolution that needs the sum of its gradient for its bias.
    is_biased: bool = False
    #: The values, once they are stored.
    kept: Tensor | None = None
    #: Partial sums of the values and of their squares, once they are known.
    moments: Tensor | None = None
    #: Names it, without keeping its tensors alive. A later image has a higher one.
    serial: int = field(default_factory=_serials.__next__)

    @staticmethod
    def plain(values: Tensor, is_biased: bool = False, moments: Tensor | None = None) -> "Image":
        return Image(values, None, None, False, is_biased, values, moments)

    @property
    def is_open(self) -> bool:
        """Whether its values still follow from its parts, so that more can be put on top."""
        return self.kept is None or self.kept is self.raw

    @property
    def takes_addend(self) -> bool:
        return self.is_open and self.addend is None and not self.is_rectified

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """The higher of two images is the better one to build their sum on."""
        return self.takes_addend and self.norm is not None, self.is_biased, self.serial

    def loaded(self) -> tuple[Source, Tensors]:
        tensors = {"raw": self.raw, "norm": self.norm, "addend": self.addend, "kept": self.kept}
        if self.kept is not None:
            return loading.KEPT, tensors
        parts = self.norm is not None, self.addend is not None, self.is_rectified
        return loading.activation(*parts), tensors

    def keep(self, values: Tensor) -> None:
        self.kept, self.addend = values, None
        if self.norm is None:  # only BatchNorm's gradient needs `raw` now
            self.raw = values

    def tensor(self) -> Tensor:
        if self.kept is None:
            self.keep(swept(*self.loaded(), loading.PLAIN)[0])
        assert self.kept is not None
        return self.kept

    def store_sum(self) -> None:
        """A sum is read again, by the next shortcut and by backward, so it is stored once."""
        if self.addend is not None:
            self.tensor()

    def measured(self) -> Tensor:
        if self.moments is None:
            values, self.moments = swept(*self.loaded(), loading.result(False, True))
            self.keep(values)
        assert self.moments is not None
        return self.moments

    def gradient_sink(self, siblings: int) -> tuple[Sink, Tensors]:
        source, tensors = self.loaded()
        masked_by = source if self.is_rectified else None
        return loading.gradient(siblings, masked_by, self.norm is not None, self.is_biased), tensors


@dataclass(slots=True, eq=False)
class Shared:
    """A top of a Split. Its first reader comes last in backward, and can add up all gradients."""

    image: Image
    first_reader: Call | None
    siblings: Sequence[Blob]

    def tensor(self) -> Tensor:
        return self.image.tensor()


def image_of(held: Tensor | Private) -> Image:
    if isinstance(held, Image):
        return held
    if isinstance(held, Shared):
        return held.image
    if isinstance(held, Pieces):
        return Image.plain(_collected(held))
    return Image.plain(values_of(held))


def _collected(batch: Pieces) -> Tensor:
    """Pieces that are pending in the same way as the newest are computed as they are copied."""
    parts = [image_of(piece) for piece in batch.pieces]
    source = parts[-1].loaded()[0]
    for part in parts:
        if part.loaded()[0] is not source:
            part.tensor()
    return collected(batch, [part.loaded() for part in parts], source, loading.PLAIN, {})[0]


@dataclass(slots=True, eq=False)
class Finished:
    """The gradient of an image, already taken back through its ReLU and summed by channel."""

    serial: int
    values: Tensor
    totals: Tensor | None
    #: Gives the blob's own gradient, where that is not `values`.
    unfinished: Callable[[], Tensor] | None = None
    #: The gradients of a Split's other tops that are in `values`.
    siblings: Sequence["Gradient"] = ()

    def tensor(self) -> Tensor:
        return self.unfinished() if self.unfinished else self.values

    def of(self, serial: int) -> "Finished":
        """As the gradient of an image that this one was built on."""
        return Finished(serial, self.values, self.totals)


@dataclass(slots=True, eq=False)
class Unnormed:
    """The gradient of BatchNorm's bottom, from that of its top."""

    source: Source
    tensors: Tensors

    def tensor(self) -> Tensor:
        if self.source is not loading.GRADIENT:
            values = swept(self.source, self.tensors, loading.PLAIN)[0]
            self.source, self.tensors = loading.GRADIENT, {"grad": values}
        return self.tensors["grad"]  # type: ignore[return-value]


Gradient: TypeAlias = Tensor | Private


def gradient_of(blob: Blob) -> Gradient | None:
    return blob.gradients.private or blob.grad


def values_of(gradient: Gradient) -> Tensor:
    if isinstance(gradient, Tensor):
        return laid_out(gradient)
    if not isinstance(gradient, Finished | Unnormed):  # another's private value may need torch
        backlog.close()
    return laid_out(gradient.tensor())


def loaded(gradient: Gradient) -> tuple[Source, Tensors]:
    if isinstance(gradient, Unnormed):
        return gradient.source, gradient.tensors
    return loading.GRADIENT, {"grad": values_of(gradient)}


def named(siblings: Sequence[Gradient]) -> Tensors:
    return {f"sibling{at}": values_of(sibling) for at, sibling in enumerate(siblings)}


def total_of(gradients: Sequence[Gradient]) -> Tensor:
    backlog.close()
    first, *others = map(values_of, gradients)
    return sum(others, first)


def is_finished(gradient: Gradient, serial: int) -> bool:
    return isinstance(gradient, Finished) and gradient.serial == serial and not gradient.siblings


def finished(image: Image, gradient: Gradient, siblings: Sequence[Gradient] = ()) -> Finished:
    """Does now what no convolution has done on the way."""
    if not siblings and is_finished(gradient, image.serial):
        return gradient  # type: ignore[return-value]
    sink, own = image.gradient_sink(len(siblings))
    own = {**own, **named(siblings)}
    if isinstance(gradient, Pieces):
        pieces = [(loading.GRADIENT, {"grad": values_of(piece)}) for piece in gradient.pieces]
        values, totals = collected(gradient, pieces, loading.GRADIENT, sink, own)
    else:
        source, tensors = loaded(gradient)
        values, totals = swept(source, {**own, **tensors}, sink)
    if not image.is_rectified:
        return Finished(image.serial, values, totals)
    return Finished(image.serial, values, totals, lambda: total_of([gradient, *siblings]))


def channel_sums(gradient: Gradient) -> Tensor:
    is_summed = isinstance(gradient, Finished) and not gradient.unfinished
    totals = gradient.totals if is_summed else None  # type: ignore[union-attr]
    if totals is None:
        totals = Image.plain(values_of(gradient)).measured()
    backlog.close()
    return totals[:, 0].sum(0).to(torch.float32)
