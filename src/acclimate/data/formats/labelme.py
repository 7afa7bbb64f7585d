"""labelme: a JSON file of `shapes` per image."""

import math
import reprlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from acclimate.data.draft import Draft, Layout
from acclimate.data.finder import ImageFinder
from acclimate.data.formats import per_image
from acclimate.data.formats.class_lists import declare_classes
from acclimate.data.geometry import Box, centred, enclose
from acclimate.data.label_files import read_json
from acclimate.data.values import class_name, declared_size, flag, numbers
from acclimate.errors import InputError

_SHAPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def find_layout(label_files: Sequence[Path], finder: ImageFinder, path: Path) -> Layout:
    pairs = per_image.pair_files(label_files, finder, lambda file: str(_load(file).get("imagePath") or ""))
    groups, notices = per_image.group_by_folder(pairs, finder, path)
    file_format = per_image.FileFormat("labelme", "shapes[{}]", _read_file, partial(declare_classes, finder.folder))
    return per_image.build_layout(file_format, groups, finder.folder, notices)


def _load(file: Path) -> dict[str, Any]:
    document = read_json(file)
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise InputError(f"{file}: it has no list 'shapes', as a labelme file does. Save it again, or move it away.")
    return document


def _read_file(draft: Draft, image: int, file: Path) -> None:
    document = _load(file)
    draft.declare_size(image, declared_size(document.get("imageHeight"), document.get("imageWidth")))
    objects: dict[object, tuple[int, str, Box, bool]] = {}
    for place, shape in enumerate(document["shapes"]):
        try:
            if not isinstance(shape, dict):
                raise ValueError(f"{reprlib.repr(shape)} is not a shape. Remove it.")
            kind = str(shape.get("shape_type") or "polygon").strip().lower()
            if kind in _SHAPES_WITHOUT_AREA:
                draft.skip(file, place, "points and lines, which enclose nothing")
                continue
            name, box = class_name(shape.get("label")), _read_box(kind, shape.get("points"))
            difficult = flag(shape.get("difficult"), "difficult")
        except ValueError as reason:
            draft.add_problem(file, place, reason)
            continue
        if name == "__ignore__":
            draft.skip(file, place, "regions labelled __ignore__")
            continue
        # The visible pieces of one object are outlines with the same label and group. A rectangle is a whole object.
        is_piece = kind in ("polygon", "mask") and shape.get("group_id") not in (None, "")
        key = (name, str(shape["group_id"])) if is_piece else place
        if key in objects:
            first_place, _, earlier, _ = objects[key]
            objects[key] = first_place, name, enclose((*earlier, *box)), difficult
        else:
            objects[key] = place, name, box, difficult
    for found in objects.values():
        draft.add_box(image, *found)


def _read_box(kind: str, points: Any) -> Box:
    if not isinstance(points, list) or not points or any(not isinstance(p, list) or len(p) != 2 for p in points):
        raise ValueError(f"points is {reprlib.repr(points)}. Give a list of [x, y] pairs.")
    values = numbers([value for point in points for value in point], "a coordinate")
    if kind == "circle" and len(points) == 2:  # The centre, and a point on the rim.
        diameter = 2 * math.dist(values[:2], values[2:])
        return centred(values[0], values[1], diameter, diameter)
    return enclose(values)
