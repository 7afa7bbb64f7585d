"""Drawn underwater scenes. The source is a clear lagoon; the target is a murky harbour, with many animals in shade."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from acclimate.data.records import Category, ImageSet, LabelledSet
from acclimate.data.writing import write_coco

SIDE = 128
_CLASSES = ("fish", "starfish", "jellyfish")
_SUPERSAMPLING = 2
_PLACES = 3  # Animals take distinct cells of a grid with this many on a side, so that none hides another.

Floats = NDArray[np.float64]


class _Site(NamedTuple):
    """Each animal gets between `least_light` and all of the light."""

    water: tuple[int, int, int]
    least_light: float


_LAGOON, _HARBOUR = _Site((40, 110, 170), 1), _Site((110, 150, 130), 0.1)


def write_set(folder: Path, count: int, murky: bool, random: np.random.Generator, labelled: bool = True) -> Path:
    """Draw images into `folder`. Returns the COCO file beside it, or the folder if it is not `labelled`."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = tuple(folder / f"{number:04}.png" for number in range(count))
    boxes, classes = [], []
    for path in paths:
        image, corners, kinds = _scene(random, _HARBOUR if murky else _LAGOON)
        (_murky(image, random) if murky else image).save(path, compress_level=1)
        boxes.append(corners)
        classes.append(kinds)
    if not labelled:
        return folder
    names = tuple(f"{folder.name}/{path.name}" for path in paths)
    images = ImageSet(paths, names, tuple(range(1, count + 1)), np.full((count, 2), SIDE))
    categories = tuple(Category(name, number) for number, name in enumerate(_CLASSES, 1))
    offsets = np.cumsum([0, *map(len, classes)])
    labels = LabelledSet(
        images, categories, offsets, np.concatenate(boxes), np.concatenate(classes), np.zeros(offsets[-1], bool)
    )
    write_coco(labels, folder.with_suffix(".json"))
    return folder.with_suffix(".json")


def _outline(kind: str) -> Floats:
    """[points, 2], within the unit circle."""
    if kind == "fish":
        angles = np.linspace(-2.7, 2.7, 20)
        return np.vstack([np.c_[0.25 + 0.75 * np.cos(angles), 0.42 * np.sin(angles)], [[-0.9, 0.42], [-0.9, -0.42]]])
    if kind == "starfish":
        angles = np.arange(10) * np.pi / 5
        return np.c_[np.cos(angles), np.sin(angles)] * np.tile([1, 0.42], 5)[:, None]
    angles = np.linspace(np.pi, 2 * np.pi, 14)
    tentacles = np.c_[np.linspace(0.6, -0.6, 9), np.tile([0.1, 0.85], 5)[:9]]
    return np.vstack([0.8 * np.c_[np.cos(angles), np.sin(angles)], tentacles])


def _clouds(random: np.random.Generator, cells: int, side: int) -> Floats:
    """Smooth noise [side, side, 1], about 0 to 1."""
    coarse = Image.fromarray(random.random((cells, cells), np.float32))
    return np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC), np.float64)[..., None]


def _scene(random: np.random.Generator, site: _Site) -> tuple[Image.Image, Floats, NDArray[np.int64]]:
    side = SIDE * _SUPERSAMPLING
    water = site.water + random.uniform(-20, 20, 3) + 50 * (_clouds(random, 4, side) - 0.5)
    image = Image.fromarray(water.clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for x, y, width, height in random.uniform((0, 0, 6, 6), (side, side, 30, 30), (6, 4)):
        draw.ellipse((x, y, x + width, y + height), tuple(random.integers(90, 200, 3)))

    places = random.choice(_PLACES**2, random.integers(3, 7), replace=False)
    classes = random.integers(len(_CLASSES), size=len(places))
    boxes = []
    for place, kind in zip(places, classes, strict=True):
        centre = (np.array(divmod(place, _PLACES)) + random.uniform(0.35, 0.65, 2)) * side / _PLACES
        turn = random.uniform(-0.6, 0.6)
        rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        mirror = np.array([random.choice([-1, 1]), 1])
        points = centre + _outline(_CLASSES[kind]) * mirror @ rotation * random.uniform(22, 38)
        colour = random.uniform((190, 110, 40), 255) * random.uniform(site.least_light, 1)
        draw.polygon([tuple(point) for point in points], tuple(colour.astype(int)))
        boxes.append(np.r_[points.min(0), points.max(0)].clip(0, side) / _SUPERSAMPLING)
    return image.reduce(_SUPERSAMPLING), np.array(boxes), classes


def _murky(image: Image.Image, random: np.random.Generator) -> Image.Image:
    clear = np.asarray(image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1))), np.float64)
    visibility = random.uniform(0.4, 0.9) * (0.6 + 0.6 * _clouds(random, 3, SIDE))
    silt = np.array([95, 110, 60]) + 70 * (_clouds(random, 10, SIDE) - 0.5)
    pixels = visibility * clear + (1 - visibility) * silt + random.normal(0, 7, (SIDE, SIDE, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
