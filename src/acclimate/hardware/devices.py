"""Choosing the device and the precision."""

import os

import torch

from acclimate.config import Precision
from acclimate.errors import InputError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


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
        with torch.cuda.device(device):
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        return ("bf16", "the GPU has bf16") if native else ("fp16", "the GPU has no bf16")
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return ("bf16", "the processor has bf16") if native else ("fp32", "the processor has no bf16")


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    # The cache would keep a weight that was cast without gradients, for proposals, and reuse it for the losses.
    return torch.autocast(device.type, _DTYPES[precision], enabled=precision != "fp32", cache_enabled=False)


def without_autocast(values: torch.Tensor) -> torch.autocast:
    """On their device."""
    return torch.autocast(values.device.type, enabled=False)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
