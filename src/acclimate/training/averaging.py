"""Averaging the gradients of a job's processes, once a step.

The real passes involve no other process. One may run out of memory and start again, or leave parameters unused, and
none of the others waits for it in the middle of a reduction.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from acclimate.training.world import World


class _Zero(nn.Module):
    """A pass that adds zero to every gradient, so that DDP averages what the micro-batches have accumulated."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)

    def forward(self) -> Tensor:
        return 0 * torch.stack([parameter.sum() for parameter in self.trained]).sum()


def gradient_averager(parameters: Sequence[nn.Parameter], world: World) -> Callable[[], None]:
    if world.size == 1:
        return lambda: None
    zero = DistributedDataParallel(_Zero(parameters))
    return lambda: zero().backward()
