"""A toy classification task that a tiny network learns in a few dozen steps: which way do the stripes run?"""

from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ("across", "checked", "upright")


def draw(name: str, shifted: bool, random: np.random.Generator, side: int = 40) -> Image.Image:
    """The class survives flips, crops and changes of colour. A shifted image is dim, blue and noisier."""
    period, phase = random.uniform(7, 11), random.uniform(0, 2 * np.pi)
    wave = np.sign(np.sin(2 * np.pi * np.arange(side) / period + phase))
    rows, columns = np.meshgrid(wave, wave, indexing="ij")
    pattern = {"across": rows, "upright": columns, "checked": rows * columns}[name][..., None]
    colour, contrast, noise = ((60, 80, 150), 35, 14) if shifted else ((150, 130, 110), 80, 6)
    pixels = colour + contrast * pattern + random.normal(0, noise, (side, side, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_classes(folder: Path, per_class: int, shifted: bool, random: np.random.Generator, side: int = 40) -> Path:
    """A folder per class."""
    for name in CLASSES:
        (folder / name).mkdir(parents=True)
        for index in range(per_class):
            draw(name, shifted, random, side).save(folder / name / f"{index}.png")
    return folder


def write_domains(folder: Path, per_class: int = 8, side: int = 40, seed: int = 0) -> Path:
    """The folders `source` and `val`, and the shifted `target` and `test`. The scored ones have half the images."""
    random = np.random.default_rng(seed)
    for name, shifted, share in (("source", False, 1), ("val", False, 2), ("target", True, 1), ("test", True, 2)):
        write_classes(folder / name, max(1, per_class // share), shifted, random, side)
    return folder
