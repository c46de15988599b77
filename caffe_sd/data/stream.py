"""A database as an endless sequence of samples."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from caffe_sd.data.databases import Database, Record
from caffe_sd.data.datum import Sample, decode_datum
from caffe_sd.errors import CaffeError, require

T = TypeVar("T")
R = TypeVar("R")

# CIFAR-10 as padded floats takes 960 MB.
CACHE_LIMIT = 1536 << 20
_BYTES_AN_ENTRY = 400


@cache
def _decoders() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 16), "caffe-sd-decode")


def map_in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For work that releases the GIL, as decoding an image does."""
    return list(_decoders().map(function, items))


class DatumStream:
    """Samples in key order, wrapping around. A database that fits is decoded only once."""

    def __init__(self, database: Database, color: bool | None = None) -> None:
        self._database = database
        self._color = color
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

    def _decode(self, record: Record) -> Sample:
        key, value = record
        try:
            sample = decode_datum(value, self._color)
        except CaffeError as error:
            name = key.decode(errors="replace")
            raise CaffeError(f'{self._database.path}: record "{name}": {error}') from error
        # Only a decoded image has its channels interleaved.
        self._holds_images = not sample[0].flags.c_contiguous
        return sample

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
