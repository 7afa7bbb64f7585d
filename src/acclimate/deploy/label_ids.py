"""A COCO results list has no names, so it takes the image and class ids of the labels that it will be scored on."""

from collections.abc import Sequence
from pathlib import Path

from acclimate.data.assembly import list_entries
from acclimate.data.classes import merge_categories
from acclimate.data.data_set import DataSet
from acclimate.data.draft import ImageEntry
from acclimate.data.messages import Notify, count, quoted, some
from acclimate.data.probing import ImageProbe
from acclimate.data.reading import list_image_entries, task_of
from acclimate.data.records import Category
from acclimate.data.splits import Split

_SCORED_SPLITS: tuple[Split, ...] = ("test", "val")


def as_in_labels(
    path: Path, classes: Sequence[Category], notify: Notify
) -> tuple[list[ImageEntry], Sequence[Category | None]]:
    """The images that `evaluate` would score, and `classes` with the labels' ids: None for one that they lack."""
    if task_of(path) != "detection":
        entries = list_image_entries(path, notify)
        notify(f"{path}: no labels of boxes were found, so images are numbered from 1. For their ids, pass the labels.")
        return entries, classes
    data_set = DataSet(path, {}, ImageProbe(), notify)
    splits = data_set.splits
    if len(splits) > 1 and (scored := next(filter(data_set.is_labelled, _SCORED_SPLITS), None)):
        notify(f"{path}: took its {scored} split, as `evaluate` does. For another, pass that split's labels.")
        splits = [scored]
    drafts = [data_set.draft(split) for split in splits]
    entries = list_entries(drafts, data_set.path, notify)
    declared = (item for draft in drafts for item in draft.classes().items())
    theirs = {category.name: category for category in merge_categories(declared, {})}
    absent = [category.name for category in classes if category.name not in theirs]
    if len(absent) == len(classes):
        notify(f"{path} has none of the model's classes ({quoted(absent)}), so they keep their own ids.")
        return entries, classes
    if absent:
        notify(f"{path} has no id for {quoted(absent)}, so those boxes are left out. --format coco keeps them.")
    return entries, [theirs.get(category.name) for category in classes]


def notice_stored_frames(entries: Sequence[ImageEntry], sizes: Sequence[list[int]], notify: Notify) -> None:
    """`sizes` are the upright heights and widths. Only entries from `as_in_labels` have a declared one."""
    pairs = zip(entries, sizes, strict=True)
    if turned := [
        entry for entry, (height, width) in pairs if height != width and entry.declared_size == (width, height)
    ]:
        notify(
            f"{turned[0].label_file}: its boxes ignore the EXIF turn of {count(len(turned), 'image')} "
            f"({some(entry.name for entry in turned)}), and the results are upright. `evaluate` allows for that. "
            "For any other evaluator, write upright labels with `acclimate check --save-coco`."
        )
