"""The loop over steps, in each direction."""

from collections.abc import Callable, Sequence
from typing import NoReturn

import torch
from torch import Tensor

from caffe_sd.engine.steps import Step
from caffe_sd.graph.wiring import Node
from caffe_sd.support.errors import CaffeError
from caffe_sd.support.user_code import is_users
from caffe_sd.tensors.backlog import backlog

Hook = Callable[[Step], None]


def run_forward(
    steps: Sequence[Step],
    before: Sequence[Hook] = (),
    after: Sequence[Hook] = (),
    may_wait: bool = False,
) -> Tensor | float:
    """Returns the steps' loss. Hidden blobs are freed once they are read.

    With `may_wait`, no hook looks at values or at the clock, so kernels may join the backlog.
    """
    loss: Tensor | float = 0.0
    unfinished: dict[type[Step], list[Step]] = {}
    try:
        for step in steps:
            backlog.open_if(may_wait and step.lets_kernels_wait)
            for hook in before:
                hook(step)
            try:
                for call in step.calls if step.follows_shapes else ():
                    call.fit_shapes()
                call = step.calls[0]
                if is_open := step.gate.is_open:
                    step.forward(step.records)
            except Exception as error:
                _blame(call.node, error)
            if step.is_unfinished:
                unfinished.setdefault(type(step), []).append(step)
            for alias in step.aliases if is_open else ():
                alias.tensor = step.tops[0].tensor.reshape(alias.shape)
            for top, weight in step.losses:
                loss = loss + weight * top.tensor.sum(dtype=torch.float32)
            for blob in step.spent:
                blob.values.release()
            for hook in after:
                hook(step)
    finally:
        backlog.close()
    for kind, group in unfinished.items():
        kind.finish(group)
    return loss


def run_backward(
    steps: Sequence[Step],
    keep: bool,
    before: Sequence[Hook] = (),
    after: Sequence[Hook] = (),
    may_wait: bool = False,
) -> None:
    """Without `keep`, the gradients of hidden blobs are freed once they are read."""
    try:
        for step in reversed(steps):
            backlog.open_if(may_wait and step.lets_kernels_wait)
            for hook in before:
                hook(step)
            try:
                if not step.gate.is_open:
                    for blob in step.bottoms:
                        blob.grad = None
                elif step.needs_backward:
                    step.backward(keep)
            except Exception as error:
                _blame(step.calls[0].node, error)
            for blob in () if keep else step.spent_gradients:
                blob.gradients.release()
            for hook in after:
                hook(step)
    finally:
        backlog.close()


class _LayerError(CaffeError):
    """Already names its layer."""


def _blame(node: Node, error: Exception) -> NoReturn:
    if isinstance(error, _LayerError):
        raise error
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
        raise _LayerError(
            f"{node}: out of memory. Lower batch_size, and raise iter_size to keep the "
            "effective batch"
        ) from error
    if is_users(error):
        raise error
    raise _LayerError(f"{node}: {error}") from error
