"""The optimiser and its schedule: a linear warm-up, then a constant rate."""

import torch

from acclimate.config import Optimizer
from acclimate.models.protocol import Detector

_WARMUP_START = 0.01


def build_optimizer(student: Detector, settings: Optimizer) -> torch.optim.Optimizer:
    in_backbone = set(student.backbone.parameters())
    trained = [parameter for parameter in student.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p in in_backbone], "factor": settings.backbone_factor},
        {"params": [p for p in trained if p not in in_backbone], "factor": 1.0},
    ]
    if settings.name == "adamw":
        return torch.optim.AdamW(groups, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
    return torch.optim.SGD(groups, settings.learning_rate, momentum=0.9, weight_decay=settings.weight_decay, fused=True)


def set_rate(optimizer: torch.optim.Optimizer, full_rate: float, step: int, warmup_steps: int) -> float:
    """Set and return the rate of a step, counted from 0."""
    warmed = min(1, step / warmup_steps) if warmup_steps else 1
    rate = full_rate * (_WARMUP_START + (1 - _WARMUP_START) * warmed)
    for group in optimizer.param_groups:
        group["lr"] = rate * group["factor"]
    return rate
