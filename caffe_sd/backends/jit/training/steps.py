"""What the training steps share. See images.py for what they hand to each other."""

from collections.abc import Callable

from torch import Tensor

from caffe_sd.backends.jit.training import images
from caffe_sd.backends.jit.training.images import Finished, Gradient, Shared
from caffe_sd.backends.jit.training.loading import PLAIN, Sink, Tensors
from caffe_sd.engine.calls import Call
from caffe_sd.engine.fusion import Chain
from caffe_sd.engine.offers import Offer, Span
from caffe_sd.tensors.blob import Blob


def give(blob: Blob, gradient: Gradient | None) -> None:
    if gradient is None or isinstance(gradient, Tensor):
        blob.gradients.write(gradient)
    else:
        blob.gradients.hold(gradient)


class TrainingStep(Span):
    """Runs the offer's first chain, as long as its shapes suit the kernels."""

    minds_backlog = True

    def __init__(self, offer: Offer) -> None:
        self.chain: Chain = offer.chains[0]
        super().__init__(offer, [self.chain])
        self.wants_grad = self.chain.wants_grad
        self.clear()

    def clear(self) -> None:
        """Lets go of what backward needs."""

    def forget(self) -> None:
        super().forget()
        self.clear()

    def go_back(self, gradient: Gradient, keep: bool) -> None:
        raise NotImplementedError

    def own_backward(self, keep: bool) -> None:
        gradient = images.gradient_of(self.tops[0])
        if gradient is None:
            for blob, is_wanted in zip(self.bottoms, self.bottom_grads, strict=True):
                if is_wanted:
                    blob.grad = None
        else:
            self.go_back(gradient, keep)
        if not keep:
            self.clear()


#: Stores a bottom's gradient through a sink, which needs these tensors; returns it and its sums.
Backward = Callable[[Sink, Tensors], tuple[Tensor, Tensor | None]]


class Reading:
    """A bottom of a step whose kernels load a pending image, and can finish its gradient."""

    __slots__ = ("_blob", "_is_last", "_siblings", "image")

    def __init__(self, blob: Blob, reader: Call) -> None:
        held = blob.held
        self._blob, self.image = blob, images.image_of(held)
        # The first reader of a Split comes last in backward.
        self._is_last = not isinstance(held, Shared) or held.first_reader is reader
        self._siblings = held.siblings if isinstance(held, Shared) else ()

    def go_back(self, backward: Backward, keep: bool, again: Backward | None = None) -> None:
        """`again` stands in for `backward` if someone asks for the unfinished gradient later."""
        others = map(images.gradient_of, self._siblings if self._is_last else ())
        siblings = [other for other in others if other is not None]
        sink, tensors = self.image.gradient_sink(len(siblings)) if self._is_last else (PLAIN, {})
        values, totals = backward(sink, {**tensors, **images.named(siblings)})
        if not (sink.effects or sink.sums):
            self._blob.gradients.write(values, is_owned=not keep)
            return
        repeat = again or backward
        unfinished = (lambda: repeat(PLAIN, {})[0]) if sink.effects else None
        self._blob.gradients.hold(Finished(self.image.serial, values, totals, unfinished, siblings))
