"""Finding the images that a COCO file lists."""

import re
from pathlib import Path
from typing import Any

from acclimate.data.draft import Draft, ImageEntry
from acclimate.data.endings import endings, name_parts
from acclimate.data.finder import ImageFinder
from acclimate.data.folders import absolute, data_set_folder
from acclimate.data.messages import count
from acclimate.data.splits import split_called, split_of_name
from acclimate.data.values import declared_size

_SAMPLED_NAMES = 50


def add_images(
    draft: Draft, images: dict[str, dict[str, Any]], file: Path, folder: Path, with_labels: bool
) -> dict[str, int]:
    """Locate every image, and return their rows by id. One that is missing keeps the path where it should be."""
    names = [image["file_name"] for image in images.values()]
    home = _image_folder(names, file)
    finder = ImageFinder(home or min(folder, data_set_folder(file.parent), key=lambda path: len(path.parts)))
    split = split_of_name(file.stem) or split_called(file.parent.name)
    rows = {}
    searched: dict[Path, str] = {}
    for index, (key, image) in enumerate(images.items()):
        name = image["file_name"]
        path = (home or file.parent) / name
        if written := _written_path(image, file, path):
            path = written
        # With the other images in place and this one's folder too, a namesake elsewhere is another picture.
        elif not path.is_file() and not (home and "/" in name and path.parent.is_dir()):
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
    if not isinstance(image.get("path"), str) or not (path := file.parent / image["path"]).is_file():
        return None
    agrees = name_parts(image["file_name"]) in endings(name_parts(str(absolute(path))))
    return path if agrees or not by_name.is_file() else None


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
    hits = [sum((candidate / name).is_file() for name in sample) for candidate in candidates]
    if max(hits) == 0:
        # Only a path with a folder in it is telling enough to be taken from outside the data set's folder.
        outside = file.parent.parent
        return outside if any("/" in name and (outside / name).is_file() for name in sample) else None
    return candidates[hits.index(max(hits))]
