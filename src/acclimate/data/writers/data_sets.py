"""Predictions as a YOLO or Pascal VOC data set, with its images, that any tool can train on.

Neither format has room for scores or ids, so the folder also holds the same predictions as a COCO file.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import yaml

from acclimate.data.formats.coco import PREDICTIONS_MARK, SCORED_FILE
from acclimate.data.geometry import corner_and_size
from acclimate.data.images import JPEG_FORMATS, decode, exif_orientation, is_plain_png, open_image
from acclimate.data.records import Category
from acclimate.data.writers.base import ImageBoxes, Write
from acclimate.data.writers.coco import coco_writer
from acclimate.data.writers.names import output_stems
from acclimate.data.writers.staging import replacing

_RARE_JPEG_SUFFIXES = (".jpe", ".jfif", ".mpo")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_VOC_FILE = """\
<annotation>
  <folder>{}</folder>
  <filename>{}</filename>
  <size>
    <width>{}</width>
    <height>{}</height>
    <depth>3</depth>
  </size>
{}</annotation>
"""
_VOC_OBJECT = """\
  <object>
    <name>{}</name>
    <truncated>0</truncated>
    <difficult>0</difficult>
    <score>{:.4f}</score>
    <bndbox>
      <xmin>{}</xmin>
      <ymin>{}</ymin>
      <xmax>{}</xmax>
      <ymax>{}</ymax>
    </bndbox>
  </object>
"""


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
    class_texts = list(map(_xml_text, class_names))
    with _data_set(folder, categories, class_names) as (root, write_scores):
        (root / "ImageSets/Main").mkdir(parents=True)
        with (root / "ImageSets/Main/train.txt").open("w", encoding="utf-8") as listed:

            def write(image: ImageBoxes) -> None:
                stem = stems[image.index]
                file = _add_image(image.path, root / "JPEGImages" / stem)
                _put(root / "Annotations" / f"{stem}.xml", _annotation(image, file, class_texts))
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


def _annotation(image: ImageBoxes, file: Path, class_texts: Sequence[str]) -> str:
    """In whole pixels, which is all that most readers of VOC take."""
    assert image.scores is not None
    height, width = image.size
    starts, ends = np.hsplit(image.boxes.round().astype(int), 2)
    starts = np.minimum(starts, (width - 1, height - 1))
    corners = np.hstack([starts, np.maximum(ends, starts + 1)])
    rows = zip(image.classes.tolist(), image.scores.tolist(), corners.tolist(), strict=True)
    objects = "".join(_VOC_OBJECT.format(class_texts[index], score, *box) for index, score, box in rows)
    return _VOC_FILE.format(_xml_text(file.parent.name), _xml_text(file.name), width, height, objects)


def _xml_text(text: str) -> str:
    return escape(_NOT_IN_XML.sub("_", text))


def _add_image(original: Path, stem: Path) -> Path:
    """A copy, since some trainers rewrite images in place. With an EXIF turn or over 8 bits, as the model saw it."""
    suffix = ".jpg" if original.suffix.lower() in _RARE_JPEG_SUFFIXES else original.suffix.lower()
    with open_image(original) as opened:
        # Pillow calls 16-bit colour RGB, and shows its depth only in how it would decode it.
        is_deep = opened.mode.startswith(("I", "F")) or any(";16" in str(tile.args) for tile in opened.tile)
        content, is_jpeg = original.read_bytes(), opened.format in JPEG_FORMATS
        is_changed = is_deep or (not is_plain_png(opened, content) and exif_orientation(opened) != 1)
    file = stem.with_name(stem.name + (suffix if not is_changed else ".jpg" if is_jpeg else ".png"))
    file.parent.mkdir(parents=True, exist_ok=True)
    if is_changed:
        decode(original).save(file, quality=95, subsampling=0)
    else:
        file.write_bytes(content)
    return file


def _put(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
