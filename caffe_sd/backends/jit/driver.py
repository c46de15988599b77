"""Runs programs on torch's own threads: one at once, or a backlog of them in a single call."""

import ctypes
import threading
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch

from caffe_sd.backends.jit import tracing
from caffe_sd.backends.jit.compiler import Arguments, Kernel, kernel
from caffe_sd.backends.jit.target import openmp
from caffe_sd.backends.jit.tracing import Int, Variable, Words, as_int, least, loop, when
from caffe_sd.tensors.backlog import backlog

# What the driver knows, in this order. The addresses of a run's buffers follow.
ZERO, THREAD, PART, FIRST, COUNT, IS_LATER, SCRATCH = range(7)
MOST_ARGUMENTS = 64
MOST_BUFFERS = 1024
# A backlog keeps its tensors alive. It is run once its programs' largest buffers add up to this.
_BACKLOG_BYTES = 32 << 20


class Run(NamedTuple):
    """The words that come before the addresses of a run's buffers."""

    threads: int
    table: int
    launches: int
    buffers: int


def run_now(runs: Sequence[int], threads: int, scratch_floats: int) -> None:
    """`runs` has a `Run` and its addresses for each program. They all use the same scratch."""
    alone, together, parallel, calls = _entries()
    words = array("q", (0, len(runs), _scratch.address(scratch_floats), *calls, *runs))
    if threads == 1:
        alone(words.buffer_info()[0])
    else:
        parallel(together, words.buffer_info()[0], threads, 0)


class _Waiting(threading.local):
    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.runs: list[int] = []
        # The programs and tensors that `runs` points into.
        self.held: list[object] = []
        self.threads = self.scratch_floats = self.bytes = 0

    def add(self, run: Sequence[int], held: object, scratch_floats: int, size: int) -> None:
        backlog.catch_up = self._catch_up
        self.held.append(held)
        self.threads = max(self.threads, run[0])
        self.scratch_floats = max(self.scratch_floats, scratch_floats)
        self.runs += run
        self.bytes += size
        if self.bytes >= _BACKLOG_BYTES:
            self._catch_up()

    def _catch_up(self) -> None:
        try:
            if self.runs:
                run_now(self.runs, self.threads, self.scratch_floats)
        finally:
            self._clear()
            backlog.catch_up = None


waiting = _Waiting()


class _Scratch(threading.local):
    """All programs share it, so it is the size of the largest and stays in the cache."""

    floats = start = 0

    def address(self, floats: int) -> int:
        if floats > self.floats:
            self.tensor = torch.empty(floats, dtype=torch.float32)
            self.floats, self.start = floats, self.tensor.data_ptr()
        return self.start


_scratch = _Scratch()

# A call's words: the next ticket, the length of its runs, the scratch, and three OpenMP functions.
_TICKET, _LENGTH, _ROOM, _MY_NUMBER, _TEAM_SIZE, _BARRIER, _RUNS = range(7)


@cache
def _entries() -> tuple[Callable[..., None], int, Callable[..., None], list[int]]:
    names = ("omp_get_thread_num", "omp_get_num_threads", "GOMP_barrier")
    calls = [ctypes.cast(getattr(openmp(), name), ctypes.c_void_p).value or 0 for name in names]
    _drivers[:] = _driver(False), _driver(True)
    pointer, count = ctypes.c_void_p, ctypes.c_uint
    alone = ctypes.CFUNCTYPE(None, pointer)(_drivers[0].address)
    parallel = ctypes.CFUNCTYPE(None, pointer, pointer, count, count)(("GOMP_parallel", openmp()))
    return alone, _drivers[1].address, parallel, calls


_drivers: list[Kernel] = []


@kernel
def _driver(arguments: Arguments, is_parallel: bool) -> None:
    words = arguments.words

    def ask(at: int) -> Int:
        answer = tracing.emit(f"call i32 {tracing.address(words[at])}()")
        return Int(tracing.emit(f"zext i32 {answer} to i64"))

    def next_ticket() -> Int:
        return Int(tracing.emit(f"atomicrmw add ptr {words.at(_TICKET).name}, i64 1 monotonic"))

    known = Words(tracing.on_stack("i64", SCRATCH + 1 + MOST_BUFFERS))
    thread, team = (ask(_MY_NUMBER), ask(_TEAM_SIZE)) if is_parallel else (as_int(0), as_int(1))
    known[ZERO], known[THREAD], known[SCRATCH] = 0, thread, words[_ROOM]
    done, tickets = Variable(as_int(0)), Variable(as_int(0))
    for _ in tracing.repeat_while(lambda: done.value < words[_LENGTH]):
        run = words.at(done.value + _RUNS)
        threads, address, launches, buffers = (run[at] for at in range(len(Run._fields)))
        for at in loop(buffers):
            known[SCRATCH + 1 + at] = run[len(Run._fields) + at]
        table, cursor = Words(tracing.address(address)), Variable(as_int(0))
        for _ in loop(launches):
            if is_parallel:
                with when(tickets.value > 0):
                    tracing.do(f"call void {tracing.address(words[_BARRIER])}()")
            launch = table.at(cursor.value)
            # A program has private scratch only for its own number of threads.
            with when(thread < threads):
                _claim_parts(launch, lambda: next_ticket() - tickets.value, known)
            # Each thread has drawn one ticket too many.
            tickets.value += launch[4] + least(threads, team)
            cursor.value += launch[5] + 6
        done.value += buffers + len(Run._fields)


def _claim_parts(launch: Words, next_part: Callable[[], Int], known: Words) -> None:
    start, units, block, grain, parts, length = (launch[at] for at in range(6))
    grains, part = (units + grain - 1) // grain, Variable(next_part())
    for _ in tracing.repeat_while(lambda: part.value < parts):
        low, high = (least(grains * (part.value + side) // parts * grain, units) for side in (0, 1))
        known[PART] = part.value
        for first in loop(high, block, low):
            known[FIRST], known[COUNT] = start + first, least(block, high - first)
            known[IS_LATER] = least(first - low, 1)
            _call_kernels(launch.at(6), length, known)
        part.value = next_part()


def _call_kernels(calls: Words, length: Int, known: Words) -> None:
    values, cursor = Words(tracing.on_stack("i64", MOST_ARGUMENTS)), Variable(as_int(0))
    for _ in tracing.repeat_while(lambda: cursor.value < length):
        code, count = calls[cursor.value], calls[cursor.value + 1]
        for at in loop(count):
            place = calls.at(cursor.value + 2 + at * 4)
            values[at] = known[place[0]] + place[1] + place[2] * known[place[3]]
        tracing.do(f"call void {tracing.address(code)}(ptr {values.name})")
        cursor.value += 2 + count * 4
