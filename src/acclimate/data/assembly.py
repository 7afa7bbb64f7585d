"""From drafts to records: the one place that checks labels against their images, whatever the format."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate.data.boxes import labelled_as_stored, upright_boxes
from acclimate.data.classes import ClassMap, mapped_name, merge_categories
from acclimate.data.draft import Draft, ImageEntry
from acclimate.data.folders import fold, name_within
from acclimate.data.messages import Notify, count, quoted, refuse, some
from acclimate.data.overlap import notice_copies_across_classes
from acclimate.data.probing import ImageProbe
from acclimate.data.records import ImageSet, LabelledSet, group_by_image
from acclimate.errors import InputError


class _Columns(NamedTuple):
    owners: NDArray[np.int64]
    boxes: NDArray[np.float64]
    classes: NDArray[np.int64]
    ignored: NDArray[np.bool_]


def list_entries(drafts: Sequence[Draft], path: Path, notify: Notify) -> list[ImageEntry]:
    """The images of the drafts, with distinct ids. None is opened."""
    refuse([problem for draft in drafts for problem in draft.problems])
    for draft in drafts:
        draft.give_notices(notify)
    return _merge_entries(drafts, path)[0]


def assemble_images(entries: Sequence[ImageEntry], path: Path, probe: ImageProbe, notify: Notify) -> ImageSet:
    """The readable images. The others are skipped, with a notice."""
    probe.visit(entry.path for entry in entries)
    readable = [entry for entry in entries if entry.path in probe.facts]
    failures = [probe.failures[entry.path] for entry in entries if entry.path in probe.failures]
    if not readable:
        cause = failures[0] if failures else "Pass a folder of JPEG, PNG, TIFF, BMP or WebP files."
        raise InputError(f"{path}: there is no readable image. {cause}")
    if failures:
        notify("\n  ".join([f"{path}: skipped {count(len(failures), 'unreadable image')}, such as:", *failures[:3]]))
    return _image_set(readable, probe)


def assemble_labelled(
    drafts: Sequence[Draft], path: Path, class_map: ClassMap, probe: ImageProbe, notify: Notify
) -> LabelledSet:
    """Verify the drafts' images, bring their boxes into upright pixels, and join them. Raises on any problem."""
    probe.visit(entry.path for draft in drafts for entry in draft.images)
    refuse([problem for draft in drafts for problem in (*draft.problems, *_image_problems(draft, probe))])
    entries, positions = _merge_entries(drafts, path)
    if not entries and drafts[0].task == "classification":
        raise InputError(f"{path}: no image has a class. Give each one its class.")
    if not entries:
        raise InputError(f"{path}: the data set lists no images. Export it again with its images.")
    categories = merge_categories((item for draft in drafts for item in draft.classes().items()), class_map)
    class_indices: dict[str | None, int] = {category.name: index for index, category in enumerate(categories)}
    if repeats := [file for file, times in Counter(entry.path for entry in entries).items() if times > 1]:
        notify(f"{path}: it lists {count(len(repeats), 'image')} more than once ({some(repeats)}). Each entry is kept.")
    _notice_lookalike_names([category.name for category in categories], path, notify)

    parts = []
    for draft, position in zip(drafts, positions, strict=True):
        draft.give_notices(notify)
        index_of = {name: class_indices.get(mapped_name(class_map, name), -1) for name in draft.classes()}
        classes = np.fromiter(map(index_of.__getitem__, draft.class_names), np.int64, len(draft.class_names))
        owners = position[np.asarray(draft.owners)]
        boxes, has_area = upright_boxes(draft, [probe.facts[entry.path] for entry in draft.images], notify)
        kept = has_area & (classes >= 0) & (owners >= 0)
        parts.append(_Columns(owners[kept], boxes[kept], classes[kept], np.asarray(draft.ignored, bool)[kept]))
    joined = _Columns(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    order, offsets = group_by_image(joined.owners, len(entries))
    images = _image_set(entries, probe)
    columns = joined.boxes[order], joined.classes[order], joined.ignored[order]
    data = LabelledSet(images, categories, offsets, *columns, drafts[0].task)
    if data.task == "classification":
        data = data.without_empty_images()
        if not probe.sizes_only:
            notice_copies_across_classes(data, probe.facts, notify)
    return data


def _merge_entries(drafts: Sequence[Draft], path: Path) -> tuple[list[ImageEntry], list[NDArray[np.int64]]]:
    """All images with distinct ids, and where each draft's images went: -1 for one that an earlier split has."""
    entries: list[ImageEntry] = []
    positions = []
    for draft in drafts:
        earlier = {entry.path for entry in entries}
        is_new = np.array([entry.path not in earlier for entry in draft.images], bool)
        positions.append(np.where(is_new, len(entries) + np.cumsum(is_new) - 1, -1))
        entries += [entry for entry in draft.images if entry.path not in earlier]
    # Each split of an export counts its images from the start, and may reuse their names too.
    if len({entry.name for entry in entries}) < len({entry.path for entry in entries}):
        entries = [entry._replace(name=name_within(entry.path, path)) for entry in entries]
    if len({str(entry.id) for entry in entries if entry.id is not None}) < len(entries):
        entries = [entry._replace(id=number) for number, entry in enumerate(entries, start=1)]
    return entries, positions


def _image_set(entries: Sequence[ImageEntry], probe: ImageProbe) -> ImageSet:
    return ImageSet(
        tuple(entry.path for entry in entries),
        tuple(entry.name for entry in entries),
        tuple(entry.id for entry in entries if entry.id is not None),
        np.array([probe.facts[entry.path][:2] for entry in entries], np.int64).reshape(-1, 2),
    )


def _image_problems(draft: Draft, probe: ImageProbe) -> list[str]:
    problems = []
    for entry in draft.images:
        if entry.path in probe.failures:
            if os.path.lexists(entry.path):
                problems.append(probe.failures[entry.path])
            else:
                problems.append(
                    f"{entry.label_file or entry.path}: the image '{entry.name}' is missing. "
                    f"Put it at {entry.path}, or remove its labels."
                )
            continue
        facts = probe.facts[entry.path]
        if entry.declared_size not in (None, facts[:2]) and not labelled_as_stored(entry, facts):
            height, width = entry.declared_size or (0, 0)
            problems.append(
                f"{entry.label_file}: '{entry.name}' is declared as {width}x{height}, but the image is "
                f"{facts.width}x{facts.height}. Use the image that was labelled, or correct its size and its boxes."
            )
    return problems


def _notice_lookalike_names(names: Sequence[str], path: Path, notify: Notify) -> None:
    spellings = defaultdict(list)
    for name in names:
        spellings["".join(fold(name).replace("_", " ").replace("-", " ").split())].append(name)
    if alike := [f"({quoted(group)})" for group in spellings.values() if len(group) > 1]:
        notify(f"{path}: these classes differ only in spelling: {some(alike)}. Merge them with --class-map OLD=NEW.")
