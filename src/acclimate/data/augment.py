"""Strong augmentation, batched on the device. It changes pixel values only, so boxes carry over from the weak view."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.config import Augment, Augmentation
from acclimate.data.batch import Batch, Images
from acclimate.data.draws import random_bits, uniform, uniforms
from acclimate.hardware import constants, without_autocast

# Probability, then the bounds of the area share and of height / width.
_ERASES = ((0.7, 0.05, 0.2, 0.3, 3.3), (0.5, 0.02, 0.2, 0.1, 6.0), (0.3, 0.02, 0.2, 0.05, 8.0))
_ERASE_TRIES = 100


def augmented(batch: Batch, steps: Collection[Augmentation], settings: Augment) -> Images:
    """The batch's images after the named steps, which always run in the order jitter, blur, erase, mask."""
    if not steps:
        return batch.images
    with without_autocast(batch.seeds):
        pixels = batch.images.pixels.to(torch.float32, memory_format=torch.contiguous_format)
        for name, step in _STEPS.items():
            if name in steps:
                pixels = step(pixels, batch, settings)
        return replace(batch.images, pixels=pixels.round().to(torch.uint8) * batch.images.inside())


def _between(draw: Tensor, bounds: Sequence[float] | Sequence[Tensor]) -> Tensor:
    return bounds[0] + draw * (bounds[1] - bounds[0])


def _jitter(pixels: Tensor, batch: Batch, settings: Augment) -> Tensor:
    """Contrast, brightness and saturation together for 80% of images, then grayscale for 20%."""
    apply, gray, *weights = uniform(batch.seeds, "jitter", 5)[..., None, None, None].unbind(1)
    contrast, brightness, saturation = (torch.where(apply < 0.8, _between(w, (0.6, 1.4)), 1) for w in weights)

    def luma(x: Tensor) -> Tensor:
        return 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]

    # Padding is still zero here, so the sum covers the image alone. Integers make it exact in any order.
    mean = batch.images.pixels.sum((1, 2, 3)) / (3 * batch.images.sizes.prod(1))
    pixels = torch.lerp(mean[:, None, None, None], pixels, contrast).clamp_(0, 255)
    pixels = pixels.mul_(brightness).clamp_(0, 255)
    pixels = torch.lerp(luma(pixels), pixels, saturation).clamp_(0, 255)
    return torch.where(gray < 0.2, luma(pixels), pixels)


def _blur(pixels: Tensor, batch: Batch, settings: Augment) -> Tensor:
    """A Gaussian for half of the images, cut at four deviations and reflected at each image's own border."""
    apply, draw = uniform(batch.seeds, "blur", 2)[..., None].unbind(1)
    deviation = _between(draw, settings.blur_deviation)
    radius = math.floor(4 * settings.blur_deviation[1] + 0.5)
    offsets = torch.arange(-radius, radius + 1, device=pixels.device)
    reach = torch.where(apply < 0.5, 4 * deviation + 0.5, 0)
    kernels = torch.exp(-0.5 * (offsets / deviation) ** 2) * (offsets.abs() <= reach)
    kernels = (kernels / kernels.sum(1, keepdim=True))[:, None, None]

    for size in batch.images.sizes[..., None].unbind(1):  # Blur down the columns and transpose, twice.
        count, _, height, width = pixels.shape
        phase = torch.arange(-radius, height + radius, device=pixels.device) % (2 * size)
        rows = torch.minimum(phase, 2 * size - 1 - phase).unfold(1, len(offsets), 1)[:, None]
        rows = rows + torch.arange(0, count * 3 * height, height, device=pixels.device).view(count, 3, 1, 1)
        # Each row is a weighted sum of others, which this does five times as fast as a depthwise convolution.
        weights = kernels.expand_as(rows).flatten(0, 2)
        sums = F.embedding_bag(rows.flatten(0, 2), pixels.reshape(-1, width), mode="sum", per_sample_weights=weights)
        pixels = sums.view(pixels.shape).mT
    return pixels


def _erase(pixels: Tensor, batch: Batch, settings: Augment) -> Tensor:
    """Up to three rectangles of noise. Each is the first of its tries that fits in the image."""
    count, _, height, width = pixels.shape
    sizes = batch.images.sizes
    rows, columns = torch.arange(height, device=pixels.device), torch.arange(width, device=pixels.device)
    probability, *bounds = constants(_ERASES, pixels.device).T[..., None]
    numbers, sizes = range(len(_ERASES)), sizes[:, None]
    # The axes are image, rectangle and try.
    tries = uniforms(batch.seeds, [f"erase shape {n}" for n in numbers], 2 * _ERASE_TRIES).unflatten(2, (-1, 2))
    area = _between(tries[..., 0], bounds[:2]) * sizes.prod(2, keepdim=True)
    ratio = _between(tries[..., 1], bounds[2:])
    extents = torch.stack([area * ratio, area / ratio], -1).sqrt().round()
    fits, first = ((extents > 1) & (extents < sizes[:, None])).all(-1).max(2)
    extent = extents.take_along_dim(first[..., None, None], 2)[:, :, 0]
    draws = uniforms(batch.seeds, [f"erase place {n}" for n in numbers], 3)
    start = (draws[..., :2] * (sizes - extent + 1)).floor()
    end = start + extent * (fits[..., None] & (draws[..., 2:] < probability))
    in_rows = (rows >= start[..., :1]) & (rows < end[..., :1])
    in_columns = (columns >= start[..., 1:]) & (columns < end[..., 1:])
    erased = (in_rows[..., None] & in_columns[:, :, None]).any(1)
    bits = random_bits(batch.seeds, "erase noise", height * width).view(count, height, width)
    noise = torch.stack([(bits >> shift).to(torch.uint8) for shift in (0, 8, 16)], 1)
    return torch.where(erased[:, None], noise, pixels)


def _mask(pixels: Tensor, batch: Batch, settings: Augment) -> Tensor:
    """MIC: black out cells of a grid that is stretched over each image."""
    count, _, height, width = pixels.shape
    sizes = batch.images.sizes
    cells = (sizes / settings.mask_block).round().long().clamp(min=1)
    row, column = (
        (torch.arange(extent, device=pixels.device) * cells[:, axis, None] // sizes[:, axis, None]).minimum(
            cells[:, axis, None] - 1
        )
        for axis, extent in enumerate((height, width))
    )
    most_cells = (height // settings.mask_block + 1) * (width // settings.mask_block + 1)
    shown = uniform(batch.seeds, "mask", most_cells) >= settings.mask_share
    cell_of_pixel = (row * cells[:, 1:])[:, :, None] + column[:, None]
    return pixels * shown.gather(1, cell_of_pixel.flatten(1)).view(count, 1, height, width)


_STEPS: dict[Augmentation, Callable[[Tensor, Batch, Augment], Tensor]] = {
    "jitter": _jitter,
    "blur": _blur,
    "erase": _erase,
    "mask": _mask,
}
