"""Runs layers again, for the sake of their backward pass alone.

A step's tape is that of its forward pass. Caffe's backward pass reads blobs and weights anew, and
may start or end at any layer. So an open pass notes what each step was given, and a step that is
cut in two, or whose values have been edited since, is replayed a layer at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from caffe_sd.engine.calls import Call
from caffe_sd.engine.fusion import entries_of
from caffe_sd.engine.passes import run_forward
from caffe_sd.engine.planner import Planner
from caffe_sd.engine.steps import Record, Step
from caffe_sd.layers.python import PythonLayer
from caffe_sd.tensors.backlog import backlog
from caffe_sd.tensors.blob import Blob, Held, new_version, standing_in


def note_inputs(version: int, step: Step) -> None:
    """Comes before each step of an open pass, which began at `version`."""
    if step.needs_backward:
        inputs = {blob: blob.held for blob in step.bottoms}
        # A chain's weights are few, and replaying its later layers needs them as they were.
        copies_all = len(step.calls) > 1 or step.calls[0].layer.unlearned_blobs
        if not step.statistics and any(call.layer.unlearned_blobs for call in step.calls):
            backlog.close()  # its stored statistics may be shared with a layer that moves them
        weights = {
            blob: blob.tensor.clone()
            for blob in step.weights
            if copies_all or blob.values.is_viewed
        }
        step.last_pass = Record(version, inputs, weights)


def note_outputs(step: Step) -> None:
    if step.last_pass:
        step.last_pass.outputs = {top: top.held for top in step.tops}


def replayed(planner: Planner, calls: Sequence[Call], record: Record | None = None) -> list[Step]:
    """A step a layer, ready for backward. No blob is changed.

    A bottom or weight that is not in the record counts with what it holds now.
    """
    steps = [planner.layer_step(call) for call in calls]
    version = record.version if record else new_version()
    if isinstance(calls[0].layer, PythonLayer):  # whose backward reads the blobs themselves
        steps[0].last_pass = Record(version, {}, {})
        return steps
    inputs, weights = (record.inputs, record.weights) if record else ({}, {})
    inputs = {blob: _now(blob) for blob in entries_of(calls) if blob not in inputs} | inputs
    statistics = {blob: blob.tensor.clone() for call in calls for blob in call.layer.statistics()}
    blobs = {blob for call in calls for blob in call.bottoms + call.tops + call.aliases}
    with standing_in(blobs, weights | statistics):
        for blob, held in inputs.items():
            blob.held = held
        run_forward(steps, [partial(note_inputs, version)], [note_outputs])
    return steps


def _now(blob: Blob) -> Tensor:
    return blob.owner.tensor.reshape(blob.shape)


def _differs(blob: Blob, version: int, then: Held | None) -> bool:
    """Whether the blob has been edited. If its old values are not known, a look counts as one."""
    if blob.owner.values.version < version:
        return False
    if then is None:
        return True
    then = then if isinstance(then, Tensor) else then.tensor()
    return then.shape == blob.shape and not torch.equal(then.float(), _now(blob).float())


class Edits:
    """What has been edited since the steps ran forward."""

    def __init__(self, planner: Planner, steps: Sequence[Step]) -> None:
        self._planner = planner
        # Overwriting these in place is the net's own doing.
        self._aliases = {blob for step in steps for blob in step.aliases}
        # Of a blob that is written in place, only the last writer knows the final values.
        finals = {top: step.last_pass for step in steps for top in step.tops}
        self._tops = {
            top
            for top, record in finals.items()
            if record and top in record.outputs and top not in self._aliases
            if _differs(top, record.version, record.outputs[top])
        }

    def followed(self, step: Step) -> Iterator[Step]:
        """The step, or others for its layers whose backward pass follows the edits."""
        record = step.last_pass
        if not (record and self._touch(step, record) and all(map(_can_replay, step.calls))):
            yield step
        elif len(step.calls) > 1 and step.first < step.last:
            for part in replayed(self._planner, step.calls, record):
                yield from self.followed(part)
        elif step.calls[0].layer.gradient_from_top and len(step.calls) == 1:
            yield _FromTopStep(step, record, self._tops)
        else:
            layer, bottoms = step.calls[0].layer, step.calls[0].bottoms
            inputs = {
                blob: record.inputs[blob]
                for at, blob in enumerate(bottoms)
                if at in layer.remembered_bottoms or not self._is_edited(blob, step, record)
            }
            unlearned = (layer.blobs[at] for at in layer.unlearned_blobs)
            weights = {blob: record.weights[blob] for blob in unlearned if blob in record.weights}
            yield from replayed(
                self._planner, step.calls, replace(record, inputs=inputs, weights=weights)
            )

    def _is_edited(self, bottom: Blob, step: Step, record: Record) -> bool:
        is_intact = bottom not in step.tops and bottom not in self._aliases
        return is_intact and _differs(bottom, record.version, record.inputs[bottom])

    def _touch(self, step: Step, record: Record) -> bool:
        if not self._tops.isdisjoint(step.tops) and any(
            call.layer.gradient_from_top for call in step.calls
        ):
            return True
        return any(self._is_edited(blob, step, record) for blob in record.inputs) or any(
            _differs(blob, record.version, record.weights.get(blob)) for blob in step.weights
        )


def _can_replay(call: Call) -> bool:
    """Not if that would draw again, or move a state that is kept outside its blobs."""
    return call.layer.is_repeatable or bool(call.layer.statistics())


class _FromTopStep(Step):
    """The backward pass of a layer whose gradient Caffe works out from its top."""

    def __init__(self, step: Step, record: Record, edited: set[Blob]) -> None:
        super().__init__(step.calls)
        (bottom,), (top,) = self.bottoms, self.tops
        y = _now(top) if top in edited else record.outputs[top]
        self._y = y if isinstance(y, Tensor) else y.tensor()
        self._x = self._y if bottom is top else _now(bottom)

    def backward(self, keep: bool) -> None:
        if self.bottom_grads[0]:
            gradient, (grad,) = self.calls[0].layer.gradient_from_top, self.top_gradients()
            assert gradient
            self.bottoms[0].grad = None if grad is None else gradient(grad, self._x, self._y)
