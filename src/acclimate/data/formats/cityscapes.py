"""Cityscapes and Foggy Cityscapes: `leftImg8bit[_foggy]/SPLIT/CITY/`, with instance-id images in `gtFine` beside it."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate.data.draft import Draft, ImageEntry, Layout
from acclimate.data.folders import name_within
from acclimate.data.images import open_image
from acclimate.data.messages import count, some
from acclimate.data.probing import READING_THREADS
from acclimate.data.splits import group_by_split, split_called
from acclimate.errors import InputError

# By label id. Caravans (29) and trailers (30) have instances too, but no benchmark scores them.
_CLASSES = {24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle"}
_INSTANCES_PER_LABEL = 1000
_IMAGE_NAME = re.compile(r"(?P<scene>.+)_leftImg8bit(?P<fog>_foggy_beta_[\d.]+)?\.png")
_IDS_ENDING = "_gtFine_instanceIds.png"
_FOG_LEVELS = 3


class _Instances(NamedTuple):
    """`size` is the id image's height and width. `corners` [N, 4] belong to `ids` [N]."""

    size: tuple[int, int]
    ids: list[int]
    corners: list[list[float]]


def images_among(files: Sequence[Path]) -> list[Path]:
    """Those that lie as in the data set's archives."""
    return [
        file
        for file in files
        if _IMAGE_NAME.fullmatch(file.name) and len(file.parents) > 3 and file.parents[2].name.startswith("leftImg8bit")
    ]


def find_layout(files: Sequence[Path], folder: Path) -> Layout | None:
    """None if the files are not Cityscapes images, or if these have no `gtFine`."""
    images = images_among(files)
    if not images and any(file.name.endswith(_IDS_ENDING) for file in files):
        raise InputError(
            f"{folder}: it holds Cityscapes labels, which serve both the clear and the foggy images. "
            "Pass the folder of the images, such as leftImg8bit/train, and keep gtFine beside leftImg8bit."
        )
    trees = sorted({image.parents[2] for image in images})
    if not any(map(_labels_beside, trees)):
        return None
    if len(trees) > 1:
        raise InputError(f"{folder}: it holds several sets of images ({some(trees)}). Pass the one that you mean.")
    labels = _labels_beside(trees[0])
    assert labels is not None
    groups = group_by_split(images, lambda image: split_called(image.parents[1].name))
    return Layout("Cityscapes", {split: partial(_read, group, labels, folder) for split, group in groups.items()})


def instance_boxes(ids: NDArray[np.integer]) -> tuple[NDArray[np.integer], NDArray[np.int64]]:
    """Each value of an image [H, W] in rising order, and the first and last column and row that have it, [N, 4].

    Only runs of equal values along the rows are looked at, of which there are far fewer than pixels.
    """
    begins = np.ones(ids.shape, bool)
    np.not_equal(ids[:, 1:], ids[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    rows, firsts = np.divmod(starts, ids.shape[1])
    lasts = firsts + np.diff(starts, append=ids.size) - 1
    values = ids[rows, firsts]
    order = np.argsort(values, kind="stable")
    distinct, groups = np.unique(values[order], return_index=True)
    lows = np.minimum.reduceat(np.stack([firsts, rows], 1)[order], groups)
    highs = np.maximum.reduceat(np.stack([lasts, rows], 1)[order], groups)
    return distinct, np.concatenate([lows, highs], 1)


def _labels_beside(tree: Path) -> Path | None:
    """The archives may be unpacked into one folder, or each into a folder of its own."""
    homes = (tree.parent, tree.parent / "gtFine_trainvaltest", tree.parent.parent / "gtFine_trainvaltest")
    return next((home / "gtFine" for home in homes if (home / "gtFine").is_dir()), None)


def _read(images: Sequence[Path], labels: Path, folder: Path, with_labels: bool) -> Draft:
    draft = Draft("instance {}")
    files = [
        labels.joinpath(*image.parts[-3:-1], _IMAGE_NAME.sub(rf"\g<scene>{_IDS_ENDING}", image.name))
        for image in images
    ]
    # Ids and classes are numbered as in the ALDI authors' COCO files, so that their results lists fit.
    draft.images = [ImageEntry(im, name_within(im, folder), f, im.name) for im, f in zip(images, files, strict=True)]
    if with_labels:
        draft.category_ids = {name: number for number, name in enumerate(_CLASSES.values())}
        _add_boxes(draft, files)
        _notice_missing_fog(draft, folder)
    return draft


def _add_boxes(draft: Draft, files: Sequence[Path]) -> None:
    """A box ends at the index of its last pixel, with no +1: the published scores rest on that."""
    distinct = list(dict.fromkeys(files))  # The fog levels of a scene share one.
    with ThreadPoolExecutor(READING_THREADS) as pool:
        found = dict(zip(distinct, pool.map(_instances_or_problem, distinct), strict=True))
    for row, file in enumerate(files):
        if isinstance(instances := found[file], str):
            draft.problems.append(instances)
            continue
        draft.declare_size(row, instances.size)
        for value, (x1, y1, x2, y2) in zip(instances.ids, instances.corners, strict=True):
            is_crowd = value < _INSTANCES_PER_LABEL
            if name := _CLASSES.get(value if is_crowd else value // _INSTANCES_PER_LABEL):
                draft.add_box(row, value, name, (x1, y1, x2, y2), is_crowd)


def _instances_or_problem(file: Path) -> _Instances | str:
    if not file.is_file():
        return f"{file}: these labels are missing. Unpack gtFine_trainvaltest.zip again, or move their images away."
    try:
        with open_image(file) as image:
            if not image.mode.startswith("I"):
                return f"{file}: instance ids need 16-bit gray, not {image.mode}. Use the file as it was published."
            pixels = np.asarray(image)
    except InputError as error:
        return str(error)
    ids, corners = instance_boxes(pixels)
    return _Instances((pixels.shape[0], pixels.shape[1]), ids.tolist(), corners.tolist())


def _notice_missing_fog(draft: Draft, folder: Path) -> None:
    levels = Counter(entry.label_file for entry in draft.images if "_foggy_" in entry.path.name)
    if partial_scenes := sum(number < _FOG_LEVELS for number in levels.values()):
        draft.notices.append(
            f"{folder}: a fog level is missing for {count(partial_scenes, 'scene')}. "
            "The ALDI paper's scores are on all three (0.005, 0.01 and 0.02)."
        )
