"""What a detector may ask of a backbone."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from acclimate.errors import InputError

_PROBE = (64, 96)


class Backbone(nn.Module):
    """`channels` has the width of each map. A plain one has a single map, at stride 16."""

    channels: list[int]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Normalised [N, 3, H, W] to maps [N, C, H / stride, W / stride], finest first."""
        raise NotImplementedError

    def depth_of(self, name: str) -> int:
        """How many blocks or stages lie between a parameter and the backbone's end, its own included."""
        raise NotImplementedError

    @torch.no_grad()
    def require_strides(self, name: str, strides: Sequence[int]) -> None:
        """Some networks take one image size only, or do not pad. Only running them shows that."""
        problem = f"timm's {name} cannot be a backbone, since it does not take images of any size. Choose another."
        try:
            maps = self.eval()(torch.zeros(1, 3, *_PROBE))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(f"{problem}\n{error}") from error
        if [level.shape[2:] for level in maps] != [(_PROBE[0] // stride, _PROBE[1] // stride) for stride in strides]:
            raise InputError(problem)
        self.train()
