"""A step reads bottoms, writes tops, and keeps what its own backward pass needs."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from caffe_sd.engine.calls import Call, Function
from caffe_sd.engine.fusion import Chain, entries_of
from caffe_sd.layers.base import as_tuple
from caffe_sd.layers.inputs import Holding
from caffe_sd.layers.python import PythonLayer
from caffe_sd.tensors.backlog import backlog
from caffe_sd.tensors.blob import Blob, BlobVec, Held


def add_gradient(parameter: Blob, grad: Tensor, is_new: bool = True) -> None:
    """`is_new` says that nothing else holds `grad`."""
    earlier = parameter.grad
    if earlier is not None:
        backlog.close()
        grad = earlier.add_(grad) if parameter.gradients.is_owned else earlier + grad
    parameter.gradients.write(grad, is_owned=is_new or earlier is not None)


@dataclass(slots=True)
class Record:
    """What a step was given in an open pass, and what it gave."""

    # A blob with a lower version has not been edited since.
    version: int
    inputs: dict[Blob, Held]
    # Copies, of those that could not be told from an edit otherwise.
    weights: dict[Blob, Tensor]
    outputs: dict[Blob, Held] = field(default_factory=dict)


class Step:
    """Runs one call, or several as one."""

    #: The name of the back end that gave it.
    backend = ""
    #: What `forward` is given as `record`.
    records = True
    #: Whether each of its blobs is given its shape, and the shapes are checked, before `forward`.
    follows_shapes = True
    #: Set by a `forward` that has left work for `finish`.
    is_unfinished = False
    #: Whether it closes the backlog itself before torch touches a blob's values or gradient.
    minds_backlog = False

    def __init__(self, calls: list[Call], hidden: Collection[Blob] | None = None) -> None:
        """Its tops are the last call's. Given `hidden`, they are all that others may read."""
        self.calls, self.gate = calls, calls[0].gate
        self.first, self.last = calls[0].node.index, calls[-1].node.index
        entries = entries_of(calls)
        self.bottoms, self.bottom_grads = list(entries), list(entries.values())
        self.params = [blob for call in calls for blob in call.layer.blobs]
        self.statistics = [blob for call in calls for blob in call.layer.statistics()]
        self.weights = [blob for blob in self.params if blob not in self.statistics]
        self.aliases = calls[-1].aliases
        self.needs_backward = any(call.needs_backward for call in calls)
        # Each top, with its loss weight and whether a later layer gives it a gradient.
        roles: dict[Blob, tuple[float, bool]] = {}
        for call in calls:
            for blob in call.bottoms:
                if hidden is None or blob in hidden:
                    roles.pop(blob, None)
            weighted = zip(call.loss_weights, call.tops_read, strict=True)
            roles.update(zip(call.tops, weighted, strict=True))
        self.tops, self._roles = list(roles), list(roles.values())
        self.inner = {top for call in calls for top in call.tops} - {*roles}
        self.losses = [(top, weight) for top, (weight, _) in roles.items() if weight]
        #: The blobs whose values are freed after `forward`, and whose gradients after `backward`.
        self.spent: list[Blob] = []
        self.spent_gradients: list[Blob] = []
        self.last_pass: Record | None = None
        self.lets_kernels_wait = self.minds_backlog and not (self.losses or self.aliases)

    def chosen(self, backend: str, hidden: Collection[Blob], records: bool) -> Self:
        self.backend, self.records = backend, records
        touched = {*self.bottoms, *self.inner}.difference(self.tops)
        self.spent = [blob for blob in touched if blob in hidden]
        handed = {blob.gradients for blob in self.bottoms}
        self.spent_gradients = [b for b in self.tops if b in hidden and b.gradients not in handed]
        return self

    @cached_property
    def is_repeatable(self) -> bool:
        return all(call.bottoms and call.layer.is_repeatable for call in self.calls)

    def forward(self, record: bool) -> None:
        """With `record`, keeps what `backward` needs."""
        raise NotImplementedError

    @classmethod
    def finish(cls, steps: Sequence[Any]) -> None:
        """At the end of a forward pass, does at once what these steps of the class have left."""

    def backward(self, keep: bool) -> None:
        """Overwrites the bottoms' gradients and adds to the parameters'.

        With `keep` it may be called again, and the blobs' gradients may be read afterwards.
        """

    def repeat(self, inputs: list[Held]) -> bool:
        """Its last pass again, with no weight touched since, or False if an ordinary one must run.

        It must leave in `inputs` what its bottoms hold, where no later edit can reach that.
        """
        return False

    def forget(self) -> None:
        """Lets go of the last pass, as other steps now run its layers."""
        self.last_pass = None

    def parts(self) -> list["Step"]:
        """The steps that did the work of the last pass."""
        return [self]

    def top_gradients(self) -> list[Tensor | None]:
        grads = [top.grad for top in self.tops]
        for at, (weight, is_read) in enumerate(self._roles if self.losses else ()):
            top, grad = self.tops[at], grads[at]
            if weight and grad is None:
                grads[at] = torch.full(top.shape, weight, device=top.values.device)
            elif weight and grad is not None and is_read:
                grads[at] = grad + weight
        return grads

    def give_gradients(self, grads: Sequence[tuple[Blob, Tensor | None]], keep: bool) -> None:
        """Stores the gradients of bottoms and parameters.

        A blob owns its gradient, so that the next step may overwrite it, unless the same storage
        also goes to another blob, or is that of a top which does not give it up.
        """
        held = [top.gradients for top in self.tops if keep or not top.gradients.is_owned]
        taken = [_storage(memory.tensor) for memory in held]
        storages = [_storage(grad) for _, grad in grads]
        taken += storages
        for (blob, grad), storage in zip(grads, storages, strict=True):
            is_new = grad is not None and taken.count(storage) == 1 and 0 not in grad.stride()
            if not blob.values.is_parameter:
                blob.gradients.write(grad, is_owned=is_new and not keep)
            elif grad is not None:
                add_gradient(blob, grad, is_new)


def _storage(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.untyped_storage()._cdata


class HoldingStep(Step):
    def forward(self, record: bool) -> None:
        layer = self.calls[0].layer
        assert isinstance(layer, Holding)
        for at, top in enumerate(self.tops):
            if (values := layer.refill(at, top.shape)) is not None:
                top.tensor = values


class EmptySumStep(Step):
    """A STOCHASTIC_SUM that has drawn none of its bottoms."""

    def forward(self, record: bool) -> None:
        self.tops[0].values.write(None)


class PassThroughStep(Step):
    """Every top is the bottom itself. A private value stays private, as does a lone gradient."""

    minds_backlog = True

    def forward(self, record: bool) -> None:
        held = self.bottoms[0].held
        for top in self.tops:
            top.held = held

    def backward(self, keep: bool) -> None:
        if not self.bottom_grads[0]:
            return
        memory = self.bottoms[0].gradients
        if len(self.tops) == 1 and not self.losses and (private := self.tops[0].gradients.private):
            memory.hold(private)
            return
        if len(self.tops) > 1:
            backlog.close()
        total, is_owned = None, False
        for top, grad in zip(self.tops, self.top_gradients(), strict=True):
            if grad is None:
                continue
            if total is None:
                total, is_owned = grad, top.gradients.is_owned
            elif is_owned or top.gradients.is_owned:
                total, is_owned = total.add_(grad) if is_owned else grad.add_(total), True
            else:
                total, is_owned = total + grad, True
        memory.write(total, is_owned=is_owned and not keep)


class PythonStep(Step):
    follows_shapes = False  # the user's `reshape` does that

    def __init__(self, calls: list[Call]) -> None:
        super().__init__(calls)
        assert isinstance(calls[0].layer, PythonLayer)
        self.layer = calls[0].layer
        self.bottoms, self.tops = BlobVec(self.bottoms), BlobVec(self.tops)

    def forward(self, record: bool) -> None:
        self.layer.call("reshape", self.bottoms, self.tops)
        self.layer.call("forward", self.bottoms, self.tops)

    def backward(self, keep: bool) -> None:
        for top, grad in zip(self.tops, self.top_gradients(), strict=True):
            top.grad = grad
        self.layer.call("backward", self.tops, list(self.bottom_grads), self.bottoms)


class TapedStep(Step):
    """Runs `function(*bottoms, *parameters)` for a chain, and differentiates it with autograd."""

    def __init__(self, chain: Chain, function: Function) -> None:
        super().__init__(chain.calls)
        self.function = function
        self.sources, self.wants_grad = self.bottoms + self.params, chain.wants_grad
        # The inputs of the last recorded pass, and whatever `record` kept for `differentiate`.
        self.tape: tuple[list[Tensor], Any] | None = None

    def forget(self) -> None:
        super().forget()
        self.tape = None

    def forward(self, record: bool) -> None:
        self.tape = None
        for blob in self.statistics:
            blob.values.announce()
        inputs = [blob.tensor for blob in self.sources]
        outputs = self.record(inputs) if record and self.needs_backward else self.compute(*inputs)
        for top, output in zip(self.tops, outputs, strict=True):
            top.tensor = output
        for blob in self.statistics:
            blob.changed_in_place(inputs[self.sources.index(blob)])

    def compute(self, *inputs: Tensor) -> Sequence[Tensor]:
        return as_tuple(self.function(*inputs))

    def record(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        # `.data` has its own version counter, so a solver's update leaves the tape usable.
        inputs = [
            tensor.data.requires_grad_() if wanted else tensor
            for tensor, wanted in zip(inputs, self.wants_grad, strict=True)
        ]
        with torch.enable_grad():
            outputs = self.compute(*inputs)
        self.tape = inputs, outputs
        return [output.detach() for output in outputs]

    def differentiate(
        self, inputs: list[Tensor], outputs: Any, keep: bool
    ) -> Sequence[Tensor | None]:
        """A gradient for each input; those that are not wanted are ignored."""
        seeds = [
            (output, grad if grad.dtype == output.dtype else grad.to(output.dtype))
            for output, grad in zip(outputs, self.top_gradients(), strict=True)
            if grad is not None and output.requires_grad
        ]
        if not seeds:
            return [None] * len(inputs)
        leaves = tuple(itertools.compress(inputs, self.wants_grad))
        # What torch.autograd.grad calls, after checks that cost an import of sympy and more time
        # than a small layer takes.
        grads = iter(
            torch.autograd.Variable._execution_engine.run_backward(
                *zip(*seeds, strict=True), keep, False, leaves, True, accumulate_grad=False
            )
        )
        return [next(grads) if wanted else None for wanted in self.wants_grad]

    def backward(self, keep: bool) -> None:
        if self.tape is None:
            return
        tape = self.tape
        if not keep:
            self.tape = None
        grads = self.differentiate(*tape, keep)
        pairs = zip(self.sources, grads, strict=False)
        self.give_gradients(list(itertools.compress(pairs, self.wants_grad)), keep)
