"""From gradients to new weights: clip, normalise, regularise, apply the rule."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

import torch
from torch import Tensor

from caffe_sd.backends.lists import Tensors, runner_for
from caffe_sd.engine.assembly import Learnable
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.binary import Array, StoredBlob
from caffe_sd.solver.rules import RULES
from caffe_sd.support.errors import misspelling, require
from caffe_sd.support.logs import logger
from caffe_sd.tensors.runtime import Context


def check_rule(settings: pb.SolverParameter) -> None:
    kind = settings.type
    require(kind in RULES, f'unknown solver type "{kind}"{misspelling(kind, RULES)}')
    require(RULES[kind].takes_momentum or not settings.momentum, f"{kind} takes no momentum")
    betas = ["momentum", "momentum2"]
    for name in {"RMSProp": ["rms_decay"], "Adam": betas, "AdamW": betas}.get(kind, []):
        require(0 <= getattr(settings, name) < 1, f"{kind} needs {name} in [0, 1)")
    require(
        settings.regularization_type in ("L1", "L2"),
        f'regularization_type must be "L1" or "L2", not "{settings.regularization_type}"',
    )


def _own_gradients(group: Sequence[Learnable], weights: Tensors) -> Tensors:
    """Tensors that may be overwritten. Those that something else may hold are copied."""
    found = [one.blob.grad for one in group]
    grads = [weight if grad is None else grad for grad, weight in zip(found, weights, strict=True)]
    # One operator makes all the copies, and the zeros that a missing gradient stands for.
    if made := [at for at, one in enumerate(group) if not one.blob.gradients.is_owned]:
        factors = [float(found[at] is not None) for at in made]
        copies = torch._foreach_mul([grads[at] for at in made], factors)
        for at, copy in zip(made, copies, strict=True):
            grads[at] = copy
    return grads


class Updater:
    def __init__(
        self, settings: pb.SolverParameter, learnables: Sequence[Learnable], context: Context
    ) -> None:
        self.settings, self._stays_on_device = settings, context.capture
        self.rule = RULES[settings.type]
        self.learnables = learnables
        self._history: dict[Learnable, list[Tensor]] = {}
        self._by_multipliers: dict[tuple[float, float], list[Learnable]] = defaultdict(list)
        for learnable in learnables:
            self._by_multipliers[learnable.spec.lr_mult, learnable.spec.decay_mult].append(
                learnable
            )
        self._runners = {
            multipliers: runner_for(context, [one.blob.count for one in group])
            for multipliers, group in self._by_multipliers.items()
        }

    def apply(self, rate: float, iteration: int, layers: Collection[int] | None) -> None:
        """Updates the parameters of `layers`, or all. The rest keep weights and history as is."""
        scale = self._clipping_scale() / self.settings.iter_size
        for (lr_mult, decay_mult), group in self._by_multipliers.items():
            group = [one for one in group if one.is_used_by(layers)] if lr_mult else []
            if group:
                decay = self.settings.weight_decay * decay_mult
                move = partial(self._move, scale, decay, rate * lr_mult, iteration)
                self._update(group, partial(self._runners[lr_mult, decay_mult], move))

    def _clipping_scale(self) -> Tensor | float:
        limit = self.settings.clip_gradients
        if limit < 0:
            return 1
        grads = [grad for one in self.learnables if (grad := one.blob.grad) is not None]
        if not grads:
            return 1
        total = torch.stack(torch._foreach_norm(grads)).norm()
        if self._stays_on_device:
            return torch.where(total > limit, limit / total, 1)
        if not (norm := float(total)) > limit:
            return 1
        logger.info(
            "Gradient clipping: scaling down gradients (L2 norm %g > %g) by scale factor %g",
            *(norm, limit, limit / norm),
        )
        return limit / norm

    def _update(self, group: list[Learnable], move: Callable[[list[Tensors]], int]) -> None:
        for one in group:
            one.blob.values.announce()
        weights = [one.blob.tensor for one in group]
        grads = _own_gradients(group, weights)
        histories = [list(kind) for kind in zip(*map(self._history_of, group), strict=True)]
        columns = [weights, grads, *histories]
        updates = columns[move(columns)]
        for one, weight, update in zip(group, weights, updates, strict=True):
            one.blob.changed_in_place(weight)
            one.blob.grad = update  # as in Caffe

    def _move(
        self, scale: Tensor | float, decay: float, rate: float, iteration: int, *columns: Tensors
    ) -> Tensors:
        w, g, *h = columns
        if isinstance(scale, Tensor) or scale != 1:
            torch._foreach_mul_(g, scale)
        if not self.rule.decays_apart:
            self._add_decay(g, w, decay)
        u = self.rule.update(self.settings, rate, iteration + 1, g, *h)
        if self.rule.decays_apart:
            self._add_decay(u, w, rate * decay)
        torch._foreach_sub_(w, u)
        return u

    def _add_decay(self, to: Tensors, w: Tensors, decay: float) -> None:
        if decay:
            is_l1 = self.settings.regularization_type == "L1"
            torch._foreach_add_(to, torch._foreach_sign(w) if is_l1 else w, alpha=decay)

    def _history_of(self, learnable: Learnable) -> list[Tensor]:
        if learnable not in self._history:
            like = learnable.blob.tensor
            self._history[learnable] = [torch.zeros_like(like) for _ in range(self.rule.histories)]
        return self._history[learnable]

    def _in_file_order(self) -> list[Tensor]:
        sets = range(self.rule.histories)
        return [self._history_of(one)[at] for at in sets for one in self.learnables]

    def history(self) -> list[Array]:
        return [tensor.cpu().contiguous().numpy() for tensor in self._in_file_order()]

    def restore(self, stored: Sequence[StoredBlob]) -> None:
        tensors = self._in_file_order()
        require(
            len(stored) == len(tensors),
            f"it has {len(stored)} history blobs, but this net and solver type need {len(tensors)}",
        )
        for tensor, blob in zip(tensors, stored, strict=True):
            tensor.copy_(torch.tensor(blob.shaped(tuple(tensor.shape))))
