"""COCO files: one JSON object with `images`, `categories` and `annotations`."""

import re
import reprlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from acclimate.data.draft import Draft, ImageEntry, Layout
from acclimate.data.folders import ImageFinder, absolute, data_set_folder, endings, is_file, is_folder, name_parts
from acclimate.data.geometry import Box, enclose, enclose_turned
from acclimate.data.label_files import class_name, declared_size, flag, number, read_json
from acclimate.data.messages import count, refuse, some
from acclimate.data.splits import Split, group_by_split, split_of_folder, split_of_name
from acclimate.errors import InputError

# In the `info` of the files that we write, so that one saved into a data set's folder is not taken for its labels.
PREDICTIONS_MARK = "Predictions of Acclimate"
COPY_MARK = "Labels saved by Acclimate"

_BACKGROUND_NAMES = ("background", "bg")
_SAMPLED_NAMES = 50


def find_layout(files: Sequence[Path], folder: Path) -> Layout:
    """One COCO file per split. Files that compete for a split are refused, since one may hold the target's labels."""

    def split_of(file: Path) -> Split | None:
        return split_of_name(file.stem) or split_of_folder(file.parent.relative_to(folder))

    # COCO's own download has captions and keypoints beside the instances.
    used = [file for file in files if not file.name.startswith(("captions_", "person_keypoints_", "image_info_"))]
    used = used or list(files)
    if any(split_of(file) == "train" for file in used):
        used = [file for file in used if split_of(file)]
    groups = group_by_split(used, split_of)
    for group in groups.values():
        if len(group) > 1:
            raise InputError(f"{folder}: it holds several COCO files ({some(group)}). Pass the one that you mean.")
    unused = [file for file in files if file not in used]
    notices = (f"{folder}: did not read {some(unused)}. Pass such a file itself to use it.",) if unused else ()
    readers = {split: partial(_read, group[0], folder) for split, group in groups.items()}
    return Layout("COCO", dict(readers), notices)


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


def read_id(entry: dict[str, Any], field: str) -> int | str:
    """An id as typed. Look ids up by their text, so that 7 and "7" agree while "007" stays another."""
    value = entry.get(field)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, int | str):
        raise ValueError(f"'{field}' is {'missing' if value is None else reprlib.repr(value)}. Give an id.")
    return value


def look_up(entry: dict[str, Any], field: str, known: dict[str, Any], among: str) -> Any:
    key = str(read_id(entry, field))
    if key not in known:
        raise ValueError(f"{field} {key} is not among {among} ({some(known, 5) or 'none'}). Correct the id.")
    return known[key]


def index_by_id(document: Any, key: str, file: Path) -> dict[str, dict[str, Any]]:
    """The images or categories by the text of their ids, in the file's order, with their names cleaned."""
    indexed: dict[str, dict[str, Any]] = {}
    problems = []
    for index, entry in enumerate(section(document, key, file)):
        try:
            entry["id"] = read_id(entry, "id")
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
    x, y, width, height = [number(value, "a value of bbox") for value in bbox]
    box = x, y, x + width, y + height
    attributes = annotation.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation"):
        return enclose_turned(box, number(attributes["rotation"], "the rotation"))
    return box


def _read(file: Path, folder: Path, with_labels: bool) -> Draft:
    document = load(file)
    draft = Draft(place_format="annotations[{}]")
    rows = _add_images(draft, index_by_id(document, "images", file), file, folder, with_labels)
    if with_labels:
        _add_annotations(draft, document, rows, file)
    return draft


def _add_annotations(draft: Draft, document: Any, rows: dict[str, int], file: Path) -> None:
    categories = index_by_id(document, "categories", file)
    used_ids = set()
    for index, annotation in enumerate(section(document, "annotations", file)):
        try:
            image = look_up(annotation, "image_id", rows, "the file's images")
            category = look_up(annotation, "category_id", categories, "the file's categories")
            used_ids.add(category["id"])
            crowd = flag(annotation.get("iscrowd"), "iscrowd")
            draft.add_box(image, index, category["name"], read_box(annotation), crowd)
        except ValueError as reason:
            draft.add_problem(file, index, reason)
    parents = {str(category.get("supercategory")) for category in categories.values()}
    for category in categories.values():
        name = category["name"]
        is_parent = name in parents and category.get("supercategory") != name
        if category["id"] in used_ids or not (is_parent or name.strip("_").lower() in _BACKGROUND_NAMES):
            draft.category_ids.setdefault(name, category["id"])
    if isinstance(info := document.get("info"), dict) and info.get("description") == PREDICTIONS_MARK:
        draft.notices.append(f"{file}: these are a model's predictions. Every box is read as true, whatever its score.")


def _add_images(
    draft: Draft, images: dict[str, dict[str, Any]], file: Path, folder: Path, with_labels: bool
) -> dict[str, int]:
    """Locate every image, and return their rows by id. One that is missing keeps the path where it should be."""
    names = [image["file_name"] for image in images.values()]
    home = _image_folder(names, file)
    finder = ImageFinder(home or min(folder, data_set_folder(file.parent), key=lambda path: len(path.parts)))
    split = split_of_name(file.stem) or split_of_folder(Path(file.parent.name))
    rows = {}
    searched: dict[Path, str] = {}
    for index, (key, image) in enumerate(images.items()):
        name = image["file_name"]
        path = (home or file.parent) / name
        if written := _written_path(image, file, path):
            path = written
        # With the other images in place and this one's folder too, a namesake elsewhere is another picture.
        elif not is_file(path) and not (home and "/" in name and is_folder(path.parent)):
            try:
                if found := finder.by_name(name, split):
                    path = found
                    if searched.setdefault(found, name) != name:
                        raise ValueError(
                            f"'{name}' and '{searched[found]}' are ambiguous: both could be {found}. "
                            "Give each image's path within the data set."
                        )
            except ValueError as reason:
                draft.problems.append(f"{file}, images[{index}]: {reason}")
        size = declared_size(image.get("height"), image.get("width")) if with_labels else None
        rows[key] = draft.add_image(ImageEntry(absolute(path), name, file, image["id"], size))
    if searched:
        found, name = next(iter(searched.items()))
        draft.notices.append(
            f"{file}: found {count(len(searched), 'image')} by base name, such as '{name}' at {found}."
        )
    return rows


def _written_path(image: dict[str, Any], file: Path, by_name: Path) -> Path | None:
    """The `path` that our writer adds to an image, unless its `file_name` has since been pointed at another file."""
    if not isinstance(image.get("path"), str) or not is_file(path := file.parent / image["path"]):
        return None
    agrees = name_parts(image["file_name"]) in endings(name_parts(str(absolute(path))))
    return path if agrees or not is_file(by_name) else None


def _image_folder(names: list[str], file: Path) -> Path | None:
    """Of the folders where tools put a COCO file's images, the first that holds most of a sample."""
    subset = re.sub(r"^(instances|annotations|person_keypoints|image_info)_", "", file.stem)
    candidates = [
        base / inner
        for base in dict.fromkeys([file.parent, data_set_folder(file.parent)])
        for inner in (subset, f"images/{subset}", "", "images", "data", "JPEGImages")
    ]
    relative = [name for name in names if not Path(name).is_absolute()]
    sample = relative[:: max(1, len(relative) // _SAMPLED_NAMES)]
    hits = [sum(is_file(candidate / name) for name in sample) for candidate in candidates]
    if max(hits) == 0:
        # Only a path with a folder in it is telling enough to be taken from outside the data set's folder.
        outside = file.parent.parent
        return outside if any("/" in name and is_file(outside / name) for name in sample) else None
    return candidates[hits.index(max(hits))]


def _file_name(image: dict[str, Any]) -> str:
    name = image.get("file_name") or image.get("coco_url")
    if not isinstance(name, str) or not name.strip():
        raise ValueError("'file_name' is missing. Give the image's path within the data set.")
    return name.strip().replace("\\", "/")


def _outline_points(segmentation: Any) -> list[float]:
    if not isinstance(segmentation, list):
        return []
    polygons = segmentation if all(isinstance(polygon, list) for polygon in segmentation) else [segmentation]
    points = [number(value, "a value of segmentation") for polygon in polygons for value in polygon]
    return points if len(points) % 2 == 0 else []


def _drop_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    """Polygons are most of a large file. Letting each go as soon as it is parsed keeps memory low."""
    if entry.get("bbox"):
        entry.pop("segmentation", None)
    return entry
