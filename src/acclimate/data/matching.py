"""Telling which of a set's images each image in a file of predictions is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acclimate.data.endings import EndingIndex, endings, name_parts
from acclimate.data.formats.coco import PREDICTIONS_MARK, SCORED_FILE
from acclimate.data.formats.coco_document import index_by_id, load
from acclimate.data.formats.stated import Stated
from acclimate.data.label_files import read_head
from acclimate.data.messages import Notify, count, some
from acclimate.data.records import ImageSet
from acclimate.errors import InputError


def match_images(stated: Stated, images: ImageSet, notify: Notify) -> NDArray[np.int64]:
    """The row in `images` of each stated image, or -1."""
    path, images = stated.path, _as_originals(images, set(stated.images))
    rows = np.full(len(stated.images), -1)
    claims = _claims(stated, images)
    for row, claimants in claims.items():
        longest = max(claimants)[0]
        places = [place for length, place in claimants if length == longest]
        if len(places) > 1:
            raise _ambiguous(path, images.names[row], [stated.images[place] for place in places])
        rows[places[0]] = row
    if not claims and (stated.images or stated.lists_all):
        raise InputError(
            f"{path}: none of its images ({some(stated.images)}) is among the expected ones ({some(images.names)}). "
            "Predict on those images."
        )
    if stated.lists_all and (absent := [name for row, name in enumerate(images.names) if row not in claims]):
        notify(f"{path}: it lacks {count(len(absent), 'labelled image')} ({some(absent)}); they count as missed.")
    if extra := len(stated.images) - len(claims):
        notify(f"{path}: left out {count(extra, 'image')} that the labels do not list.")
    return rows


def _claims(stated: Stated, images: ImageSet) -> dict[int, list[tuple[int, int]]]:
    """For each row of `images`, the stated images that could be it: the length of their match, and their place.

    Names may start from different folders, so one path has to be the end of the other.
    """
    by_name = defaultdict(list)
    for row, name in enumerate(images.names):
        by_name[name_parts(name)].append(row)
    by_path = EndingIndex((name_parts(str(file)), row) for row, file in enumerate(images.paths))
    claims = defaultdict(list)
    for place, (name, own_id) in enumerate(zip(stated.images, stated.image_ids or stated.images, strict=True)):
        parts = name_parts(name)
        rows, length = by_name.get(parts) or by_path.ending_with(parts), len(parts)
        if not rows:
            ending = next((ending for ending in endings(parts) if ending in by_name), ())
            rows, length = by_name.get(ending, []), len(ending)
        # Labels may list one file under several ids, and predictions made from those labels then do too.
        rows = [row for row in rows if images.names[row] == name and str(images.ids[row]) == own_id] or rows
        if len(rows) > 1:
            raise _ambiguous(stated.path, name, [str(images.paths[row]) for row in rows])
        if rows:
            claims[rows[0]].append((length, place))
    return claims


def _as_originals(images: ImageSet, names: set[str]) -> ImageSet:
    """A YOLO or VOC folder of ours may have renamed its copies. If `names` are the originals', they get these back."""
    above = images.paths[0].parents
    files = (folder.parent / SCORED_FILE for folder in above if folder.name in ("images", "JPEGImages"))
    file = next(filter(Path.is_file, files), None)
    if file is None or PREDICTIONS_MARK.encode() not in read_head(file):
        return images
    listed = index_by_id(load(file), "images", file).values()
    if not names <= {image["file_name"] for image in listed}:
        return images
    originals = {file.parent / str(image.get("copy")): (image["file_name"], image["id"]) for image in listed}
    rows = zip(images.paths, images.names, images.ids, strict=True)
    pairs = [originals.get(path, (name, own_id)) for path, name, own_id in rows]
    own_names, ids = zip(*pairs, strict=True)
    return replace(images, names=own_names, ids=ids)


def _ambiguous(path: Path, name: str, candidates: Sequence[str]) -> InputError:
    return InputError(
        f"{path}: the image '{name}' is ambiguous: it could be {some(candidates)}. Use the labels' own file names."
    )
