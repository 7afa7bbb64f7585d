"""ROIAlign over the pyramid: 7x7 bins, half-pixel aligned, with ceil(bin size) samples on each axis."""

from dataclasses import dataclass
from functools import cached_property, reduce

import torch
from torch import Tensor
from torchvision.ops import roi_align

from acclimate.hardware import constants
from acclimate.models.layers.mixer import RowMixer
from acclimate.models.rcnn.pyramid import LEVEL_STRIDES, Pyramid, Shapes, cells_before

BINS = 7
POOLED_LEVELS = 4
_FIXED_SAMPLES = 2
_OFF_THE_MAP = (0.0, -1e3, -1e3, -1e3, -1e3)


@dataclass(frozen=True)
class Regions:
    """Boxes [N, R, 4] inside their images, ready to be pooled from any pyramid of the given shapes.

    A box of side `canonical_size` is pooled from p4, one of half that side from p3, and so on.
    `as_torchvision` leaves out the half pixel, takes two samples a bin, and makes a box at least one cell wide.
    """

    boxes: Tensor
    shapes: Shapes
    canonical_size: float
    as_torchvision: bool = False

    def pool(self, pyramid: Pyramid) -> Tensor:
        """[N, R, 49 * C], ordered row, column, channel."""
        if torch.compiler.is_exporting():
            pooled = self._pool_level_by_level(pyramid)
        else:
            pooled = self._mixer(pyramid.table.float()) if self.boxes.is_cpu else self.pool_with_torchvision(pyramid)
        return pooled.reshape(*self.boxes.shape[:2], -1)

    def average(self, maps: list[Tensor]) -> Tensor:
        """[N, R]: the mean under each box of its level's map [N, 1, H, W]."""
        return self.pool(Pyramid(maps, sizes=torch.empty(0))).mean(2)

    def pool_with_torchvision(self, pyramid: Pyramid) -> Tensor:
        """[N * R, 7, 7, C]. Every level gets every box, so that shapes are fixed."""
        parts = (self._aligned(pyramid, level, rois) for level, rois in enumerate(self._on_each_level))
        return reduce(torch.add, parts).permute(0, 2, 3, 1)

    def _pool_level_by_level(self, pyramid: Pyramid) -> Tensor:
        """The same for onnxruntime, to which a box without area costs as much as any, and varying shapes nothing."""
        rois, levels = _numbered(self.boxes), self.levels.flatten()
        chosen = [(levels == level).nonzero()[:, 0] for level in range(POOLED_LEVELS)]
        parts = [self._aligned(pyramid, level, rois.index_select(0, rows)) for level, rows in enumerate(chosen)]
        order = torch.cat(chosen)
        places = torch.zeros_like(levels).scatter(0, order, torch.arange(order.shape[0]))
        return torch.cat(parts).index_select(0, places).permute(0, 2, 3, 1)

    def _aligned(self, pyramid: Pyramid, level: int, rois: Tensor) -> Tensor:
        maps, samples = pyramid.maps[level].float(), _FIXED_SAMPLES if self.as_torchvision else -1
        return roi_align(maps, rois, BINS, 1 / LEVEL_STRIDES[level], samples, aligned=not self.as_torchvision)

    @cached_property
    def levels(self) -> Tensor:
        """[N, R], with 0 for p2."""
        sides = (self.boxes[..., 2:] - self.boxes[..., :2]).prod(-1).sqrt()
        return (4 + torch.log2(sides / self.canonical_size + 1e-8)).floor().clamp(2, 1 + POOLED_LEVELS).long() - 2

    @cached_property
    def _on_each_level(self) -> Tensor:
        """[levels, N * R, 5]. The boxes of other levels are a point off the map, which pools to zero."""
        here = (torch.arange(POOLED_LEVELS, device=self.boxes.device)[:, None] == self.levels.flatten())[..., None]
        return _numbered(self.boxes).where(here, constants(_OFF_THE_MAP, self.boxes.device))

    @cached_property
    def _mixer(self) -> RowMixer:
        """The pooling as one sparse matrix. It is separable, and teacher and student share it."""
        count, regions, _ = self.boxes.shape
        levels = self.levels.flatten()
        height, width = torch.tensor(self.shapes)[levels].unbind(1)
        x1, y1, x2, y2 = (self.boxes.flatten(0, 1) / torch.tensor(LEVEL_STRIDES)[levels, None]).unbind(1)
        before = cells_before(self.shapes)
        image = torch.arange(count).repeat_interleave(regions)
        bins = torch.arange(count * regions * BINS).view(-1, BINS)
        return RowMixer.separable(
            _bin_weights(y1, y2, height, self.as_torchvision),
            _bin_weights(x1, x2, width, self.as_torchvision),
            y=bins[:, :, None],
            x=bins[:, None],
            origin=(torch.tensor(before)[levels] * count + image * height * width)[:, None, None],
            width=width[:, None, None],
            table_rows=before[-1] * count,
        )


def _numbered(boxes: Tensor) -> Tensor:
    """[N, R, 4] to [N * R, 5], with each box's image first."""
    count, regions, _ = boxes.shape
    image = torch.arange(count, device=boxes.device)[:, None, None].expand(-1, regions, 1)
    return torch.cat([image, boxes], -1).flatten(0, 1)


def _bin_weights(start: Tensor, end: Tensor, extent: Tensor, as_torchvision: bool) -> Tensor:
    """[R * 7, longest extent]: the weight of each cell of one axis in each bin. The arguments are [R], in cells."""
    start, end = (start, end.maximum(start + 1)) if as_torchvision else (start - 0.5, end - 0.5)
    size = ((end - start) / BINS)[:, None, None]
    samples = torch.full_like(size, _FIXED_SAMPLES) if as_torchvision else size.ceil().clamp(min=1)
    sample = torch.arange(int(samples.max()))
    last = (extent - 1)[:, None, None]
    position = start[:, None, None] + torch.arange(BINS)[:, None] * size + (sample + 0.5) * size / samples
    # A map can end before its image does, and a sample more than a cell beyond it counts as zero.
    share = ((sample < samples) & (size > 0) & (position <= last + 1)) / samples
    position = position.clamp(min=0).minimum(last)
    low, fraction = position.long(), position.frac()
    weights = torch.zeros(len(start), BINS, int(extent.max()))
    weights.scatter_add_(2, low, share * (1 - fraction)).scatter_add_(2, (low + 1).minimum(last), share * fraction)
    return weights.flatten(0, 1)
