"""Stand-ins for a GPU: CUDA graphs imitated on any device, and a watch for work on the host."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_HOST_READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
aten = torch.ops.aten


def tensors_in(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def check_stays_on_device(operator, args, kwargs, may_upload):
    """Fails where a GPU would wait for the host, or be given a host tensor."""
    tensors = tensors_in(args, kwargs)
    devices = {tensor.device.type for tensor in tensors if tensor.dim() or not tensor.is_cpu}
    is_gather = operator is aten.index.Tensor and all(t.dtype == torch.int64 for t in tensors[1:])
    is_on_host = may_upload and devices <= {"cpu"}
    assert is_gather or is_on_host or _HOST_READS.isdisjoint(operator.tags), f"{operator} reads"
    assert len(devices) < 2, f"{operator} mixes devices"
    if not may_upload:
        assert operator is not aten.lift_fresh.default or not args[0].dim(), "a list is uploaded"
        target = torch.device(kwargs.get("device") or "cpu").type
        assert (
            operator is not aten._to_copy.default or "device" not in kwargs or devices <= {target}
        )


class HostWatch(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        check_stays_on_device(operator, args, kwargs or {}, may_upload=True)
        return operator(*args, **(kwargs or {}))


def _written(operator, args, kwargs):
    arguments = operator._schema.arguments
    given = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
    marked = [given.get(a.name) for a in arguments if a.alias_info and a.alias_info.is_write]
    return tensors_in(marked)


def _spoil(tensors):
    for tensor in tensors:
        if tensor.is_floating_point() and 0 not in tensor.stride():
            tensor.data.fill_(torch.nan)


class _Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.made, self.changed = [], [], []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        check_stays_on_device(operator, args, kwargs, may_upload=False)
        assert torch.Tag.nondeterministic_seeded not in operator.tags, f"{operator} draws"
        written = _written(operator, args, kwargs)
        self.changed += [(tensor.data, tensor.clone()) for tensor in written]
        result = operator(*args, **kwargs)
        if not (operator.is_view or operator is aten._unsafe_view.default):
            made = [] if written else tensors_in(result)
            self.made += made
            # Like kernels, replays leave autograd's version counters alone.
            raw = tree_map_only(torch.Tensor, lambda tensor: tensor.data, (args, kwargs))
            self.calls.append((operator, *raw, made))
        return result


class Recorder:
    """Like the real one, it runs no Python in a replay, uses the recorded addresses, leaves a
    recording without effect, and lets a replay spoil what later recordings made."""

    replays = 0

    def __init__(self, device):
        self._made = []

    def record(self, work):
        with _Recording() as recording:
            work()
        for tensor, before in reversed(recording.changed):
            tensor.copy_(before)
        _spoil(recording.made)
        start = len(self._made)
        self._made += recording.made

        @torch.no_grad()
        def replay():
            Recorder.replays += 1
            _spoil(self._made[start:])
            with torch.autocast("cpu", enabled=False):
                for operator, args, kwargs, made in recording.calls:
                    results = tensors_in(operator(*args, **kwargs))
                    for tensor, result in zip(made, results, strict=False):
                        tensor.data.copy_(result)

        return replay
