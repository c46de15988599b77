"""Loads the coming batches while the net works on this one."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

Batch = TypeVar("Batch")

# Below this, handing the interpreter to and fro between threads costs more than the load.
_SECONDS_WORTH_A_THREAD = 5e-4


class Prefetcher(Generic[Batch]):
    """`load(k)` must depend only on k. Its errors are raised when that batch is asked for."""

    def __init__(self, load: Callable[[int], Batch], stride: int = 1) -> None:
        self._load = load
        self._stride = stride
        self._thread = ThreadPoolExecutor(1, "caffe-sd-data")
        self._ahead: dict[int, Future[Batch]] = {}
        self._is_slow = True

    def _timed_load(self, number: int) -> Batch:
        start = time.perf_counter()
        batch = self._load(number)
        self._is_slow = time.perf_counter() - start > _SECONDS_WORTH_A_THREAD
        return batch

    def get(self, number: int) -> Batch:
        if number in self._ahead:
            batch = self._ahead.pop(number).result()
        else:
            self.discard()
            batch = self._timed_load(number)
        for later in (number + self._stride, number + 2 * self._stride) if self._is_slow else ():
            if later not in self._ahead:
                self._ahead[later] = self._thread.submit(self._timed_load, later)
        return batch

    def discard(self) -> None:
        if self._ahead:
            wait(self._ahead.values())
            self._ahead.clear()
