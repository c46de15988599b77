"""Ways to run a function of `_foreach` operators, such as an update rule, on lists of tensors."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

from caffe_sd.backends import backends_for
from caffe_sd.backends.jit.lists import run_fused
from caffe_sd.tensors.runtime import Context

Tensors = list[Tensor]
#: Calls a function that works in place, with a list for each column. The function returns one of
#: its arguments, and the runner that column's number.
Runner = Callable[[Callable[..., Tensors], Sequence[Tensors]], int]

# Fewer values do not repay a kernel's call. torch spends on each tensor the time of so many more.
FEWEST_FUSED_VALUES, _VALUES_A_TENSOR = 1 << 19, 1 << 12
# A rule makes many passes over its tensors, so one that outgrows the CPU's cache is cut up.
_VALUES_IN_CACHE, _VALUES_A_PIECE = 1 << 21, 1 << 19


def runner_for(context: Context, sizes: Sequence[int]) -> Runner:
    """For tensors of these sizes. The two round differently, so a run must keep to one."""
    is_large = sum(sizes) + _VALUES_A_TENSOR * len(sizes) >= FEWEST_FUSED_VALUES
    has_kernels = any(backend.name == "jit.training" for backend in backends_for(context))
    return run_fused if is_large and has_kernels else run_in_pieces


def run_in_pieces(function: Callable[..., Tensors], columns: Sequence[Tensors]) -> int:
    for piece in _pieces(columns):
        returned = function(*piece)
    return next(at for at, column in enumerate(piece) if column is returned)


def _pieces(columns: Sequence[Tensors]) -> Iterator[list[Tensors]]:
    """The columns' small tensors together, and their large ones a piece at a time."""
    small = []
    for row in zip(*columns, strict=True):
        count = row[0].numel()
        if count > _VALUES_IN_CACHE and row[0].is_cpu and len({x.stride() for x in row}) == 1:
            flat = (x.as_strided((count,), (1,)).split(_VALUES_A_PIECE) for x in row)
            yield from ([[piece] for piece in pieces] for pieces in zip(*flat, strict=True))
        else:
            small.append(row)
    if small:
        yield [list(column) for column in zip(*small, strict=True)]
