"""Predictions in COCO form, lined up with the labelled images that they are to be scored on."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.data.classes import ClassMap, mapped_name, merge_categories
from acclimate.data.folders import endings, is_file, name_parts
from acclimate.data.formats import coco
from acclimate.data.label_files import number, read_head
from acclimate.data.messages import Notify, count, quoted, refuse, some
from acclimate.data.records import Category, ImageSet, LabelledSet, Predictions, group_by_image
from acclimate.errors import InputError

SCORED_FILE = "predictions.json"

_LEFT_OUT = -1


def read_predictions(
    path: Path, truth: LabelledSet, notify: Notify, class_map: ClassMap | None = None, unscored: float | None = None
) -> Predictions:
    """Read a whole COCO file, matched to `truth` by file and class names, or a results list that uses its ids.

    `class_map` applies to the class names of a whole file. Boxes stay as they are: a bad one is the model's mistake.
    One without a score is refused, unless it is to have that of `unscored`.
    """
    document = coco.load(path)
    if isinstance(document, list):
        key, owner = "", "the labels'"
        entries = coco.objects(document, key, path)
        categories = truth.categories
        image_rows = {str(image_id): row for row, image_id in enumerate(truth.images.ids)}
        class_rows = {str(category.id): row for row, category in enumerate(categories)}
        notify(f"{path}: a results list has no names, so its image and class ids are taken to be those of the labels.")
    else:
        key, owner = "annotations", "the file's"
        entries = coco.section(document, key, path)
        image_rows = match_images(coco.index_by_id(document, "images", path), truth.images, path, notify)
        declared = coco.index_by_id(document, "categories", path)
        named = {text: (entry["name"], entry["id"]) for text, entry in declared.items()}
        categories, class_rows = match_classes(named, truth, class_map or {}, path, notify)

    values = array("d")
    problems = []
    for index, entry in enumerate(entries):
        try:
            image = coco.look_up(entry, "image_id", image_rows, f"{owner} images")
            category = coco.look_up(entry, "category_id", class_rows, f"{owner} categories")
            row = (image, category, number(entry.get("score", unscored), "the score"), *coco.read_box(entry))
        except ValueError as reason:
            problems.append(f"{path}, {key}[{index}]: {reason}")
        else:
            values.extend(row)
    refuse(problems)
    return from_rows(values, truth, categories)


def from_rows(values: "array[float]", truth: LabelledSet, categories: tuple[Category, ...]) -> Predictions:
    """Each seven values are a box: its image's row in `truth`, its row in `categories`, its score and its corners."""
    table = np.asarray(values).reshape(-1, 7)
    table = table[(table[:, :2] != _LEFT_OUT).all(1)]
    order, offsets = group_by_image(table[:, 0].astype(np.int64), len(truth))
    return Predictions(
        truth.images, categories, offsets, table[order, 3:], table[order, 1].astype(np.int64), table[order, 2]
    )


def match_classes(
    declared: dict[str, tuple[str, int | str | None]],
    truth: LabelledSet,
    class_map: ClassMap,
    path: Path,
    notify: Notify,
) -> tuple[tuple[Category, ...], dict[str, int]]:
    """From a file's class names and ids, the categories after mapping, and each key's row among them."""
    categories = merge_categories(declared.values(), class_map)
    row_of: dict[str | None, int] = {category.name: row for row, category in enumerate(categories)}
    if unknown := [category.name for category in categories if category.name not in truth.class_names()]:
        notify(f"{path}: the labels have no class {quoted(unknown)}, so these predictions are not scored.")
    return categories, {key: row_of.get(mapped_name(class_map, name), _LEFT_OUT) for key, (name, _) in declared.items()}


def match_images(
    listed: dict[str, dict[str, Any]], truth: ImageSet, path: Path, notify: Notify, lists_all: bool = True
) -> dict[str, int]:
    """The row in `truth` of each listed image, by the text of its id.

    Names may start from different folders, so one path has to be the end of the other. The longest match wins.
    Without `lists_all`, the file is one that leaves out the images in which nothing was found.
    """
    truth = _as_originals(truth, {image["file_name"] for image in listed.values()})
    by_name, by_path_ending = defaultdict(list), defaultdict(list)
    for row, (name, file) in enumerate(zip(truth.names, truth.paths, strict=True)):
        by_name[name_parts(name)].append(row)
        for ending in endings(name_parts(str(file))):
            by_path_ending[ending].append(row)

    claims: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for key, image in listed.items():
        parts = name_parts(image["file_name"])
        rows, length = by_name.get(parts) or by_path_ending.get(parts, []), len(parts)
        if not rows:
            ending = next((ending for ending in endings(parts) if ending in by_name), ())
            rows, length = by_name.get(ending, []), len(ending)
        # Labels may list one file under several ids, and predictions made from those labels then do too.
        rows = [row for row in rows if truth.names[row] == image["file_name"] and str(truth.ids[row]) == key] or rows
        if len(rows) > 1:
            raise _ambiguous(path, image["file_name"], [str(truth.paths[row]) for row in rows])
        if rows:
            claims[rows[0]].append((length, key))

    image_rows = dict.fromkeys(listed, _LEFT_OUT)
    for row, claimants in claims.items():
        longest = max(claimants)[0]
        keys = [key for length, key in claimants if length == longest]
        if len(keys) > 1:
            raise _ambiguous(path, truth.names[row], [listed[key]["file_name"] for key in keys])
        image_rows[keys[0]] = row
    if not claims and (listed or lists_all):
        raise InputError(
            f"{path}: none of its images ({some(image['file_name'] for image in listed.values())}) is among the "
            f"expected ones ({some(truth.names)}). Predict on those images."
        )
    if lists_all and (absent := [name for row, name in enumerate(truth.names) if row not in claims]):
        notify(f"{path}: it lacks {count(len(absent), 'labelled image')} ({some(absent)}); they count as missed.")
    if extra := len(listed) - len(claims):
        notify(f"{path}: left out {count(extra, 'image')} that the labels do not list.")
    return image_rows


def _as_originals(truth: ImageSet, names: set[str]) -> ImageSet:
    """A YOLO or VOC folder of ours may have renamed its copies. If `names` are the originals', they get these back."""
    above = truth.paths[0].parents
    files = (folder.parent / SCORED_FILE for folder in above if folder.name in ("images", "JPEGImages"))
    file = next(filter(is_file, files), None)
    if file is None or coco.PREDICTIONS_MARK.encode() not in read_head(file):
        return truth
    images = coco.index_by_id(coco.load(file), "images", file).values()
    if not names <= {image["file_name"] for image in images}:
        return truth
    originals = {file.parent / str(image.get("copy")): (image["file_name"], image["id"]) for image in images}
    pairs = map(originals.get, truth.paths, zip(truth.names, truth.ids, strict=True))
    own_names, ids = zip(*pairs, strict=True)
    return replace(truth, names=own_names, ids=ids)


def _ambiguous(path: Path, name: str, candidates: Sequence[str]) -> InputError:
    return InputError(
        f"{path}: the image '{name}' is ambiguous: it could be {some(candidates)}. Use the labels' own file names."
    )
