"""What `acclimate check` does: read all of a data set, and describe it."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from acclimate.data.assembly import assemble_images, list_entries
from acclimate.data.classes import ClassMap, require_known_names
from acclimate.data.data_set import DataSet
from acclimate.data.discovery import UNLABELLED
from acclimate.data.messages import DataProblems, count
from acclimate.data.overlap import notice_shared_images
from acclimate.data.probing import ImageProbe
from acclimate.data.records import ImageSet, LabelledSet
from acclimate.errors import InputError


@dataclass(frozen=True)
class CheckReport:
    """A data set without problems. `data` joins all its splits, and `splits` counts the images of each."""

    path: Path
    format: str
    data: LabelledSet
    splits: dict[str, int]
    notices: tuple[str, ...]

    def text(self) -> str:
        data = self.data
        lines = [f"{self.path}: {self.format}" + (", for classification" if data.task == "classification" else "")]
        if len(self.splits) > 1:
            lines.append("Splits: " + ", ".join(f"{split} ({count(n, 'image')})" for split, n in self.splits.items()))
        by_area = data.images.sizes[np.argsort(data.images.sizes.prod(axis=1), kind="stable")]
        extremes = dict.fromkeys(f"{width}x{height}" for height, width in by_area[[0, -1]])
        lines.append(f"Images: {len(data):,}, of {' to '.join(extremes)} pixels")
        if data.task == "classification":
            counts = zip(data.categories, data.boxes_per_class(), strict=True)
            rows = [(category.name, str(category.id), f"{images:,}", "") for category, images in counts]
            lines += [f"Classes: {len(data.categories):,}", *_aligned([("class", "id", "images", ""), *rows])]
        elif self.format != UNLABELLED:
            lines += [
                f"Images without objects: {int((np.diff(data.offsets) == 0).sum()):,}",
                f"Boxes: {int((~data.ignored).sum()):,}, and {int(data.ignored.sum()):,} ignored (crowd or difficult)",
                f"Classes: {len(data.categories):,}",
                *self._class_table(),
            ]
        return "\n".join([*lines, *(f"Notice: {notice}" for notice in self.notices), "No problems found."])

    def _class_table(self) -> list[str]:
        data = self.data
        sides = np.sqrt((data.boxes[:, 2:] - data.boxes[:, :2]).prod(axis=1))[~data.ignored]
        by_class = np.split(sides[np.argsort(data.classes[~data.ignored])], np.cumsum(data.boxes_per_class())[:-1])
        rows = [("class", "id", "boxes", "box side in pixels (least, median, most)")]
        for category, own in zip(data.categories, by_class, strict=False):
            spread = f"{own.min():.0f}, {np.median(own):.0f}, {own.max():.0f}" if len(own) else "-"
            rows.append((category.name, str(category.id), f"{len(own):,}", spread))
        return _aligned(rows)


def _aligned(rows: list[tuple[str, str, str, str]]) -> list[str]:
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    return [f"  {a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}  {rest}".rstrip() for a, b, c, rest in rows]


def check_data(path: Path, class_map: ClassMap | None = None) -> CheckReport:
    """Read every split and verify every image. Raises one InputError that lists all the problems."""
    try:
        return _check(path, class_map)
    except DataProblems as error:
        raise InputError(error.text()) from None


def _check(path: Path, class_map: ClassMap | None) -> CheckReport:
    notices: list[str] = []
    probe = ImageProbe()
    data_set = DataSet(path, class_map or {}, probe, notices.append)
    drafts = {split: data_set.draft(split) for split in data_set.splits}
    if data_set.layout.task is None:
        entries = list_entries(list(drafts.values()), data_set.path, notices.append)
        data = _without_boxes(assemble_images(entries, data_set.path, probe, notices.append))
        notices += filter(None, [data_set.layout.doubt])
    else:
        data = data_set.read(data_set.splits)
        if data.task == "classification":
            if len(data_set.require_boxes(data).names_with_boxes()) == 1:
                notices.append("All images are of one class, so this data set cannot serve as a source.")
        elif any(draft.owners for draft in drafts.values()):
            data_set.require_boxes(data)
        else:
            notices.append("The labels hold no boxes, so this data set can serve only as a target.")
    require_known_names(class_map or {}, data_set.class_names())

    paths = {split: [entry.path for entry in draft.images] for split, draft in drafts.items()}
    for trained, scored in combinations(paths, 2):
        notice_shared_images(
            (f"the {trained} split", paths[trained]),
            (f"The {scored} split", paths[scored]),
            probe.facts,
            notices.append,
        )
    splits: dict[str, int] = {split: len(images) for split, images in paths.items() if images}
    format_name = data_set.layout.format if data_set.layout.task else UNLABELLED
    return CheckReport(path, format_name, data, splits, tuple(dict.fromkeys(notices)))


def _without_boxes(images: ImageSet) -> LabelledSet:
    offsets = np.zeros(len(images) + 1, np.int64)
    return LabelledSet(images, (), offsets, np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0, bool))
