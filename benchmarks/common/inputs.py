"""Seeded data sets of coloured rectangles, of any size."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

_GRAIN_SIDE = 256
_GUESSES_A_BOX = 2


class Box(NamedTuple):
    label: int
    x1: int
    y1: int
    x2: int
    y2: int

    @property
    def as_coco(self) -> list[int]:
        return [self.x1, self.y1, self.x2 - self.x1, self.y2 - self.y1]


@dataclass(frozen=True)
class Shape:
    """How large a data set is. `boxes` are those of one image."""

    images: int
    width: int = 640
    height: int = 480
    boxes: int = 50
    classes: int = 20

    @property
    def class_names(self) -> list[str]:
        return [f"class {label}" for label in range(self.classes)]


def scenes(shape: Shape, seed: int = 0) -> Iterator[tuple[str, list[Box]]]:
    """Each image's stem and boxes. Their sides are 4 to 12% of the image's height, and every class has its turn."""
    random = np.random.default_rng(seed)
    for index in range(shape.images):
        labels = (index * shape.boxes + np.arange(shape.boxes)) % shape.classes
        sides = random.uniform(0.04, 0.12, (shape.boxes, 2)) * shape.height
        corners = random.uniform(0, (shape.width, shape.height) - sides)
        yield f"{index:07}", [Box(*row) for row in np.c_[labels, corners, corners + sides].astype(int).tolist()]


def write_coco(file: Path, shape: Shape, seed: int = 0, image_folder: str = ".") -> None:
    images, annotations = [], []
    for index, (stem, boxes) in enumerate(scenes(shape, seed), 1):
        name = Path(image_folder, f"{stem}.jpg").as_posix()
        images.append({"id": index, "file_name": name, "width": shape.width, "height": shape.height})
        annotations += [{"image_id": index, "category_id": box.label + 1, "bbox": box.as_coco} for box in boxes]
    annotations = [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)]
    categories = [{"id": number, "name": name} for number, name in enumerate(shape.class_names, 1)]
    file.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def write_detection_set(folder: Path, shape: Shape, seed: int = 0) -> Path:
    """Draw the images into `folder`. Returns the COCO file beside it."""
    _draw(((folder / f"{stem}.jpg", boxes) for stem, boxes in scenes(shape, seed)), shape, seed)
    write_coco(folder.with_suffix(".json"), shape, seed, folder.name)
    return folder.with_suffix(".json")


def write_classification_set(folder: Path, shape: Shape, seed: int = 0) -> Path:
    """A folder for each class. An image has the class of its first box."""
    names = shape.class_names
    _draw(((folder / names[boxes[0].label] / f"{stem}.jpg", boxes) for stem, boxes in scenes(shape, seed)), shape, seed)
    return folder


def write_guesses(file: Path, shape: Shape, seed: int = 0) -> Path:
    """A COCO results list for the set of that shape and seed, with two boxes near each true one."""
    random, results = np.random.default_rng([seed, 1]), []
    for index, (_, boxes) in enumerate(scenes(shape, seed), 1):
        true = boxes * _GUESSES_A_BOX
        moved = np.array([box.as_coco for box in true], float)
        moved[:, :2] += random.normal(0, 0.15, (len(true), 2)) * moved[:, 2:]
        results += [
            {"image_id": index, "category_id": box.label + 1, "bbox": bbox, "score": score}
            for box, bbox, score in zip(true, moved.round(2).tolist(), random.random(len(true)).tolist(), strict=True)
        ]
    file.write_text(json.dumps(results))
    return file


def _draw(images: Iterable[tuple[Path, list[Box]]], shape: Shape, seed: int) -> None:
    """The ground is grainy, since a flat JPEG decodes much faster than a photograph."""
    colours = np.random.default_rng(0).integers(0, 256, (shape.classes, 3)).tolist()
    random = np.random.default_rng([seed, 2])
    grain = random.uniform(60, 160, 3) + random.normal(0, 12, (_GRAIN_SIDE, _GRAIN_SIDE, 3))
    padding = (0, shape.height), (0, shape.width), (0, 0)
    ground = Image.fromarray(np.pad(grain.clip(0, 255).astype(np.uint8), padding, "wrap"))
    for path, boxes in images:
        left, top = random.integers(0, _GRAIN_SIDE, 2).tolist()
        image = ground.crop((left, top, left + shape.width, top + shape.height))
        draw = ImageDraw.Draw(image)
        for box in boxes:
            draw.rectangle(box[1:], tuple(colours[box.label]), "black")
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality=85)
