"""The optimiser, its groups of parameters, and its schedule."""

import math
from typing import Any

import torch
from torch import nn

from acclimate.config import Optimizer, Stage
from acclimate.models.protocol import Detector, matches

_WARMUP_START = 0.01


class _AdamW(torch.optim.AdamW):
    """On a CPU the fused kernel copies what is not contiguous, so it gets channels-last tensors with turned axes."""

    def _init_group(self, group: Any, *lists: list[torch.Tensor]) -> Any:
        result = super()._init_group(group, *lists)
        turned = [place for place, weight in enumerate(lists[0]) if weight.ndim == 4 and not weight.is_contiguous()]
        for tensors in lists:
            for place in turned if tensors and tensors[0].is_cpu else ():
                tensors[place] = tensors[place].permute(0, 2, 3, 1) if tensors[place].ndim == 4 else tensors[place]
        return result


def build_optimizer(student: Detector, settings: Optimizer, helpers: nn.Module) -> torch.optim.Optimizer:
    # By whether they are slow, their depth, and whether they decay. Stored runs rest on the first two coming first.
    members: dict[tuple[bool, int, bool], list[nn.Parameter]] = {(True, 0, True): [], (False, 0, True): []}
    norms = [module for module in student.modules() if "Norm" in type(module).__name__ and not settings.decay_norms]
    in_norms = {parameter for norm in norms for parameter in norm.parameters(recurse=False)}
    for name, parameter in student.named_parameters():
        if parameter.requires_grad:
            depth = student.depth_of(name) if settings.layer_decay < 1 else 0
            decays = parameter not in in_norms and not matches(name, student.undecayed_layers)
            members.setdefault((matches(name, student.slow_layers), depth, decays), []).append(parameter)
    members[False, 0, True] += [parameter for parameter in helpers.parameters() if parameter.requires_grad]
    groups = [
        {
            "params": parameters,
            "factor": (settings.backbone_factor if is_slow else 1.0) * settings.layer_decay**depth,
            "weight_decay": settings.weight_decay * decays,
        }
        for (is_slow, depth, decays), parameters in members.items()
    ]
    if settings.name == "adamw":
        return _AdamW(groups, settings.learning_rate, fused=True)
    optimizer = torch.optim.SGD(groups, settings.learning_rate, momentum=0.9, nesterov=settings.nesterov, fused=True)
    for parameter in (parameter for parameters in members.values() for parameter in parameters):
        # The fused kernel fails on a weight whose first gradient comes later than the others'.
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def step_if(condition: torch.Tensor, optimizer: Any) -> None:
    """The fused kernels read this flag themselves, as they do for `GradScaler`."""
    optimizer.found_inf = (~condition).float()
    optimizer.step()


def set_rate(optimizer: torch.optim.Optimizer, settings: Optimizer, stage: Stage, step: int) -> float:
    """Set and return the rate of a step, counted from 0: a linear warm-up times the schedule."""
    warmed = min(1, step / stage.warmup_steps) if stage.warmup_steps else 1
    rate = settings.learning_rate * stage.rate_factor * (_WARMUP_START + (1 - _WARMUP_START) * warmed)
    if stage.decay_steps and settings.schedule == "cosine":
        rate *= (1 + math.cos(math.pi * min(1, step / stage.decay_steps))) / 2
    elif stage.decay_steps and settings.schedule == "inverse":
        rate /= (1 + 10 * min(1, step / stage.decay_steps)) ** 0.75
    elif stage.decay_steps and settings.schedule == "step" and step >= stage.decay_steps:
        rate /= 10
    for group in optimizer.param_groups:
        group["lr"] = rate * group["factor"]
    return rate
