"""What a detector may ask of a backbone."""

from torch import Tensor, nn


class Backbone(nn.Module):
    """`channels` has the width of each map. A plain one has a single map, at stride 16."""

    channels: list[int]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Normalised [N, 3, H, W] to maps [N, C, H / stride, W / stride], finest first."""
        raise NotImplementedError

    def depth_of(self, name: str) -> int:
        """How many blocks or stages lie between a parameter and the backbone's end, its own included."""
        raise NotImplementedError
