"""A database as an endless sequence of samples."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar

from caffe_sd.data.databases import Database, Record
from caffe_sd.data.datum import Sample, decode_datum
from caffe_sd.errors import CaffeError, require

T = TypeVar("T")
R = TypeVar("R")

# CIFAR-10 as padded floats takes 960 MB.
CACHE_LIMIT = 1536 << 20
_BYTES_AN_ENTRY = 400
_ITEMS_AHEAD = 64


@cache
def _decoders() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 16), "caffe-sd-decode")


def map_in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For work that releases the GIL, as decoding an image does."""
    return list(_decoders().map(function, items))


def stream_in_threads(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map_in_threads`, in order, but only a little ahead of the reader."""
    ahead: deque[Future[R]] = deque()
    for item in items:
        ahead.append(_decoders().submit(function, item))
        if len(ahead) > _ITEMS_AHEAD:
            yield ahead.popleft().result()
    yield from (future.result() for future in ahead)


def decode_record(database: Database, color: bool | None, record: Record) -> Sample:
    key, value = record
    try:
        return decode_datum(value, color)
    except CaffeError as error:
        raise CaffeError(
            f'{database.path}: record "{key.decode(errors="replace")}": {error}'
        ) from error


def is_decoded_image(sample: Sample) -> bool:
    """Only an image from OpenCV has its channels innermost."""
    return sample[0].strides[0] < sample[0].strides[1]


class DatumStream:
    """Samples in key order, wrapping around. A database that fits is decoded only once."""

    def __init__(self, database: Database, color: bool | None = None) -> None:
        self._database = database
        self._decode = partial(decode_record, database, color)
        self._cursor: Iterator[Record] = iter(database)
        self._cursor_index = 0
        self._length: int | None = None
        self._cache: dict[int, Sample] = {}
        self._cache_room = CACHE_LIMIT
        self._holds_images = False

    def take(self, start: int, count: int) -> list[Sample]:
        indices = []
        unread: dict[int, Record] = {}
        for position in range(start, start + count):
            index = position % self._length if self._length else position
            if index not in self._cache and index not in unread:
                index, unread_record = self._read(index)
                unread[index] = unread_record
            indices.append(index)
        mapper = map_in_threads if self._holds_images else map
        fresh = dict(zip(unread, mapper(self._decode, unread.values()), strict=True))
        samples = [fresh[index] if index in fresh else self._cache[index] for index in indices]
        self._holds_images = is_decoded_image(samples[0])
        self._remember(fresh)
        return samples

    def _read(self, index: int) -> tuple[int, Record]:
        """The record at `index`, and that index once the end has been met and wrapped."""
        while True:
            if index < self._cursor_index:
                self._cursor, self._cursor_index = iter(self._database), 0
            for record in self._cursor:
                self._cursor_index += 1
                if self._cursor_index > index:
                    return index, record
            require(self._cursor_index, f"the database {self._database.path} is empty")
            self._length = self._cursor_index
            index %= self._length

    def _remember(self, fresh: dict[int, Sample]) -> None:
        self._cache_room -= sum(
            pixels.nbytes + _BYTES_AN_ENTRY
            for index, (pixels, _) in fresh.items()
            if index not in self._cache
        )
        if self._cache_room >= 0:
            self._cache.update(fresh)
        else:
            self._cache.clear()
