"""Runs a function that is written with torch's `_foreach` operators as a single kernel.

The function is first called on symbols, which note its arithmetic. Its numbers become arguments,
so a new learning rate needs no new kernel. Each value then goes through memory once.
"""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from caffe_sd.backends.jit.compiler import Arguments, kernel
from caffe_sd.backends.jit.programs import FIRST, Bindings, Program
from caffe_sd.backends.jit.target import LINE, lanes
from caffe_sd.backends.jit.tracing import (
    Array,
    Index,
    Variable,
    Vec,
    Words,
    address,
    as_int,
    fma,
    least,
    loop,
    most,
    select,
)
from caffe_sd.backends.jit.training.schedules import PROGRAMS_KEPT, threads_for

_ARITHMETIC: dict[str, Callable[..., Vec]] = {
    "add": lambda x, y, factor: fma(y, factor, x),
    "sub": lambda x, y, factor: fma(-y, factor, x),
    "mul": operator.mul,
    "div": operator.truediv,
    "addcmul": lambda x, y, z, factor: fma(y * factor, z, x),
    "lerp": lambda x, y, share: fma(y, share, x * (1 - share)),
    "copy": lambda _, y: y,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, 0)),
}
_FACTORS = {"add": "alpha", "sub": "alpha", "addcmul": "value"}


class _Formula(NamedTuple):
    """Values are numbered: the columns from 0, then each operation's result; numbers below 0."""

    operations: tuple[tuple[str, tuple[int, ...]], ...]
    numbers: int
    #: The value that each column ends with.
    results: tuple[int, ...]


class _Notes:
    def __init__(self, columns: int) -> None:
        self.columns = [[_Symbol(self, at)] for at in range(columns)]
        self.operations: list[tuple[str, tuple[int, ...]]] = []
        self.numbers: list[float] = []

    def note(self, name: str, operands: Sequence[Any]) -> int:
        self.operations.append((name, tuple(map(self._value_of, operands))))
        return len(self.columns) + len(self.operations) - 1

    def _value_of(self, operand: "list[_Symbol] | float") -> int:
        if isinstance(operand, list):
            return operand[0].value
        self.numbers.append(operand)
        return -len(self.numbers)

    def formula(self) -> _Formula:
        results = tuple(column[0].value for column in self.columns)
        return _Formula(tuple(self.operations), len(self.numbers), results)


class _Symbol:
    """In a list, it stands for all the tensors of a column."""

    def __init__(self, notes: _Notes, value: int) -> None:
        self.notes, self.value = notes, value

    @classmethod
    def __torch_function__(
        cls, function: Any, _: object, operands: Sequence[Any], named: dict[str, Any] | None = None
    ) -> "list[_Symbol]":
        name, (first,) = function.__name__.removeprefix("_foreach_").rstrip("_"), operands[0]
        factor = [(named or {}).get(_FACTORS[name], 1)] if name in _FACTORS else []
        value = first.notes.note(name, [*operands, *factor])
        if not function.__name__.endswith("_"):
            return [cls(first.notes, value)]
        first.value = value
        return [first]


@kernel
def _apply(arguments: Arguments, formula: _Formula) -> None:
    """Covers one part of all tensors, laid end to end. `table` has the values in a part, and
    then a row for each tensor: its size, and its address in each column."""
    table, width = Words(address(arguments.int("table"))), len(formula.results)
    numbers = [arguments.array("numbers").splat(at) for at in reversed(range(formula.numbers))]

    def compute(columns: list[Array], at: Index, count: int) -> None:
        values = [column.load(at, count) for column in columns]
        for name, operands in formula.operations:
            values.append(_ARITHMETIC[name](*((numbers if n < 0 else values)[n] for n in operands)))
        for number, (column, result) in enumerate(zip(columns, formula.results, strict=True)):
            if result != number:
                column.store(at, values[result], count)

    share, passed = table[0], Variable(as_int(0))
    for number in loop(arguments.int("rows")):
        row, start = (
            table.at(number * (width + 1) + 1),
            arguments.int("part") * share - passed.value,
        )
        low, high = (most(least(start + side, row[0]), 0) for side in (0, share))
        columns = [Array(address(row[at + 1])) for at in range(width)]
        whole = high - (high - low) % lanes()
        for at in loop(whole, lanes(), low):
            compute(columns, at, lanes())
        for at in loop(high, 1, whole):
            compute(columns, at, 1)
        # Rounded up, so that parts meet at the start of a line.
        passed.value += (row[0] + (LINE - 1)) // LINE * LINE


@lru_cache(PROGRAMS_KEPT)
def _program(formula: _Formula, rows: int, parts: int) -> Program:
    program = Program(parts)
    table = program.buffer("table", (1 + rows * (len(formula.results) + 1),), torch.int64)
    numbers = program.buffer("numbers", (formula.numbers,))
    bindings: Bindings = {"table": table, "numbers": numbers, "rows": rows, "part": FIRST}
    program.launch(parts, 1, parts, (_apply(formula), bindings))
    return program


def run_fused(function: Callable[..., list[Any]], columns: Sequence[list[Tensor]]) -> int:
    """Does what `function(*columns)` does in place. Returns which of them it has returned."""
    notes = _Notes(len(columns))
    returned = notes.columns.index(function(*notes.columns))
    table, total = [0], 0
    stand_ins: list[tuple[Tensor, Tensor]] = []
    for row in zip(*columns, strict=True):
        shape, layout = row[0].shape, torch.contiguous_format
        if len(shape) == 4 and not row[0].is_contiguous():
            layout = torch.channels_last
        table.append(row[0].numel())
        total += table[-1] + LINE
        for tensor in row:
            assert tensor.is_cpu and tensor.dtype is torch.float32 and tensor.shape == shape
            if not tensor.is_contiguous(memory_format=layout):
                stand_ins.append((tensor, tensor.clone(memory_format=layout)))
                tensor = stand_ins[-1][1]
            table.append(tensor.data_ptr())
    parts = threads_for(4 * total, torch.get_num_threads())
    table[0] = -(-total // (parts * LINE)) * LINE
    _program(notes.formula(), len(columns[0]), parts).run(
        {
            "table": torch.from_numpy(np.array(table, np.int64)),
            "numbers": torch.tensor(notes.numbers, dtype=torch.float32),
        }
    )
    for tensor, stand_in in stand_ins:
        tensor.copy_(stand_in)
    return returned
