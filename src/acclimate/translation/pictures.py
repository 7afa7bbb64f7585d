"""From image files to what the generators see, and from their output to copies of the original's size."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from acclimate.data.images import decode
from acclimate.data.prefetching import prefetched
from acclimate.data.records import ImageSet
from acclimate.hardware import usable_cores
from acclimate.translation.networks import Generator
from acclimate.translation.settings import Networks

_CACHE_BYTES = 2**30
_BATCH_PIXELS = 2**18
_PIXELS_IN_FLIGHT = 2**26
_STRIP_PIXELS = 2**22


def workers_for(images: ImageSet) -> int:
    """Threads that each hold a whole image: fewer for large ones."""
    return min(8, usable_cores(), _PIXELS_IN_FLIGHT // int(images.sizes.prod(1).max()))


def shrunk(image: Image.Image, side: int) -> NDArray[np.uint8]:
    """[side, side, 3], whatever the image's proportions, as in CycleGAN."""
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC))


def to_signed(pixels: NDArray[np.uint8], device: torch.device) -> Tensor:
    """From [N, H, W, 3] to channels-last [N, 3, H, W], from -1 to 1."""
    return torch.from_numpy(pixels).to(device, non_blocking=True).permute(0, 3, 1, 2) / 127.5 - 1


class Crops:
    """A set's training views. Each follows from the key and the step alone, so a resumed run sees the same."""

    def __init__(self, images: ImageSet, spec: Networks, *key: int) -> None:
        self.images, self.spec, self.key = images, spec, key
        self._cache: dict[int, NDArray[np.uint8]] = {}

    def view(self, step: int) -> NDArray[np.uint8]:
        """[crop, crop, 3]."""
        epoch, place = divmod(step, len(self.images))
        pixels = self._load(int(_order(len(self.images), *self.key, 0, epoch)[place]))
        random = np.random.default_rng([*self.key, 1, step])
        top, left = random.integers(self.spec.load_size - self.spec.crop + 1, size=2)
        return pixels[top : top + self.spec.crop, left : left + self.spec.crop][:, :: random.choice([1, -1])]

    def _load(self, index: int) -> NDArray[np.uint8]:
        if index in self._cache:
            return self._cache[index]
        pixels = shrunk(decode(self.images.paths[index]), self.spec.load_size)
        if len(self._cache) * pixels.nbytes < _CACHE_BYTES:
            self._cache[index] = pixels
        return pixels


@lru_cache(maxsize=4)  # Each of the two sets may be at the turn of an epoch.
def _order(images: int, *key: int) -> NDArray[np.int64]:
    return np.random.default_rng(key).permutation(images)


def copies_of[Result](
    generator: Generator, images: ImageSet, use: Callable[[int, Image.Image], Result]
) -> Iterator[Result]:
    """Translate each image, and `use` its index and its copy in a thread. A copy has its upright original's size."""

    def work(numbered: tuple[int, NDArray[np.float32]]) -> Result:
        return use(numbered[0], _full_copy(images, *numbered, generator.spec))

    return prefetched(work, enumerate(_outputs(generator, images)), workers_for(images))


def save_copy(copy: Image.Image, file: Path | BinaryIO) -> None:
    """Losslessly, so that no compression marks tell a copy from a real image."""
    copy.save(file, "PNG", compress_level=1)


def _outputs(generator: Generator, images: ImageSet) -> Iterator[NDArray[np.float32]]:
    """For each image [crop, crop, 3], in gray levels: its translation, or the change that makes it."""
    spec, device = generator.spec, generator.last.weight.device
    small = prefetched(lambda path: shrunk(decode(path), spec.crop), images.paths, workers_for(images))
    for batch in batched(small, max(1, _BATCH_PIXELS // spec.crop**2), strict=False):
        signed = to_signed(np.stack(batch), device)
        with torch.no_grad():
            levels = 127.5 * (generator(signed) - (signed if spec.output == "change" else -1))
        yield from levels.permute(0, 2, 3, 1).cpu().numpy()


def _full_copy(images: ImageSet, index: int, output: NDArray[np.float32], spec: Networks) -> Image.Image:
    """Enlarge one of `_outputs` bicubically, in strips, so that a huge image never exists in floating point."""
    height, width = images.sizes[index].tolist()
    copy = decode(images.paths[index]) if spec.output == "change" else Image.new("RGB", (width, height))
    channels = [Image.fromarray(output[..., channel]) for channel in range(3)]
    rows = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        bottom = min(height, top + rows)
        part = (0, top * spec.crop / height, spec.crop, bottom * spec.crop / height)
        enlarged = (channel.resize((width, bottom - top), Image.Resampling.BICUBIC, part) for channel in channels)
        strip = np.dstack([np.asarray(channel) for channel in enlarged])
        strip += np.asarray(copy.crop((0, top, width, bottom)))
        copy.paste(Image.fromarray(strip.round().clip(0, 255).astype(np.uint8)), (0, top))
    return copy
