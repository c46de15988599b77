"""Loads the coming batches while the net works on this one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

Batch = TypeVar("Batch")


class Prefetcher(Generic[Batch]):
    """`load(k)` must depend only on k. Its errors are raised when that batch is asked for."""

    def __init__(self, load: Callable[[int], Batch], stride: int = 1) -> None:
        self._load = load
        self._stride = stride
        self._thread = ThreadPoolExecutor(1, "caffe-sd-data")
        self._ahead: dict[int, Future[Batch]] = {}

    def get(self, number: int) -> Batch:
        if number in self._ahead:
            batch = self._ahead.pop(number).result()
        else:
            self.discard()
            batch = self._load(number)
        for later in (number + self._stride, number + 2 * self._stride):
            if later not in self._ahead:
                self._ahead[later] = self._thread.submit(self._load, later)
        return batch

    def discard(self) -> None:
        wait(self._ahead.values())
        self._ahead.clear()
