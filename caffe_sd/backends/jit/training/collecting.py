"""A sweep over samples that lie in several tensors, as they do when dropping by sample.

Copying them together first would be a second pass over memory.
"""

import inspect
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor

from caffe_sd.backends.jit import tiles
from caffe_sd.backends.jit.compiler import Arguments, kernel
from caffe_sd.backends.jit.effects import Effect, Sums, tail_of
from caffe_sd.backends.jit.tracing import Array, Int, Words, address, as_int, segments, when
from caffe_sd.backends.jit.training.loading import Buffers, Sink, Source, Tensors
from caffe_sd.backends.jit.training.schedules import PROGRAMS_KEPT
from caffe_sd.backends.jit.training.sweeps import Sweep
from caffe_sd.engine.samples import MOST_PIECES, Pieces
from caffe_sd.proto.binary import Shape

_sweep = inspect.unwrap(tiles.sweep)


class _OfSample(Arguments):
    """The arguments of a sweep over some of one sample's pixels."""

    def __init__(self, outer: Arguments, ints: dict[str, Int], arrays: dict[str, Array]) -> None:
        super().__init__(outer.words)
        self.known, self._ints, self._arrays = outer.known, ints, arrays

    def int(self, name: str) -> Int:
        return self._ints.get(name) or super().int(name)

    def array(self, name: str, element: str = "float") -> Array:
        return self._arrays.get(name) or super().array(name, element)


@cache
def _columns(source: Source) -> tuple[str, ...]:
    return (source.name, *(effect.name for effect in source.effects if effect.name))


@kernel
def _collect(
    arguments: Arguments,
    tail: int,
    columns: tuple[str, ...],
    loading: tuple[Effect, ...],
    storing: tuple[Effect, ...],
    sums: Sums | None,
) -> None:
    """A piece's row of `table` has where its `columns` lie, and whether it needs `loading`."""
    first, count, pixels, channels = arguments.ints("first count pixels channels")
    table, piece_of, row_of = (Words(address(at)) for at in arguments.ints("table piece_of row_of"))
    if sums:
        sums.clear(arguments, tail)
    for sample, start, length in segments(first, count, pixels):
        piece = table.at(piece_of[sample] * (len(columns) + 1))
        # A sweep counts its offsets from the batch's first sample.
        shift = (row_of[sample] - sample) * pixels * channels
        arrays = {
            name: Array(address(piece[at])).at(0 if name == "norm" else shift)
            for at, name in enumerate(columns)
        }
        ints = {"first": sample * pixels + start, "count": length, "is_later": as_int(1)}
        own, is_pending = _OfSample(arguments, ints, arrays), piece[len(columns)] > 0
        for effects, applies in {(): ~is_pending, loading: is_pending}.items():
            with when(applies if loading else True):
                _sweep(own, tail, columns[0], effects + storing, sums, True)


@lru_cache(PROGRAMS_KEPT)
def _collecting(shape: Shape, threads: int, source: Source, sink: Sink) -> Sweep:
    program, columns = Sweep(shape, threads), _columns(source)
    bindings = Buffers(program, shape)
    bindings["pixels"] = shape[2] * shape[3]
    bindings["table"] = program.buffer("table", (MOST_PIECES, len(columns) + 1), torch.int64)
    for name in ("piece_of", "row_of"):
        bindings[name] = program.buffer(name, shape[:1], torch.int64)
    code = _collect(tail_of(shape[1]), columns, source.effects, sink.effects, sink.sums)
    program.over_pixels(code, bindings)
    return program


def _address(tensor: Tensor | None, name: str, shape: Shape) -> int:
    """The kernel gets it in a table, which `Program.run` cannot check."""
    assert tensor is not None and tensor.is_cpu and tensor.dtype is torch.float32, name
    if name == "norm":
        assert tensor.shape == (4, shape[1]) and tensor.is_contiguous()
    else:
        assert tensor.shape == shape and tensor.is_contiguous(memory_format=torch.channels_last)
    return tensor.data_ptr()


def collected(
    batch: Pieces,
    pieces: Sequence[tuple[Source, Tensors]],
    source: Source,
    sink: Sink,
    tensors: Tensors,
) -> tuple[Tensor, Tensor | None]:
    """As `swept`, on the batch's samples. Each of its pieces is loaded by `source`, or is plain."""
    columns, shape, rows = _columns(source), batch.shape, []
    for (own, parts), count in zip(pieces, batch.counts, strict=True):
        assert own is source or not own.effects
        addresses = [_address(parts[name], name, (count, *shape[1:])) for name in _columns(own)]
        rows.append([*addresses, *[0] * (len(columns) - len(addresses)), own is source])
    program = _collecting(shape, torch.get_num_threads(), source, sink)
    table = np.zeros((MOST_PIECES, len(columns) + 1), np.int64)
    table[: len(rows)] = rows
    arrays = {"table": table, "piece_of": batch.piece_of, "row_of": batch.row_of}
    tables = {name: torch.from_numpy(array) for name, array in arrays.items()}
    # Naming the pieces' tensors keeps them alive while the program waits in the backlog.
    held = {
        f"{name}_of_{at}": x for at, (_, parts) in enumerate(pieces) for name, x in parts.items()
    }
    return program.store(shape, {**tensors, **tables, **held})
