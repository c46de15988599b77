"""Advice to the C library and the kernel about memory."""

import ctypes
import mmap
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


@cache
def tune_allocator() -> None:
    """Keeps freed memory in the process, so that each CPU pass need not fault its pages in again.

    The command line and CPU solvers call this; importing caffe_sd does not. It needs glibc.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_ARENA_MAX, 1)


def forget_mapped_pages(address: int, size: int) -> None:
    """For a range of a read-only file mapping, and nothing else: it is read again if needed."""
    skipped = -address % mmap.PAGESIZE
    whole_pages = (size - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
    if whole_pages > 0:
        start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(whole_pages)
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_DONTNEED)
