"""Random numbers that are a pure function of an image's seed, a purpose and a counter.

With no generator state, a draw does not depend on the device, on the other images of a micro-batch or on how often
a run was resumed, and a whole batch is drawn in a fixed number of operations.
"""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from acclimate.hardware import constants

_LOW_32 = 2**32 - 1


def _scramble(x: Tensor) -> Tensor:
    """A 32-bit xorshift-multiply hash. The multipliers are below 2**31, so int64 never overflows."""
    x = (x ^ (x >> 16)).mul_(0x21F0AAAD).bitwise_and_(_LOW_32)
    x = x.bitwise_xor_(x >> 15).mul_(0x735A2D97).bitwise_and_(_LOW_32)
    return x.bitwise_xor_(x >> 15)


def _bits(seeds: Tensor, codes: Tensor | int, counters: Tensor | int) -> Tensor:
    if isinstance(counters, int):
        counters = torch.arange(counters, device=seeds.device)
    keys = _scramble((seeds & _LOW_32) ^ codes)
    return _scramble(torch.add(keys[..., None], counters, alpha=0x61C88647).bitwise_and_(_LOW_32))


def _fractions(bits: Tensor) -> Tensor:
    return (bits >> 8) * 2.0**-24


def random_bits(seeds: Tensor, purpose: str, counters: Tensor | int) -> Tensor:
    """[N, M] integers of 32 random bits, for seeds [N] and counters [N, M], or the counters 0 to M - 1."""
    return _bits(seeds, zlib.crc32(purpose.encode()), counters)


def uniform(seeds: Tensor, purpose: str, counters: Tensor | int) -> Tensor:
    """As `random_bits`, but float32 in [0, 1)."""
    return _fractions(random_bits(seeds, purpose, counters))


def uniforms(seeds: Tensor, purposes: Sequence[str], count: int) -> Tensor:
    """[N, purposes, count]: `uniform` for each of the purposes, at once."""
    codes = constants(tuple(zlib.crc32(purpose.encode()) for purpose in purposes), seeds.device)
    return _fractions(_bits(seeds[:, None], codes, count))


@contextmanager
def seeded(device: torch.device, *key: object) -> Iterator[None]:
    """For dropout in other libraries' layers, which draws from PyTorch's own generator. That is left as it was."""
    gpus = [device] if device.type == "cuda" else []
    seed = zlib.crc32(repr(key).encode())
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
