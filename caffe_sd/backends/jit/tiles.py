"""Kernels that take channels-last images to a scheme's points, and back.

They cover `count` tiles from `first`, counted along the rows of each image in turn. At each
point, the tiles are the rows of a matrix. The two axes are done one after the other through a
strip on the stack, so neighbouring tiles share the work on their common columns.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from caffe_sd.backends.jit.compiler import Arguments, kernel
from caffe_sd.backends.jit.effects import Effect, Lane, Summing, Sums, lines_of
from caffe_sd.backends.jit.schemes import Scattering, Scheme
from caffe_sd.backends.jit.target import LINE, lanes, padded
from caffe_sd.backends.jit.tracing import (
    Array,
    Index,
    Int,
    Variable,
    Vec,
    as_int,
    least,
    loop,
    mask,
    most,
    on_stack,
    segments,
    when,
)

# The most tiles in a strip, which must stay in the first cache.
_STRIP = 8


def pitch_of(channels: int) -> int:
    """The floats from one tile to the next. A multiple of 64 would crowd a few cache sets."""
    return padded(channels) + LINE * (padded(channels) % 128 == 0)


@dataclass
class _Run:
    """Neighbouring tiles of one row."""

    image: Int
    row: Int
    column: Int
    count: Int
    # The first one's row in the matrices.
    slot: Int


def _runs(arguments: Arguments) -> Iterator[_Run]:
    first, count, down, across = arguments.ints("first count tiles_down tiles_across")
    slot = Variable(as_int(0))
    for line, start, length in segments(first, count, across):
        image, row = line // down, line % down
        for done in loop(length, _STRIP):
            run = _Run(image, row, start + done, least(length - done, _STRIP), slot.value)
            yield run
            slot.value += run.count


class _Strip:
    """For each point of the vertical scheme, a row of columns, each a line of channels."""

    def __init__(self, points: int, columns: int) -> None:
        # An odd number of lines, so that the rows fall into different cache sets.
        self.row = (columns | 1) * LINE
        self._values = Array(on_stack("float", points * self.row))

    def at(self, column: Index, vector: int) -> Array:
        return self._values.at(column * LINE + vector * lanes())


@kernel
def spread(
    arguments: Arguments,
    down: Scheme | Scattering,
    across: Scheme | Scattering,
    inside: range,
    tail: int,
    source: str,
    effects: tuple[Effect, ...],
    keeps: bool,
) -> None:
    """From the image `source`, after its effects, to `points`. With `keeps`, to `kept` as well.

    The rows `inside` each window are sure to be in the image.
    """
    height, width, channels, point, pitch = arguments.ints("height width channels point pitch")
    strip = _Strip(down.points, (_STRIP - 1) * across.step + across.inputs)
    for run in _runs(arguments):
        rows = [run.row * down.step + (at - down.pad) for at in range(down.inputs)]
        # A row outside the image is read from the nearest one inside, and then masked.
        doubtful = {at: row for at, row in enumerate(rows) if at not in inside}
        masks = {at: mask((row >= 0) & (row < height)) for at, row in doubtful.items()}
        for at, row in doubtful.items():
            rows[at] = most(least(row, height - 1), 0)
        left = run.column * across.step - across.pad
        starts = [((run.image * height + row) * width + left) * channels for row in rows]
        columns = (run.count - 1) * across.step + across.inputs
        low = least(most(0 - left, 0), columns)
        high = most(least(width - left, columns), low)
        for line in lines_of(arguments, tail):
            for start, stop in (0, low), (high, columns):
                for column in loop(stop, 1, start):
                    for vector in range(len(line)):
                        for at in range(down.points):
                            strip.at(column, vector)[at * strip.row] = 0
            for vector, lane in enumerate(line):
                apply = lane.opened(effects)
                offset = Variable(low * channels)
                for column in loop(high, 1, low):
                    offsets = [start + offset.value for start in starts]
                    offset.value += channels
                    values = [apply(lane.read(source, at), at) for at in offsets]
                    for at in range(down.pad, down.pad + down.step) if keeps else ():
                        lane.write("kept", offsets[at], values[at])
                    for at, kept in masks.items():
                        values[at] = values[at].bitwise("and", kept)
                    for at, value in enumerate(down.spread(values)):
                        strip.at(column, vector)[at * strip.row] = value
            target = arguments.array("points").at(run.slot * pitch + line[0].first)
            for level in loop(down.points):
                for tile in loop(run.count):
                    out = target.at(level * across.points * point + tile * pitch)
                    for vector in range(len(line)):
                        window = strip.at(tile * across.step, vector).at(level * strip.row)
                        values = [window[at * LINE] for at in range(across.inputs)]
                        for at, value in enumerate(across.spread(values)):
                            out.at(point * at)[vector * lanes()] = value


def rows_inside(scheme: Scheme | Scattering, height: int, tiles: int) -> range:
    """The rows of a window that are in the image, wherever the window is."""
    stop = height + scheme.pad - (tiles - 1) * scheme.step
    return range(max(scheme.pad, 0), min(stop, scheme.inputs))


def keeps_all(scheme: Scheme, size: int, tiles: int) -> bool:
    """Whether `spread` passes every value along an axis, and so can keep the whole image."""
    return 0 <= scheme.pad <= scheme.inputs - scheme.step and tiles * scheme.step >= size


class Storing:
    """Takes one vector of channels through the effects to `out`, and into any sums."""

    def __init__(
        self, lane: Lane, effects: Sequence[Effect], sums: Sums | None, first: Vec, at: Index
    ) -> None:
        """`first` is the first value to come, and `at` its offset."""
        self._lane, self._apply = lane, lane.opened(effects)
        self._summing = Summing(sums, lane, self._apply(first, at)) if sums else None

    def put(self, value: Vec, at: Index, is_stored: bool = True) -> None:
        value = self._apply(value, at)
        if is_stored:
            self._lane.write("out", at, value)
        if self._summing:
            self._summing.add(value, at)

    def finish(self, count: Int) -> None:
        if self._summing:
            self._summing.finish(Vec.of(count, "double"))


@kernel
def gather(
    arguments: Arguments,
    down: Scheme,
    across: Scheme,
    is_whole: bool,
    tail: int,
    effects: tuple[Effect, ...],
    sums: Sums | None,
) -> None:
    """From `points`, through the effects, to `out`. With `is_whole`, no tile overhangs below."""
    height, width, channels, point, pitch = arguments.ints("height width channels point pitch")
    strip = _Strip(down.points, _STRIP * across.outputs)
    if sums:
        sums.clear(arguments, tail)

    def column_of(column: Index, vector: int) -> list[Vec]:
        return down.gather([strip.at(column, vector)[at * strip.row] for at in range(down.points)])

    for run in _runs(arguments):
        top, left = run.row * down.outputs, run.column * across.outputs
        rows = least(height - top, down.outputs)
        columns = least(width - left, run.count * across.outputs)
        start = ((run.image * height + top) * width + left) * channels
        for line in lines_of(arguments, tail):
            source = arguments.array("points").at(run.slot * pitch + line[0].first)
            for row in loop(down.points):
                for tile in loop(run.count):
                    points = source.at(row * across.points * point + tile * pitch)
                    for vector in range(len(line)):
                        values = [
                            points.at(point * at)[vector * lanes()] for at in range(across.points)
                        ]
                        window = strip.at(tile * across.outputs, vector).at(row * strip.row)
                        for at, value in enumerate(across.gather(values)):
                            window[at * LINE] = value
            stores = [
                Storing(lane, effects, sums, column_of(0, vector)[0], start)
                for vector, lane in enumerate(line)
            ]
            starts = [start + width * (at * channels) for at in range(down.outputs)]
            offset = Variable(as_int(0))
            for column in loop(columns):
                for vector, store in enumerate(stores):
                    for at, value in enumerate(column_of(column, vector)):
                        with when(at == 0 or is_whole or rows > at):
                            store.put(value, starts[at] + offset.value)
                offset.value += channels
            for store in stores:
                store.finish(rows * columns)


@kernel
def sweep(
    arguments: Arguments,
    tail: int,
    source: str,
    effects: tuple[Effect, ...],
    sums: Sums | None,
    is_stored: bool,
) -> None:
    """Takes `count` pixels from `first` through the effects to `out`, with no convolution.

    It fetches the next block meanwhile: the processor does not foresee a walk by lines of channels.
    """
    ahead = arguments.int("count") * arguments.int("channels")
    _each_pixel(
        arguments, tail, lambda lane, _, at: lane.read(source, at), effects, sums, is_stored, ahead
    )


@kernel
def gather_pixels(
    arguments: Arguments, tail: int, effects: tuple[Effect, ...], sums: Sums | None
) -> None:
    """`gather` where each pixel is a tile."""
    _each_pixel(
        arguments,
        tail,
        lambda lane, pixel, _: lane.read("points", arguments.int("pitch") * pixel),
        effects,
        sums,
        True,
    )


def _each_pixel(
    arguments: Arguments,
    tail: int,
    read: Callable[[Lane, Index, Index], Vec],
    effects: Sequence[Effect],
    sums: Sums | None,
    is_stored: bool,
    ahead: "Index | None" = None,
) -> None:
    """`read` is given a pixel's number in the block, and its offset in the image."""
    if sums:
        sums.clear(arguments, tail)
    first, count, channels = arguments.ints("first count channels")
    start = first * channels
    for line in lines_of(arguments, tail):
        stores = [Storing(lane, effects, sums, read(lane, 0, start), start) for lane in line]
        line[0].ahead = ahead
        for pixel in loop(count):
            at = start + pixel * channels
            for lane, store in zip(line, stores, strict=True):
                store.put(read(lane, pixel, at), at, is_stored)
        line[0].ahead = None
        for store in stores:
            store.finish(count)


@kernel
def spread_pixels(
    arguments: Arguments, tail: int, source: str, effects: tuple[Effect, ...], keeps: bool
) -> None:
    """`spread` where each pixel is a tile."""
    first, count, channels, pitch = arguments.ints("first count channels pitch")
    for pixel in loop(count):
        at = (first + pixel) * channels
        for line in lines_of(arguments, tail):
            for lane in line:
                value = lane.opened(effects)(lane.read(source, at), at)
                if keeps:
                    lane.write("kept", at, value)
                lane.write("points", pixel * pitch, value)
