"""The sampling step of deformable attention."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn


class DeformableSampling(nn.Module):
    """Takes the arguments of transformers' own, but weighs and sums each level's samples without stacking them all."""

    def forward(
        self,
        values: Tensor,
        _shapes: Tensor,
        shapes: Sequence[tuple[int, int]],
        _starts: Tensor,
        places: Tensor,
        weights: Tensor,
        _step: int,
    ) -> Tensor:
        """Values [N, tokens, heads, D] of all levels to [N, Q, heads * D].

        `weights` are [N, Q, heads, levels, points], and `places` adds an axis of x and y, in shares of the map.
        """
        count, queries = places.shape[:2]
        levels = values.permute(0, 2, 3, 1).split([height * width for height, width in shapes], -1)
        # With the queries innermost, the sum over the few points is one of whole rows.
        grids = (2 * places - 1).permute(3, 0, 2, 4, 1, 5).flatten(1, 2).contiguous()
        shares = weights.permute(3, 0, 2, 4, 1).flatten(1, 2).contiguous()
        sums = [
            (F.grid_sample(level.flatten(0, 1).unflatten(2, shape), grid, align_corners=False) * share[:, None]).sum(2)
            for level, shape, grid, share in zip(levels, shapes, grids, shares, strict=True)
        ]
        return sum(sums[1:], sums[0]).view(count, -1, queries).transpose(1, 2).contiguous()


def use_lean_sampling(network: nn.Module) -> None:
    for name, module in list(network.named_modules()):
        if type(module).__name__ == "MultiScaleDeformableAttention":
            network.set_submodule(name, DeformableSampling())
