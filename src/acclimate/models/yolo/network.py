"""YOLOv5's own backbone, its neck and its head."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.config.yolo import ANCHORS_PER_CELL, STRIDES, YoloSpec
from acclimate.models.backbones.base import Backbone
from acclimate.models.yolo.blocks import ConvBlock, CrossStage, PyramidPooling


def _width(channels: int, spec: YoloSpec) -> int:
    return 8 * math.ceil(channels * spec.width / 8)


def _depth(repeats: int, spec: YoloSpec) -> int:
    return max(round(repeats * spec.depth), 1)


class CspBackbone(Backbone):
    """Layers 0 to 8. The pooling of layer 9 is in the neck, so that it follows a timm backbone too."""

    def __init__(self, spec: YoloSpec) -> None:
        super().__init__()
        widths = [_width(channels, spec) for channels in (64, 128, 256, 512, 1024)]
        self.channels = widths[2:]
        self.stem = ConvBlock(3, widths[0], 6, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(ConvBlock(inputs, outputs, 3, 2), CrossStage(outputs, outputs, _depth(repeats, spec), True))
            for inputs, outputs, repeats in zip(widths[:-1], widths[1:], (3, 6, 9, 3), strict=True)
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Normalised [N, 3, H, W] to the maps at strides 8, 16 and 32."""
        maps = [self.stem(pixels)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[2:]

    def depth_of(self, name: str) -> int:
        part, index, _ = name.split(".", 2)
        return len(self.stages) - (int(index) if part == "stages" else -1)


class Neck(nn.Module):
    """Layers 9 to 23: a path from the coarsest map to the finest, and another back."""

    def __init__(self, inputs: list[int], spec: YoloSpec) -> None:
        super().__init__()
        self.channels = fine, middle, coarse = [_width(channels, spec) for channels in (256, 512, 1024)]
        repeats = _depth(3, spec)
        self.pooling = PyramidPooling(inputs[2], coarse)
        self.lateral5 = ConvBlock(coarse, middle)
        self.top_down4 = CrossStage(middle + inputs[1], middle, repeats, False)
        self.lateral4 = ConvBlock(middle, fine)
        self.top_down3 = CrossStage(fine + inputs[0], fine, repeats, False)
        self.shrink3 = ConvBlock(fine, fine, 3, 2)
        self.bottom_up4 = CrossStage(2 * fine, middle, repeats, False)
        self.shrink4 = ConvBlock(middle, middle, 3, 2)
        self.bottom_up5 = CrossStage(2 * middle, coarse, repeats, False)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """The backbone's maps at strides 8, 16 and 32 to P3, P4 and P5."""
        lateral5 = self.lateral5(self.pooling(maps[2]))
        lateral4 = self.lateral4(self.top_down4(torch.cat([F.interpolate(lateral5, scale_factor=2), maps[1]], 1)))
        p3 = self.top_down3(torch.cat([F.interpolate(lateral4, scale_factor=2), maps[0]], 1))
        p4 = self.bottom_up4(torch.cat([self.shrink3(p3), lateral4], 1))
        return [p3, p4, self.bottom_up5(torch.cat([self.shrink4(p4), lateral5], 1))]


class Head(nn.Module):
    def __init__(self, inputs: list[int], classes: int) -> None:
        super().__init__()
        convs = [nn.Conv2d(channels, ANCHORS_PER_CELL * (5 + classes), 1) for channels in inputs]
        for conv, stride in zip(convs, STRIDES, strict=True):
            assert conv.bias is not None
            bias = conv.bias.detach().view(ANCHORS_PER_CELL, -1)
            bias[:, 4] += math.log(8 / (640 / stride) ** 2)  # Eight objects in an image of 640 px.
            bias[:, 5:] += math.log(0.6 / (classes - 0.99999))
        self.levels = nn.ModuleList(convs)

    def forward(self, maps: list[Tensor]) -> Tensor:
        """Float32 logits [N, places, 5 + K]: x, y, width, height, objectness, classes. `Grid` orders the places."""
        levels = [conv(level).permute(0, 2, 3, 1) for conv, level in zip(self.levels, maps, strict=True)]
        values = levels[0].shape[3] // ANCHORS_PER_CELL
        return torch.cat([level.reshape(len(level), -1, values) for level in levels], 1).float()
