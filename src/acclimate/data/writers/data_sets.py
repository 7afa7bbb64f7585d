"""Predictions as a YOLO or Pascal VOC data set, with its images, that any tool can train on.

Neither format has room for scores or ids, so the folder also holds the same predictions as a COCO file.
"""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

from acclimate.data.formats.coco import PREDICTIONS_MARK, SCORED_FILE
from acclimate.data.geometry import corner_and_size
from acclimate.data.images import decode, exif_orientation, open_image
from acclimate.data.records import Category
from acclimate.data.writers.base import ImageBoxes, Write
from acclimate.data.writers.coco import coco_writer
from acclimate.data.writers.names import output_stems
from acclimate.data.writers.staging import replacing

_RARE_JPEG_SUFFIXES = (".jpe", ".jfif", ".mpo")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def yolo_numbers(categories: Sequence[Category]) -> list[int]:
    """The user's ids if they count from 0 without a gap, as YOLO demands. Otherwise the classes' places."""
    places = range(len(categories))
    ids = [str(category.id) for category in categories]
    return list(map(int, ids) if set(ids) == set(map(str, places)) else places)


@contextmanager
def yolo_writer(folder: Path, categories: Sequence[Category], names: Sequence[str]) -> Iterator[Write]:
    """`names` are those of all the images, by `ImageBoxes.index`."""
    stems, numbers = output_stems(names), yolo_numbers(categories)
    classes = dict(sorted(zip(numbers, (category.name for category in categories), strict=True)))
    with _data_set(folder, categories, list(classes.values())) as (root, write_scores):
        # Trainers insist on a validation split. Without `path`, they start from this file's folder.
        config = {"train": "images", "val": "images", "nc": len(classes), "names": classes}
        _put(root / "data.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False))

        def write(image: ImageBoxes) -> None:
            file = _add_image(image.path, root / "images" / stems[image.index])
            boxes = corner_and_size(image.boxes) / np.tile(image.size[::-1], 2)
            boxes[:, :2] += boxes[:, 2:] / 2
            rows = zip(image.classes.tolist(), boxes.tolist(), strict=True)
            lines = (f"{numbers[index]} {x:.7f} {y:.7f} {w:.7f} {h:.7f}\n" for index, (x, y, w, h) in rows)
            _put(root / "labels" / f"{stems[image.index]}.txt", "".join(lines))
            write_scores(replace(image, copy=file.relative_to(root).as_posix()))

        yield write


@contextmanager
def voc_writer(folder: Path, categories: Sequence[Category], names: Sequence[str]) -> Iterator[Write]:
    stems, class_names = output_stems(names, flat=True), [category.name for category in categories]
    with _data_set(folder, categories, class_names) as (root, write_scores):
        (root / "ImageSets/Main").mkdir(parents=True)
        with (root / "ImageSets/Main/train.txt").open("w", encoding="utf-8") as listed:

            def write(image: ImageBoxes) -> None:
                stem = stems[image.index]
                file = _add_image(image.path, root / "JPEGImages" / stem)
                _put(root / "Annotations" / f"{stem}.xml", _annotation(image, file, class_names))
                listed.write(f"{stem}\n")
                write_scores(replace(image, copy=file.relative_to(root).as_posix()))

            yield write


@contextmanager
def _data_set(folder: Path, categories: Sequence[Category], classes: Sequence[str]) -> Iterator[tuple[Path, Write]]:
    with (
        replacing(folder, "--out") as root,
        coco_writer(root / SCORED_FILE, categories, PREDICTIONS_MARK, home=folder) as write_scores,
    ):
        _put(root / "classes.txt", "".join(f"{' '.join(name.splitlines())}\n" for name in classes))
        yield root, write_scores


def _annotation(image: ImageBoxes, file: Path, class_names: Sequence[str]) -> str:
    """In whole pixels, which is all that most readers of VOC take."""

    def add(parent: ElementTree.Element, tag: str, **children: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in children.items():
            ElementTree.SubElement(element, name).text = _NOT_IN_XML.sub("_", str(value))
        return element

    assert image.scores is not None
    (height, width), root = image.size, ElementTree.Element("annotation")
    add(root, "folder").text, add(root, "filename").text = file.parent.name, file.name
    add(root, "size", width=width, height=height, depth=3)
    for (x1, y1, x2, y2), index, score in zip(
        image.boxes.round().astype(int), image.classes, image.scores, strict=True
    ):
        element = add(root, "object", name=class_names[index], truncated=0, difficult=0, score=f"{score:.4f}")
        x1, y1 = min(x1, width - 1), min(y1, height - 1)
        add(element, "bndbox", xmin=x1, ymin=y1, xmax=max(x2, x1 + 1), ymax=max(y2, y1 + 1))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _add_image(original: Path, stem: Path) -> Path:
    """A copy, since some trainers rewrite images in place. With an EXIF turn or over 8 bits, as the model saw it."""
    suffix = ".jpg" if original.suffix.lower() in _RARE_JPEG_SUFFIXES else original.suffix.lower()
    with open_image(original) as opened:
        # Pillow calls 16-bit colour RGB, and shows its depth only in how it would decode it.
        is_deep = opened.mode.startswith(("I", "F")) or any(";16" in str(tile.args) for tile in opened.tile)
        is_changed, is_jpeg = is_deep or exif_orientation(opened) != 1, opened.format in ("JPEG", "MPO")
    file = stem.with_name(stem.name + (suffix if not is_changed else ".jpg" if is_jpeg else ".png"))
    file.parent.mkdir(parents=True, exist_ok=True)
    if is_changed:
        decode(original).save(file, quality=95, subsampling=0)
    else:
        shutil.copyfile(original, file)
    return file


def _put(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
