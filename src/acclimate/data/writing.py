"""Writing labels or predictions as a whole COCO file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acclimate.data.folders import name_within
from acclimate.data.formats.coco import COPY_MARK, PREDICTIONS_MARK
from acclimate.data.geometry import corner_and_size
from acclimate.data.label_files import read_head
from acclimate.data.records import LabelledSet, Predictions
from acclimate.errors import InputError
from acclimate.files import atomic_write


def require_replaceable(path: Path, option: str, scored: bool) -> None:
    """Before any long work: the output may replace our own earlier output of its kind, but never someone's labels."""
    mark = PREDICTIONS_MARK if scored else COPY_MARK
    if path.is_dir():
        raise InputError(f"{option} {path} is a folder. Name a file, such as {path / 'boxes.json'}.")
    if path.suffix.lower() in (".csv", ".txt", ".xml"):
        raise InputError(f"{option} {path}: the file will hold COCO JSON. Name it {path.with_suffix('.json').name}.")
    if path.exists() and (head := read_head(path)) and mark.encode() not in head:
        raise InputError(f"{option} {path} exists, and this command did not write it. Name a new file, or delete it.")
    if not next(folder for folder in path.absolute().parents if folder.exists()).is_dir():
        raise InputError(f"{option} {path} lies inside a file. Name another.")


def write_coco(data: LabelledSet | Predictions, path: Path) -> None:
    """Write every image, class and box in upright original pixels, with the user's ids and file names.

    Each image also gets a `path` from the new file's folder, by which it is found wherever the file was written.
    """
    images = data.images
    folder = path.resolve().parent
    head = {
        "info": {"description": PREDICTIONS_MARK if isinstance(data, Predictions) else COPY_MARK},
        "licenses": [],
        "categories": [{"id": category.id, "name": category.name} for category in data.categories],
        "images": [
            {"id": image_id, "file_name": name, "width": width, "height": height, "path": name_within(file, folder)}
            for image_id, name, (height, width), file in zip(
                images.ids, images.names, images.sizes.tolist(), images.paths, strict=True
            )
        ],
    }
    try:
        with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8") as file:
            # One annotation at a time, so that a million of them are never in memory as objects.
            file.write(json.dumps(head).removesuffix("}") + ', "annotations": [')
            for index, annotation in enumerate(_annotations(data)):
                file.write((",\n" if index else "\n") + json.dumps(annotation))
            file.write("\n]}\n")
    except (IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}). Give the path of a new file.") from None


def _annotations(data: LabelledSet | Predictions) -> Iterator[dict[str, Any]]:
    boxes = corner_and_size(data.boxes).round(4)
    for row, image in enumerate(data.owners()):
        bbox = boxes[row].tolist()
        annotation = {
            "id": row + 1,
            "image_id": data.images.ids[image],
            "category_id": data.categories[data.classes[row]].id,
            "bbox": bbox,
            "area": round(bbox[2] * bbox[3], 4),
            "iscrowd": int(isinstance(data, LabelledSet) and data.ignored[row]),
        }
        if isinstance(data, Predictions):
            annotation["score"] = float(data.scores[row])
        yield annotation
