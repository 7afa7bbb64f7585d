"""Keeping freed memory in the process, where the next step can use it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# From malloc.h. Each has our value, and the one that glibc itself arrives at in a program that frees large blocks.
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_MMAP_THRESHOLD = 1, -1, -4, -3
_MALLOC_OPTIONS = {
    _M_MXFAST: (0, 128),  # Scraps in fast bins would keep large free blocks from joining.
    _M_TRIM_THRESHOLD: (2**31 - 1, 2**26),
    _M_MMAP_MAX: (0, 2**16),
    _M_MMAP_THRESHOLD: (2**25, 2**25),
}


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """Have glibc reuse large blocks. It would return each to the system, and every step would fault them in again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for option, (value, _) in _MALLOC_OPTIONS.items():
        libc.mallopt(option, value)
    try:
        yield
    finally:
        for option, (_, default) in _MALLOC_OPTIONS.items():
            libc.mallopt(option, default)
        libc.malloc_trim(0)
