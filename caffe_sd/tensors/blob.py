"""Blob: a value and its gradient, as tensors for the engine and NumPy views for the user."""

import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, Protocol, SupportsInt

import numpy as np
import torch
from torch import Tensor

from caffe_sd.proto.binary import Array, Shape, describe
from caffe_sd.support.errors import CaffeError, require
from caffe_sd.tensors.backlog import backlog

MAX_AXES = 32
MAX_COUNT = 2**31 - 1
_CPU = torch.device("cpu")


def check_shape(shape: Shape) -> None:
    require(len(shape) <= MAX_AXES, f"a blob has {len(shape)} axes; the limit is {MAX_AXES}")
    if min(shape, default=0) < 0:
        raise CaffeError(f"a blob cannot have the shape {describe(shape)}")
    if math.prod(filter(None, shape)) > MAX_COUNT:
        raise CaffeError(
            f"a blob of shape {describe(shape)} is too large; the limit is {MAX_COUNT} values"
        )


class Observer(Protocol):
    def before_access(self, memory: "Memory", is_viewed: bool) -> None: ...


class Private(Protocol):
    """A value in a form of a back end's own, perhaps not yet computed."""

    def tensor(self) -> Tensor: ...


Held = Tensor | Private
#: Gives a number that is greater than every version so far.
new_version = itertools.count().__next__


def _fitted(tensor: Tensor, shape: Shape) -> Tensor | None:
    """The first values in C order, or None if there are too few."""
    if tensor.shape == shape:
        return tensor
    backlog.close()
    spare = tensor.numel() - math.prod(shape)
    if spare < 0:
        return None
    return (tensor.reshape(-1)[:-spare] if spare else tensor).reshape(shape)


class Host(NamedTuple):
    """One flat array, in the forms that are quick for torch, NumPy and a kernel."""

    tensor: Tensor
    floats: memoryview
    address: int


class Memory:
    """Values that live in a tensor of any layout and device, or in a flat array on the host.

    The host copy is the truth from the moment a view is handed out until the last view dies:
    reads come from it and writes go into it, so a kept view behaves as it does in Caffe. With no
    view alive, tensors pass through untouched.

    Only a parameter's tensor is ever changed in place. Any other may be shared between blobs and
    autograd, so it is copied on its way to and from the host.
    """

    def __init__(self, device: torch.device, is_parameter: bool = False) -> None:
        self.device = device
        self.is_parameter = is_parameter
        #: Nothing else holds the tensor, so its reader may overwrite it.
        self.is_owned = False
        #: Stands for the values until they are overwritten, released or viewed.
        self.private: Private | None = None
        # The layout to give values that come from the host.
        self.layout = torch.preserve_format
        self.tensor: Tensor | None = None
        # Makes the first values when they are first needed, which loading weights may pre-empt.
        self.fill: Callable[[], Tensor] | None = None
        self._host: Host | None = None
        self._view: weakref.ref[Array] | None = None
        # Grows whenever a parameter may have changed, or the user may have edited the values.
        self.version = new_version()
        self._observers: list[weakref.ref[Observer]] = []

    def observe(self, observer: Observer) -> None:
        alive = [ref for ref in self._observers if ref() not in (None, observer)]
        self._observers = [*alive, weakref.ref(observer)]

    def announce(self, is_viewed: bool = False) -> None:
        """Comes before a view is handed out, a missing value is read, or a parameter changes."""
        for ref in self._observers:
            if observer := ref():
                observer.before_access(self, is_viewed)
        self.version = new_version()

    @property
    def is_viewed(self) -> bool:
        return self._live_view() is not None

    def on_host(self, count: int) -> Host | None:
        """The flat array, if that is the truth and has room for `count`. Only views share it."""
        host = self._host
        return host if host and len(host.floats) >= count else None

    def _live_view(self) -> Array | None:
        return self._view() if self._view else None

    def read(self, shape: Shape) -> Tensor | None:
        """The values, or None if they are all zeros that nobody has set."""
        tensor = self.tensor
        if tensor is None and self.private is not None:
            backlog.close()
            tensor = self.tensor = self.private.tensor()
        if tensor is not None:
            return tensor if tensor.shape == shape else _fitted(tensor, shape)
        if self._host is not None:
            values = _fitted(self._host.tensor, shape)
            if values is not None and self.is_viewed:
                self.version = new_version()
                return values.to(self.device, copy=not self.is_parameter)
            self.upload(values)
        elif self.fill is not None:
            self.upload(_fitted(self.fill(), shape))
        elif self._observers:
            self.announce()
        return self.tensor

    def upload(self, values: Tensor | None) -> None:
        if values is None:
            return
        layout = self.layout if values.dim() == 4 else torch.preserve_format
        self.write(values.to(self.device, memory_format=layout))

    def write(self, tensor: Tensor | None, is_owned: bool = False) -> None:
        """Replaces the values; None stands for zeros."""
        self.fill, self.private, self.is_owned = None, None, False
        if self._host is not None and self.is_viewed:
            backlog.close()
            host = self._host.tensor
            self.version = new_version()
            if tensor is None:
                host.zero_()
                return
            if tensor.numel() <= len(host):
                host[: tensor.numel()].view(tensor.shape).copy_(tensor)
                return
        self.tensor, self._host, self._view = tensor, None, None
        self.is_owned = is_owned and tensor is not None

    def hold(self, value: Private) -> None:
        """Replaces the values with `value.tensor()`, which is not asked for until it is needed."""
        if self._host is not None and self.is_viewed:
            backlog.close()
            self.write(value.tensor())
        else:
            self.write(None)
            self.private = value

    def release(self) -> None:
        """Frees the values unless the user is looking at them."""
        self.tensor = self.private = self.fill = None
        self.is_owned = False
        if self._host is not None and not self.is_viewed:
            self._host = None

    def array(self, shape: Shape) -> Array:
        self.announce(is_viewed=True)
        count = math.prod(shape)
        if self._host is None or len(self._host.floats) < count:
            tensor, self._view = self.read(shape), None
            if tensor is None:
                tensor = torch.zeros(count)
            elif self.is_parameter:
                tensor = tensor.cpu().reshape(-1)
            else:
                tensor = torch.empty(shape).copy_(tensor).view(-1)
            self.tensor = self.private = self.fill = None
            self.is_owned = False
            self._host = Host(tensor, tensor.numpy().data, tensor.data_ptr())
        flat = self._view() if self._view else None
        if flat is None:
            # Every slice of `flat` keeps it alive, so this one reference tracks them all.
            flat = np.frombuffer(self._host.floats, np.float32)
            self._view = weakref.ref(flat)
        return (flat if len(flat) == count else flat[:count]).reshape(shape)

    def resize(self, old: Shape, new: Shape) -> None:
        """Keeps the flat contents if they fit in what is allocated, as Blob::Reshape does."""
        count = math.prod(new)
        if self.is_parameter:
            self.announce()
        if self.tensor is not None or self.fill or self.private:
            self.write(self.read(new) if count <= math.prod(old) else None)
        if self._host is not None and len(self._host.floats) < math.prod(new):
            self._host = self._view = None


class Blob:
    """An array that flows between layers, or a parameter, with its gradient."""

    __slots__ = ("gradients", "origin", "shape", "values")

    def __init__(
        self, shape: Shape = (), device: torch.device = _CPU, is_parameter: bool = False
    ) -> None:
        self.shape = shape
        self.values = Memory(device, is_parameter)
        self.gradients = Memory(device)
        #: For the top of a Split, Reshape or the like: the bottom, whose memory it is in Caffe.
        self.origin: Blob | None = None

    def __repr__(self) -> str:
        return f"Blob({self.shape})"

    def __reduce__(self) -> tuple[object, ...]:
        """A copy is on the CPU, and belongs to no net."""
        grad = self.grad
        diff = None if grad is None else grad.float().cpu().numpy()
        return _blob_of, (self.to_numpy(), diff, self.values.is_parameter)

    @property
    def owner(self) -> "Blob":
        """The blob whose memory the user sees through this one."""
        origin = self.origin
        return self if origin is None or origin.count != self.count else origin.owner

    def follow_owner(self) -> Memory:
        """Takes the owner's values when they are next needed, and returns its memory.

        A pass hands the owner's tensor on, so this is needed only where the user steps in.
        """
        owner = self.owner
        if owner is not self:
            self.values.write(None)
            self.values.fill = lambda: owner.tensor
        return owner.values

    @property
    def data(self) -> Array:
        """The values, as a writable float32 view in C order. The next pass overwrites it."""
        return (self.follow_owner() if self.origin else self.values).array(self.shape)

    @data.setter
    def data(self, values: Array) -> None:
        self.data[...] = values

    @property
    def diff(self) -> Array:
        """The gradient, as a view like `data`."""
        return self.gradients.array(self.shape)

    @diff.setter
    def diff(self, values: Array) -> None:
        self.diff[...] = values

    @property
    def tensor(self) -> Tensor:
        """The values on the net's device, in whatever layout is fast."""
        tensor = self.values.read(self.shape)
        if tensor is None:
            tensor = torch.zeros(self.shape, device=self.values.device)
            self.values.write(tensor)
        return tensor

    @tensor.setter
    def tensor(self, tensor: Tensor) -> None:
        if tensor.shape != self.shape:
            shape = tuple(tensor.shape)
            self.gradients.resize(self.shape, shape)
            self.shape = shape
        if self.values.is_parameter:
            self.values.announce()
        self.values.write(tensor)

    def changed_in_place(self, tensor: Tensor) -> None:
        """Follows a change to a parameter's `tensor`, which a view that is out must see."""
        if self.values.tensor is None:
            self.tensor = tensor

    @property
    def held(self) -> Held:
        """The values as they are, so that a private value stays private."""
        return self.values.private or self.tensor

    @held.setter
    def held(self, value: Held) -> None:
        if isinstance(value, Tensor):
            self.tensor = value
        else:
            self.values.hold(value)

    @property
    def grad(self) -> Tensor | None:
        """The gradient on the net's device; None stands for zeros."""
        return self.gradients.read(self.shape)

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        self.gradients.write(grad)

    def to_numpy(self) -> Array:
        """The values for reading only. Unlike `data`, this does not track later passes."""
        return self.owner.tensor.float().cpu().contiguous().numpy().reshape(self.shape)

    def assign(self, values: Array) -> None:
        """Copies in values of the blob's own shape."""
        memory = self.follow_owner()
        memory.announce()
        if not memory.is_parameter and (host := memory.on_host(self.count)):
            np.frombuffer(host.floats, np.float32, self.count).reshape(self.shape)[...] = values
            return
        tensor = torch.empty(self.shape)
        tensor.numpy()[...] = values
        memory.upload(tensor)

    def reshape(self, *sizes: SupportsInt) -> None:
        shape = tuple(map(int, sizes))
        if shape != self.shape:
            check_shape(shape)
            self.values.resize(self.shape, shape)
            self.gradients.resize(self.shape, shape)
            self.shape = shape

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def _legacy_size(self, axis: int) -> int:
        require(len(self.shape) <= 4, "num, channels, height and width need at most four axes")
        return self.shape[axis] if axis < len(self.shape) else 1

    @property
    def num(self) -> int:
        return self._legacy_size(0)

    @property
    def channels(self) -> int:
        return self._legacy_size(1)

    @property
    def height(self) -> int:
        return self._legacy_size(2)

    @property
    def width(self) -> int:
        return self._legacy_size(3)


def _blob_of(data: Array, diff: Array | None, is_parameter: bool) -> Blob:
    blob = Blob(data.shape, is_parameter=is_parameter)
    blob.assign(data)
    blob.grad = None if diff is None else torch.tensor(diff)
    return blob


class BlobVec(list[Blob]):
    """A list of blobs that can grow by a parameter."""

    def __init__(self, blobs: Iterable[Blob] = (), device: torch.device | None = None) -> None:
        super().__init__(blobs)
        self._device = device or torch.device("cpu")

    def add_blob(self, *sizes: SupportsInt) -> None:
        self.append(Blob(device=self._device, is_parameter=True))
        self[-1].reshape(*sizes)


@contextmanager
def standing_in(
    blobs: Iterable[Blob], weights: Mapping[Blob, Tensor] | None = None
) -> Iterator[None]:
    """Gives the blobs empty memories for a while, and some parameters other `weights`.

    A parameter among the blobs keeps its values.
    """
    weights = weights or {}
    saved = [(b, b.shape, b.values, b.gradients, b.origin) for b in {*blobs, *weights}]
    gradients = {blob.gradients: Memory(blob.values.device) for blob, *_ in saved}  # some share
    for blob, _, values, memory, _ in saved:
        if blob in weights or not values.is_parameter:
            blob.values = Memory(values.device, values.is_parameter)
            blob.values.write(weights.get(blob))
        blob.gradients, blob.origin = gradients[memory], None
    try:
        yield
    finally:
        for blob, *state in saved:
            blob.shape, blob.values, blob.gradients, blob.origin = state  # type: ignore[assignment]
