"""Letting the host run ahead of a GPU. It has to wait whenever it reads a value, or copies from ordinary memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import torch

_never_waiting = ContextVar("never_waiting", default=False)


@contextmanager
def never_waiting() -> Iterator[None]:
    """Around a training step. Code that asks `must_not_wait` then takes fixed shapes, though they are more work."""
    token = _never_waiting.set(True)
    try:
        yield
    finally:
        _never_waiting.reset(token)


def must_not_wait(values: torch.Tensor) -> bool:
    return not values.is_cpu and _never_waiting.get()


def sent(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """From the host."""
    return values.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else values


@lru_cache
def constants(numbers: tuple[Any, ...], device: torch.device) -> torch.Tensor:
    return sent(torch.tensor(numbers), device)
