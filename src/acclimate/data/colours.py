"""Giving an image the colours of another set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageStat

from acclimate.data.images import decode


def usual_colours(paths: Sequence[Path]) -> NDArray[np.float64]:
    """[2, 3]: the mean and the deviation of each channel within an image, averaged over the images."""
    return np.mean([_colours(decode(path)) for path in paths], 0)


def recoloured(path: Path, colours: NDArray[np.float64]) -> Image.Image:
    image = decode(path)
    mean, deviation = _colours(image)
    levels = (np.arange(256)[:, None] - mean) / deviation.clip(1) * colours[1] + colours[0]
    return image.point(levels.T.clip(0, 255).round().astype(int).ravel().tolist())


def _colours(image: Image.Image) -> NDArray[np.float64]:
    statistics = ImageStat.Stat(image)
    return np.array([statistics.mean, statistics.stddev])
