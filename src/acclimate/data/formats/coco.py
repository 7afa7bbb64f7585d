"""COCO files: one JSON object with `images`, `categories` and `annotations`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from acclimate.data.draft import Draft, Layout
from acclimate.data.formats.coco_document import index_by_id, load, look_up, read_box, section
from acclimate.data.formats.coco_images import add_images
from acclimate.data.messages import some
from acclimate.data.splits import Split, group_by_split, split_of_folders, split_of_name
from acclimate.data.values import flag
from acclimate.errors import InputError

# In the `info` of the files that we write, so that one saved into a data set's folder is not taken for its labels.
PREDICTIONS_MARK = "Predictions of Acclimate"
COPY_MARK = "Labels saved by Acclimate"
# YOLO and VOC have no room for scores, so a folder that `predict` writes also holds this COCO file.
SCORED_FILE = "predictions.json"

_BACKGROUND_NAMES = ("background", "bg")


def find_layout(files: Sequence[Path], folder: Path) -> Layout:
    """One COCO file per split. Files that compete for a split are refused, since one may hold the target's labels."""

    def split_of(file: Path) -> Split | None:
        return split_of_name(file.stem) or split_of_folders(file.parent.relative_to(folder).parts)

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


def _read(file: Path, folder: Path, with_labels: bool) -> Draft:
    document = load(file)
    draft = Draft(place_format="annotations[{}]")
    rows = add_images(draft, index_by_id(document, "images", file), file, folder, with_labels)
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
