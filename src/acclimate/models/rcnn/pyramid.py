"""The feature pyramid, p2 to p6, from a backbone's stages or from its one map."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
import torch.nn.functional as F
from timm.layers import LayerNorm2d
from torch import Tensor, nn

from acclimate.hardware import without_autocast
from acclimate.models.layers.conv import Conv
from acclimate.models.layers.mixer import as_rows

LEVEL_STRIDES = (4, 8, 16, 32, 64)

Shapes = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Pyramid:
    """`maps` holds [N, C, H, W] for each of `LEVEL_STRIDES`; `sizes` [N, 2] is each image's height and width."""

    maps: list[Tensor]
    sizes: Tensor

    @property
    def shapes(self) -> Shapes:
        return tuple((level.shape[2], level.shape[3]) for level in self.maps)

    @cached_property
    def table(self) -> Tensor:
        """[cells, C]: every cell of every map, ordered level, image, row, column."""
        with torch.enable_grad():  # The first to ask may need no gradient, and a later one may.
            return torch.cat([as_rows(level) for level in self.maps])


def cells_before(shapes: Shapes) -> list[int]:
    """For each level, the number of one image's cells in the levels before it; then their total."""
    return list(accumulate((height * width for height, width in shapes), initial=0))


class PyramidNetwork(nn.Module):
    def __init__(self, inputs: list[int], channels: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(Conv(width, channels, 1) for width in inputs)
        self.output = nn.ModuleList(Conv(channels, channels, 3) for _ in inputs)
        for conv in self.modules():
            if isinstance(conv, Conv) and conv.bias is not None:
                nn.init.kaiming_uniform_(conv.weight, a=1)
                nn.init.zeros_(conv.bias)

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        maps: list[Tensor] = []
        merged = None
        for stage, lateral, output in reversed(list(zip(stages, self.lateral, self.output, strict=True))):
            merged = lateral(stage) if merged is None else lateral(stage).add_(_doubled(merged))
            maps.insert(0, output(merged))
        return _completed(maps)


class SimplePyramid(nn.Module):
    """ViTDet's: each level is the map at stride 16, rescaled, with no path between levels."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()

        def doubling(inputs: int) -> nn.Module:
            return nn.ConvTranspose2d(inputs, inputs // 2, 2, stride=2)

        def outputs(inputs: int) -> nn.Module:
            lateral, output = Conv(inputs, channels, 1, bias=False), Conv(channels, channels, 3, bias=False)
            return nn.Sequential(lateral, LayerNorm2d(channels), output, LayerNorm2d(channels))

        fourfold = nn.Sequential(doubling(width), LayerNorm2d(width // 2), nn.GELU(), doubling(width // 2))
        self.rescale = nn.ModuleList([fourfold, doubling(width), nn.Identity(), nn.MaxPool2d(2)])
        self.output = nn.ModuleList(outputs(inputs) for inputs in (width // 4, width // 2, width, width))

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        source = stages[0].contiguous(memory_format=torch.channels_last)
        return _completed([output(rescale(source)) for rescale, output in zip(self.rescale, self.output, strict=True)])


def _completed(maps: list[Tensor]) -> list[Tensor]:
    """Each missing level is every second cell of the one before."""
    return maps if len(maps) == len(LEVEL_STRIDES) else _completed([*maps, maps[-1][:, :, ::2, ::2]])


def _doubled(maps: Tensor) -> Tensor:
    # Autocast on a GPU would upsample in float32, though copying cells rounds nothing.
    with without_autocast(maps):
        return F.interpolate(maps, scale_factor=2.0, mode="nearest")
