"""Choosing the device and the precision."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import torch

from acclimate.config import Precision
from acclimate.errors import InputError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# From malloc.h. Each has our value, and the one that glibc itself arrives at in a program that frees large blocks.
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_MMAP_THRESHOLD = 1, -1, -4, -3
_MALLOC_OPTIONS = {
    _M_MXFAST: (0, 128),  # Scraps in fast bins would keep large free blocks from joining.
    _M_TRIM_THRESHOLD: (2**31 - 1, 2**26),
    _M_MMAP_MAX: (0, 2**16),
    _M_MMAP_THRESHOLD: (2**25, 2**25),
}

_never_waiting = ContextVar("never_waiting", default=False)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index.isdecimal() or not colon)):
        raise InputError(f"--device '{name}': use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: PyTorch sees {torch.cuda.device_count()} GPUs here. Use --device cpu.")
    return torch.device(name)


def fastest_precision(device: torch.device) -> tuple[Precision, str]:
    """With the reason. Where bf16 is only emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return ("bf16", "the GPU has bf16") if native else ("fp16", "the GPU has no bf16")
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return ("bf16", "the processor has bf16") if native else ("fp32", "the processor has no bf16")


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    # The cache would keep a weight that was cast without gradients, for proposals, and reuse it for the losses.
    return torch.autocast(device.type, _DTYPES[precision], enabled=precision != "fp32", cache_enabled=False)


@contextmanager
def never_waiting() -> Iterator[None]:
    """Around a training step, in which the host should run ahead of a GPU, even if that gives the GPU more to do."""
    token = _never_waiting.set(True)
    try:
        yield
    finally:
        _never_waiting.reset(token)


def must_not_wait(values: torch.Tensor) -> bool:
    return not values.is_cpu and _never_waiting.get()


@lru_cache
def on_device(numbers: tuple[Any, ...], device: torch.device) -> torch.Tensor:
    """Constants, copied once: each copy would make the host wait."""
    return torch.tensor(numbers, device=device)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
