"""What happens to values as a kernel loads or stores them.

An effect is opened for one vector of channels, which is when it reads its tables. It is then
applied to that vector of each pixel, with the pixel's offset in the image.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from caffe_sd.backends.jit.compiler import Arguments
from caffe_sd.backends.jit.target import LINE, lanes
from caffe_sd.backends.jit.tracing import (
    Array,
    Index,
    Number,
    Variable,
    Vec,
    fma,
    loop,
    select,
    when,
)

Apply = Callable[[Vec, Index], Vec]


@dataclass
class Lane:
    """`count` channels from `first`, of `channels` in all."""

    arguments: Arguments
    channels: Index
    first: Index
    count: int
    #: While it is set, each read or write also fetches the line that lies so many floats on.
    ahead: "Index | None" = None

    def _array(self, name: str, at: Index, element: str) -> Array:
        array = self.arguments.array(name, element).at(self.first)
        if self.ahead is not None:
            array.prefetch(at + self.ahead)
        return array

    def read(self, name: str, at: Index = 0, element: str = "float") -> Vec:
        return self._array(name, at, element).load(at, self.count)

    def write(self, name: str, at: Index, value: Number, element: str = "float") -> None:
        self._array(name, at, element).store(at, value, self.count)

    def row(self, name: str, row: Index, element: str = "float") -> Vec:
        """Of a table with a column for each channel."""
        return self.read(name, row * self.channels, element)

    def set_row(self, name: str, row: Index, value: Number, element: str = "float") -> None:
        self.write(name, row * self.channels, value, element)

    def opened(self, effects: Sequence["Effect"]) -> Apply:
        functions = [effect.open(self) for effect in effects]

        def apply(value: Vec, at: Index) -> Vec:
            for function in functions:
                value = function(value, at)
            return value

        return apply


def tail_of(channels: int) -> int:
    """All that a kernel is compiled for: the channels in a last, short line."""
    return channels % LINE


def lines_of(arguments: Arguments, tail: int, size: int = LINE) -> Iterator[list[Lane]]:
    """The argument `channels`, a cache line at a time, so that no line is fetched twice."""
    channels, tail = arguments.int("channels"), tail % size

    def lanes_from(first: Index, count: int) -> list[Lane]:
        sizes = {at: min(lanes(), count - at) for at in range(0, count, lanes())}
        return [Lane(arguments, channels, first + at, size) for at, size in sizes.items()]

    for first in loop(channels - tail, size):
        yield lanes_from(first, size)
    if tail:
        yield lanes_from(channels - tail, tail)


@dataclass(frozen=True)
class Effect:
    """`name` is the argument that it works with."""

    name: str = ""

    def open(self, lane: Lane) -> Apply:
        raise NotImplementedError


class Bias(Effect):
    def open(self, lane: Lane) -> Apply:
        bias = lane.read(self.name)
        return lambda value, _: value + bias


class Affine(Effect):
    """By a table whose first rows are the gain and the shift."""

    def open(self, lane: Lane) -> Apply:
        gain, shift = lane.row(self.name, 0), lane.row(self.name, 1)
        return lambda value, _: fma(value, gain, shift)


class Add(Effect):
    """Another image."""

    def open(self, lane: Lane) -> Apply:
        return lambda value, at: value + lane.read(self.name, at)


@dataclass(frozen=True)
class AddScaled(Effect):
    """Another image, times a table's third row."""

    table: str = ""

    def open(self, lane: Lane) -> Apply:
        slope = lane.row(self.table, 2)
        return lambda value, at: fma(lane.read(self.name, at), slope, value)


class Rectify(Effect):
    def open(self, lane: Lane) -> Apply:
        return lambda value, _: value.at_least(0)


@dataclass(frozen=True)
class Mask(Effect):
    """ReLU's gradient: zero wherever another image, after its own effects, is not positive."""

    effects: tuple[Effect, ...] = ()

    def open(self, lane: Lane) -> Apply:
        apply = lane.opened(self.effects)
        return lambda value, at: select(apply(lane.read(self.name, at), at) <= 0, 0, value)


@dataclass(frozen=True)
class Sums:
    """Two sums a channel over what a kernel stores, added to the doubles of `totals`.

    They are of the values and their squares. With `against`, the second is of the values times
    that image less the mean in a table's third row. Each run of pixels is summed in floats around
    its first value, so nothing cancels when a channel's mean is far above its deviation.
    """

    against: str = ""
    table: str = ""

    def clear(self, arguments: Arguments, tail: int) -> None:
        with when(arguments.int("is_later").equals(0)):
            for (lane,) in lines_of(arguments, tail, lanes()):
                for row in (0, 1):
                    lane.set_row("totals", row, 0, "double")


class Summing:
    def __init__(self, sums: Sums, lane: Lane, first_value: Vec) -> None:
        self._against, self._lane = sums.against, lane
        self._centre = lane.row(sums.table, 2) if sums.against else first_value
        self._sums = Variable(Vec.of(0)), Variable(Vec.of(0))

    def add(self, value: Vec, at: Index) -> None:
        if self._against:
            other = self._lane.read(self._against, at) - self._centre
        else:
            value = other = value - self._centre
        self._sums[0].value += value
        self._sums[1].value = fma(value, other, self._sums[1].value)

    def finish(self, count: Vec) -> None:
        first, second = (total.value.double() for total in self._sums)
        if not self._against:
            centre = self._centre.double()
            whole = fma(count, centre, first)
            first, second = whole, fma(centre, whole + first, second)
        for row, total in enumerate((first, second)):
            self._lane.set_row(
                "totals", row, self._lane.row("totals", row, "double") + total, "double"
            )
