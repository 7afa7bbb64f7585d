"""What the formats with one class per image share: from each image's label to the drafts of the splits."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from acclimate.data.draft import Draft, ImageEntry, Layout
from acclimate.data.folders import name_within, number_images
from acclimate.data.messages import count, some
from acclimate.data.splits import Split, group_by_split

_WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)


class NotClasses(Exception):
    """Why something that might give classes is not taken to, and what to do about it."""


class Line(NamedTuple):
    """One line of a list or a CSV file, with its image and its label as they are written."""

    file: Path
    number: int
    image: str
    label: str
    split: Split
    problem: str | None = None


class Label(NamedTuple):
    """An image and its class, if it has one. `image` is None if it was not found, and then `problem` says why."""

    image: Path | None
    name: str | None
    split: Split
    file: Path | None = None
    line: int = 0
    problem: str | None = None


def build_layout(
    format_name: str, labels: Sequence[Label], class_ids: Mapping[str, int], folder: Path, notices: Sequence[str]
) -> Layout:
    """Images are named from `folder`, and put in the order of their paths, so that a list's own order tells nothing.

    The notices are about the labels, and are given only where these are read.
    """
    ids = number_images(label.image for label in labels if label.image)
    first_labels = {label.image: label for label in reversed(labels) if label.name is not None}

    def read(split: Split, own: Sequence[Label], with_labels: bool) -> Draft:
        draft = Draft("line {}", fractional=True, task="classification")
        found = {label.image: label for label in reversed(own) if label.image}
        for image in sorted(found, key=ids.__getitem__):
            label = found[image]
            row = draft.add_image(ImageEntry(image, name_within(image, folder), label.file, ids[image]))
            if with_labels and label.name is not None:
                draft.add_box(row, label.line, label.name, _WHOLE_IMAGE)
        lost = [label for label in own if label.image is None]
        if repeats := [label.image for label in own if label.image and found[label.image] is not label]:
            draft.notices.append(f"Passed over {count(len(repeats), 'repeated line')}, for {some(repeats)}.")
        if not with_labels:
            if lost:
                first = f"{lost[0].file}, line {lost[0].line}: {lost[0].problem}"
                draft.notices.append(f"Skipped {count(len(lost), 'image')} that could not be found, such as: {first}")
        elif any(label.name is not None for label in own):
            draft.category_ids.update(class_ids)
            draft.notices += notices
            for label in own:
                if problem := label.problem or _contradiction(label, first_labels.get(label.image, label)):
                    draft.add_problem(label.file, label.line, problem)
        else:
            draft.images.clear()
            draft.notices.append(f"{folder}: the images of its {split} split have no classes, so they are left out.")
        return draft

    groups = group_by_split(labels, lambda label: label.split)
    readers = {split: partial(read, split, own) for split, own in groups.items()}
    return Layout(format_name, dict(readers), task="classification")


def _contradiction(label: Label, first: Label) -> str | None:
    if label.name is None:
        return "the image has no class. Give it one, or remove the line."
    if label.name != first.name:
        place = f"line {first.line}" + ("" if first.file == label.file else f" of {first.file}")
        return f"{label.image} is '{label.name}' here, but '{first.name}' on {place}. Keep one class for each image."
    return None
