"""The entries of a COCO file and their values, which labels and predictions share."""

import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acclimate.data.geometry import Box, enclose, enclose_turned
from acclimate.data.label_files import read_json
from acclimate.data.messages import refuse, some
from acclimate.data.values import class_name, number, numbers
from acclimate.errors import InputError


def load(file: Path) -> Any:
    return read_json(file, object_hook=_drop_outlines)


def section(document: Any, key: str, file: Path) -> list[dict[str, Any]]:
    """One of the three lists of a COCO file. Only `images` has to be there."""
    if not isinstance(document, dict) or "images" not in document:
        raise InputError(f"{file}: not a COCO file, which is one object with a list 'images'. Export it as COCO.")
    return objects(document.get(key) or [], key, file)


def objects(entries: Any, key: str, file: Path) -> list[dict[str, Any]]:
    if not isinstance(entries, list):
        raise InputError(f"{file}: '{key}' is not a list. Export the file again as COCO.")
    refuse(
        [
            f"{file}, {key}[{index}]: {reprlib.repr(entry)} is not an object. Remove it."
            for index, entry in enumerate(entries)
            if not isinstance(entry, dict)
        ]
    )
    return entries


def _read_id(entry: dict[str, Any], field: str) -> int | str:
    """An id as typed. Look ids up by their text, so that 7 and "7" agree while "007" stays another."""
    value = entry.get(field)
    if isinstance(value, (int, str)):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    raise ValueError(f"'{field}' is {'missing' if value is None else reprlib.repr(value)}. Give an id.")


def look_up[Known](entry: dict[str, Any], field: str, known: Mapping[str, Known], among: str) -> Known:
    value = entry.get(field)
    key = str(value if type(value) is int else _read_id(entry, field))  # The usual id saves a call for each box.
    if key not in known:
        raise ValueError(f"{field} {key} is not among {among} ({some(known, 5) or 'none'}). Correct the id.")
    return known[key]


def index_by_id(document: Any, key: str, file: Path) -> dict[str, dict[str, Any]]:
    """The images or categories by the text of their ids, in the file's order, with their names cleaned."""
    indexed: dict[str, dict[str, Any]] = {}
    problems = []
    for index, entry in enumerate(section(document, key, file)):
        try:
            entry["id"] = _read_id(entry, "id")
            if key == "images":
                entry["file_name"] = _file_name(entry)
            else:
                entry["name"] = class_name(entry.get("name"))
            if indexed.setdefault(str(entry["id"]), entry) != entry:
                raise ValueError(f"the id {entry['id']} is used twice. Give each of the {key} its own id.")
        except ValueError as reason:
            problems.append(f"{file}, {key}[{index}]: {reason}")
    refuse(problems)
    return indexed


def read_box(annotation: dict[str, Any]) -> Box:
    """The box of an annotation: its `bbox` with any CVAT rotation, or else the box around its polygons."""
    bbox = annotation.get("bbox")
    if not bbox and (outline := _outline_points(annotation.get("segmentation"))):
        return enclose(outline)
    if not isinstance(bbox, list) or len(bbox) != 4:
        found = "missing" if bbox is None else reprlib.repr(bbox)
        raise ValueError(f"bbox is {found}. Give four numbers: [x, y, width, height] in pixels.")
    x, y, width, height = numbers(bbox, "a value of bbox")
    box = x, y, x + width, y + height
    attributes = annotation.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation"):
        return enclose_turned(box, number(attributes["rotation"], "the rotation"))
    return box


def _file_name(image: dict[str, Any]) -> str:
    name = image.get("file_name") or image.get("coco_url")
    if not isinstance(name, str) or not name.strip():
        raise ValueError("'file_name' is missing. Give the image's path within the data set.")
    return name.strip().replace("\\", "/")


def _outline_points(segmentation: Any) -> list[float]:
    if not isinstance(segmentation, list):
        return []
    polygons = segmentation if all(isinstance(polygon, list) for polygon in segmentation) else [segmentation]
    points = numbers([value for polygon in polygons for value in polygon], "a value of segmentation")
    return points if len(points) % 2 == 0 else []


def _drop_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    """Polygons are most of a large file. Letting each go as soon as it is parsed keeps memory low."""
    if entry.get("bbox"):
        entry.pop("segmentation", None)
    return entry
