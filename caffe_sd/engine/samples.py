"""Running some layers on only some of a batch's samples.

`Take` hands them the chosen rows, and `Put` lays their result over a whole batch. Each is the
other's backward pass. Neither moves any values: a batch becomes a list of where each sample lies,
and its reader collects them. So a residual block costs at most one copy in each direction.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from caffe_sd.engine.calls import Call, Gate
from caffe_sd.engine.steps import Step
from caffe_sd.layers.base import Layer
from caffe_sd.proto.binary import Shape, describe
from caffe_sd.support.errors import require
from caffe_sd.tensors.backlog import backlog
from caffe_sd.tensors.blob import Blob, Held, Memory

Indices = NDArray[np.int64]

#: A single sample keeps its whole piece in memory, so at this many they are copied together.
MOST_PIECES = 16


class Subset(Gate):
    """The samples that some layers run on. It is shut when there are none."""

    def __init__(self) -> None:
        #: What the blobs behind it would hold, if every sample were chosen.
        self.whole_shapes: dict[Blob, Shape] = {}
        self.count = 0
        self.rows: Indices = np.arange(0)
        self._draw: Callable[[int], Indices] = np.arange

    @contextmanager
    def planning(self) -> Iterator[None]:
        """Back ends choose by shape, and their choice must not depend on the last draw."""
        shapes = {blob: blob.shape for blob in self.whole_shapes}
        for blob, shape in self.whole_shapes.items():
            blob.shape = shape
        try:
            yield
        finally:
            for blob, shape in shapes.items():
                blob.shape = shape

    def draw_with(self, draw: Callable[[int], Indices]) -> None:
        """`draw(count)` gives the ascending rows. It waits until a pass shows the batch's size."""
        self._draw, self.count = draw, -1

    def fit(self, count: int) -> None:
        if count != self.count:
            self.count, self.rows = count, self._draw(count)
            self.is_open = len(self.rows) > 0


def _flat(held: Held) -> Tensor:
    """One row a sample; an image's is channels-last."""
    tensor = held if isinstance(held, Tensor) else held.tensor()
    return (tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor).reshape(len(tensor), -1)


@dataclass(slots=True, eq=False)
class Pieces:
    """A batch whose sample i is row `row_of[i]` of `pieces[piece_of[i]]`. The newest is last."""

    shape: Shape
    pieces: list[Held]
    #: How many samples each piece has.
    counts: list[int]
    piece_of: Indices
    row_of: Indices

    @classmethod
    def of(cls, held: Held, shape: Shape) -> "Pieces":
        if isinstance(held, cls):
            return held
        return cls(shape, [held], [shape[0]], np.zeros(shape[0], np.int64), np.arange(shape[0]))

    @classmethod
    def zeros(cls, shape: Shape, device: torch.device) -> "Pieces":
        first = np.zeros(shape[0], np.int64)
        return cls(shape, [torch.zeros(1, *shape[1:], device=device)], [1], first, first)

    def overlaid(self, rows: Indices, values: Held) -> "Pieces":
        if len(self.pieces) == MOST_PIECES:
            return Pieces.of(self.tensor(), self.shape).overlaid(rows, values)
        piece_of, row_of = self.piece_of.copy(), self.row_of.copy()
        piece_of[rows], row_of[rows] = len(self.pieces), np.arange(len(rows))
        pieces, counts = [*self.pieces, values], [*self.counts, len(rows)]
        if len(used := np.bincount(piece_of).nonzero()[0]) < len(pieces):
            pieces, counts = [pieces[at] for at in used], [counts[at] for at in used]
            piece_of = used.searchsorted(piece_of)
        return Pieces(self.shape, pieces, counts, piece_of, row_of)

    def taken(self, rows: Indices) -> "Pieces":
        shape = (len(rows), *self.shape[1:])
        return Pieces(shape, self.pieces, self.counts, self.piece_of[rows], self.row_of[rows])

    def tensor(self) -> Tensor:
        backlog.close()
        # Most rows are the newest piece's. The other places get its first row, which stays cached.
        last, newest = len(self.pieces) - 1, _flat(self.pieces[-1])
        picks = torch.from_numpy(np.where(self.piece_of == last, self.row_of, 0))
        out = newest.index_select(0, picks.to(newest.device))
        for at, piece in enumerate(self.pieces[:last]):
            if len(places := np.flatnonzero(self.piece_of == at)):
                _copy_rows(out, places, _flat(piece), self.row_of[places])
        if len(shape := self.shape) == 4:
            return out.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2)
        return out.view(shape)


def _copy_rows(out: Tensor, places: Indices, source: Tensor, rows: Indices) -> None:
    if out.is_cpu and out.dtype == source.dtype == torch.float32:
        # torch would copy them twice, and the second time a value at a time.
        target, values = out.numpy(), source.numpy()
        for place, row in zip(places.tolist(), rows.tolist(), strict=True):
            target[place] = values[row]
    else:
        out[places] = source[rows].to(out.dtype)


def _held(memory: Memory, shape: Shape) -> Pieces:
    held = memory.private or memory.read(shape)
    return Pieces.zeros(shape, memory.device) if held is None else Pieces.of(held, shape)


class Rows(Layer):
    """Stands in a call for `Take` or `Put`."""

    def __init__(self, beside: Layer, subset: Subset) -> None:
        super().__init__(beside.param, beside.context)
        self.subset = subset

    @property
    def is_repeatable(self) -> bool:
        return False


class _RowStep(Step):
    follows_shapes = False
    minds_backlog = True

    def __init__(self, call: Call) -> None:
        super().__init__([call])
        assert isinstance(call.layer, Rows)
        self.subset = call.layer.subset


class Take(_RowStep):
    """Its first top is the chosen rows. A second is the whole batch, for `Put` to lay them over."""

    def forward(self, record: bool) -> None:
        (whole,), (part, *rest), subset = self.bottoms, self.tops, self.subset
        subset.fit(whole.shape[0])
        pieces = _held(whole.values, whole.shape)
        for blob in self.tops:
            blob.values.release()
            blob.gradients.release()
        # Layers behind a shut gate still follow their shapes, which an empty batch would break.
        part.reshape(max(len(subset.rows), 1), *whole.shape[1:])
        if subset.is_open:
            part.held = pieces.taken(subset.rows)
        for blob in rest:
            blob.reshape(*whole.shape)
            blob.held = pieces

    def backward(self, keep: bool) -> None:
        (whole,), (part, *rest) = self.bottoms, self.tops
        if rest:
            pieces = _held(rest[0].gradients, whole.shape)
        else:
            pieces = Pieces.zeros(whole.shape, whole.values.device)
        if self.subset.is_open:
            grad = part.gradients.private or part.grad
            if grad is None:
                grad = torch.zeros(part.shape, device=part.values.device)
            pieces = pieces.overlaid(self.subset.rows, grad)
        whole.gradients.hold(pieces)


class Put(_RowStep):
    """Lays its first bottom over the chosen rows of its second, or of zeros."""

    def forward(self, record: bool) -> None:
        (part, *rest), (whole,), subset = self.bottoms, self.tops, self.subset
        shape = (subset.count, *part.shape[1:])
        require(
            part.shape[:1] == (max(len(subset.rows), 1),),
            f"its branch got {len(subset.rows)} samples, but gave {describe(part.shape)}",
        )
        pieces = _held(rest[0].values, shape) if rest else Pieces.zeros(shape, whole.values.device)
        whole.reshape(*shape)
        whole.held = pieces.overlaid(subset.rows, part.held) if subset.is_open else pieces

    def backward(self, keep: bool) -> None:
        (part, *rest), (whole,) = self.bottoms, self.tops
        pieces = _held(whole.gradients, whole.shape)
        if self.subset.is_open:
            part.gradients.hold(pieces.taken(self.subset.rows))
        if rest and self.bottom_grads[1]:
            rest[0].gradients.hold(pieces)
