"""Predictions in COCO form: a whole file, or a bare list of results."""

from pathlib import Path
from typing import Any

from acclimate.data.formats.coco_document import index_by_id, load, look_up, objects, read_box, section
from acclimate.data.formats.stated import Stated, places
from acclimate.data.messages import refuse
from acclimate.data.records import BoxSet
from acclimate.data.values import declared_size, number
from acclimate.errors import InputError


def read_whole(path: Path, unscored: float | None) -> Stated:
    """A box without a score is refused, unless it is to have that of `unscored`."""
    document = load(path)
    entries = section(document, "annotations", path)
    images, categories = index_by_id(document, "images", path), index_by_id(document, "categories", path)
    stated = Stated(
        path,
        [image["file_name"] for image in images.values()],
        [(category["name"], category["id"]) for category in categories.values()],
        list(images),
        [declared_size(image.get("height"), image.get("width")) for image in images.values()],
    )
    return _with_boxes(stated, entries, "annotations", "the file's", unscored)


def read_results(path: Path, truth: BoxSet) -> Stated:
    """A list has no names, so its images and classes are those of `truth`, by their ids."""
    classes: list[tuple[str, int | str | None]] = [(category.name, category.id) for category in truth.categories]
    stated = Stated(path, list(truth.images.names), classes, list(map(str, truth.images.ids)))
    return _with_boxes(stated, objects(load(path), "", path), "", "the labels'", None)


def _with_boxes(stated: Stated, entries: list[dict[str, Any]], key: str, owner: str, unscored: float | None) -> Stated:
    """Boxes stay as they are: a bad one is the model's mistake."""
    if unscored is None and entries and not any("score" in entry for entry in entries):
        raise InputError(
            f"{stated.path}: none of its boxes has a score, so it seems to hold labels. "
            "Pass labels as DATA, and a model's boxes with their scores as --predictions."
        )
    images, classes = places(stated.image_ids or ()), places(str(own_id) for _, own_id in stated.classes)
    problems = []
    for index, entry in enumerate(entries):
        try:
            image = look_up(entry, "image_id", images, f"{owner} images")
            category = look_up(entry, "category_id", classes, f"{owner} categories")
            stated.add(image, category, number(entry.get("score", unscored), "the score"), read_box(entry))
        except ValueError as reason:
            problems.append(f"{stated.path}, {key}[{index}]: {reason}")
    refuse(problems)
    return stated
