"""The blocks that YOLOv5's backbone and neck are made of."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ConvBlock(nn.Module):
    """A convolution without bias, a batch norm that trains, and SiLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        return F.silu(self.norm(self.conv(maps)), inplace=True)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.first, self.second = ConvBlock(channels, channels), ConvBlock(channels, channels, 3)
        self.residual = residual

    def forward(self, maps: Tensor) -> Tensor:
        branch = self.second(self.first(maps))
        return maps + branch if self.residual else branch


class CrossStage(nn.Module):
    """C3: half of the channels pass through the bottlenecks, and half go around them."""

    def __init__(self, inputs: int, outputs: int, repeats: int, residual: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.through = nn.Sequential(ConvBlock(inputs, half), *(Bottleneck(half, residual) for _ in range(repeats)))
        self.around, self.join = ConvBlock(inputs, half), ConvBlock(2 * half, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        return self.join(torch.cat([self.through(maps), self.around(maps)], 1))


class PyramidPooling(nn.Module):
    """SPPF: a map, joined with its maxima over windows of 5, 9 and 13 cells."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.reduce, self.join = ConvBlock(inputs, half), ConvBlock(4 * half, outputs)

    def forward(self, maps: Tensor) -> Tensor:
        pooled = [self.reduce(maps)]
        for _ in range(3):
            pooled.append(F.max_pool2d(pooled[-1], 5, 1, 2))
        return self.join(torch.cat(pooled, 1))
