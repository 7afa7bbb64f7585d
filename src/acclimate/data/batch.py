"""Batches as tensors of fixed shape. Boxes are (x1, y1, x2, y2) in the pixels of the resized image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from acclimate.hardware import sent

CANVAS_MULTIPLE = 32


@dataclass(frozen=True)
class PerImage:
    """A record whose tensors all have one row per image, and so are sliced and moved together."""

    def __getitem__(self, images: slice) -> Self:
        return self.map(lambda tensor: tensor[images])

    def to(self, device: torch.device) -> Self:
        """From the host to a device, or back."""
        return self.map(lambda tensor: sent(tensor, device) if tensor.device.type == "cpu" else tensor.to(device))

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        values = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}
        changed = {name: v.map(change) if isinstance(v, PerImage) else change(v) for name, v in values.items()}
        return replace(self, **changed)


@dataclass(frozen=True)
class Images(PerImage):
    """`pixels` is uint8 RGB [N, 3, H, W]. Each image lies at the top left; `sizes` [N, 2] is its height and width."""

    pixels: Tensor
    sizes: Tensor

    @classmethod
    def stack(cls, arrays: Sequence[NDArray[np.uint8 | np.float32]], canvas: tuple[int, int]) -> Self:
        """Lay [h, w, 3] arrays on canvases of the given height and width."""
        pixels = np.zeros((len(arrays), *canvas, 3), arrays[0].dtype)
        for slot, array in zip(pixels, arrays, strict=True):
            slot[: array.shape[0], : array.shape[1]] = array
        return cls(torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.tensor([a.shape[:2] for a in arrays]))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of batches on equal canvases."""
        return cls(torch.cat([part.pixels for part in parts]), torch.cat([part.sizes for part in parts]))

    def __len__(self) -> int:
        return len(self.pixels)

    def inside(self) -> Tensor:
        """[N, 1, H, W]: true on the image, false on its padding."""
        rows, columns = (torch.arange(extent, device=self.sizes.device) for extent in self.pixels.shape[2:])
        return ((rows < self.sizes[:, :1])[:, :, None] & (columns < self.sizes[:, 1:])[:, None])[:, None]


@dataclass(frozen=True)
class Boxes(PerImage):
    """`corners` [N, M, 4], `classes` [N, M], and `valid` [N, M], which is false on padding. M is at least 1."""

    corners: Tensor
    classes: Tensor
    valid: Tensor

    @classmethod
    def stack(cls, corners: Sequence[NDArray[np.floating]], classes: Sequence[NDArray[np.int64]]) -> Boxes:
        counts = np.array([len(of_image) for of_image in classes])
        valid = np.arange(counts.max(initial=1)) < counts[:, None]
        padded_corners, padded_classes = np.zeros((*valid.shape, 4), np.float32), np.zeros(valid.shape, np.int64)
        padded_corners[valid], padded_classes[valid] = np.concatenate(corners), np.concatenate(classes)
        return Boxes(*map(torch.from_numpy, (padded_corners, padded_classes, valid)))

    def trimmed(self) -> Self:
        """Without the padding that all images have at their end. The host waits to see how much that is."""
        length = 1 + max(self.valid.any(0).nonzero().flatten().tolist(), default=0)
        return self.map(lambda tensor: tensor[:, :length])


@dataclass(frozen=True)
class ScoredBoxes(Boxes):
    """Detections, best first, with `scores` [N, M]."""

    scores: Tensor


@dataclass(frozen=True)
class Batch(PerImage):
    """Weak views, and in `seeds` [N] the source of every random choice that is made about each image.

    `translated` holds the same views of the images' translated copies.
    """

    images: Images
    seeds: Tensor
    translated: Images | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.seeds)


@dataclass(frozen=True)
class LabelledBatch(Batch):
    labels: Boxes


@dataclass(frozen=True)
class Pairs(PerImage):
    """As many source as target images, for a loss that sets the domains beside each other."""

    source: LabelledBatch
    target: Batch

    def __len__(self) -> int:
        return len(self.source)


def resized_shape(shape: Sequence[int], short_side: int, max_side: int) -> tuple[int, int]:
    """Height and width with the short side at `short_side`, or less if the long side would pass `max_side`."""
    scale = min(short_side / min(shape), max_side / max(shape))
    return max(1, int(shape[0] * scale + 0.5)), max(1, int(shape[1] * scale + 0.5))


def canvas_for(shapes: Sequence[Sequence[int]], multiple: int = CANVAS_MULTIPLE) -> tuple[int, int]:
    height, width = (-(-max(*sides, CANVAS_MULTIPLE) // multiple) * multiple for sides in zip(*shapes, strict=True))
    return height, width
