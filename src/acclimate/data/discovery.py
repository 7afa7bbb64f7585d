"""Finding a data set's format and splits from its path."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acclimate.data.draft import Draft, ImageEntry, Layout
from acclimate.data.file_kinds import Kind, kind_of, label_files_by_kind
from acclimate.data.finder import ImageFinder, finder_for
from acclimate.data.folders import is_image, list_files, name_within, similar_path
from acclimate.data.formats import (
    box_table,
    cityscapes,
    class_folders,
    class_table,
    coco,
    labelme,
    listed_classes,
    table,
    voc,
    yolo,
)
from acclimate.data.formats.class_lists import is_class_list
from acclimate.data.formats.image_classes import NotClasses
from acclimate.data.formats.yolo_folders import LABEL_FILES, label_folder
from acclimate.data.formats.yolo_labels import starts_like_labels
from acclimate.data.messages import count, some
from acclimate.errors import InputError

UNLABELLED = "images without labels"

_OTHER_LABEL_SUFFIXES = (".json", ".jsonl", ".xml", ".csv")
_OTHER_IMAGE_SUFFIXES = (".heic", ".heif", ".avif", ".gif", ".jp2", ".jxl", ".dng", ".cr2", ".nef", ".arw", ".dcm")


def find_layout(path: Path) -> Layout:
    """The layout of a label file, a data set's folder or one image. The path is absolute."""
    if path.is_dir():
        return _folder_layout(path)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file or folder.{similar_path(path) or ' Check the path.'}")
    return _file_layout(path)


def find_images(path: Path) -> Layout:
    """Like `find_layout`, but a folder with images is taken as those images, whatever labels lie among them."""
    if path.is_dir() and any(map(is_image, files := list_files(path))):
        return _unlabelled(files, path)
    return find_layout(path)


def _file_layout(file: Path) -> Layout:
    suffix = file.suffix.lower()
    if is_image(file):
        return _unlabelled([file], file.parent)
    if suffix in (".yaml", ".yml"):
        return yolo.find_config_layout(file)
    if suffix == ".xml":
        return voc.find_layout([file], finder_for(file), file)
    if suffix == ".json":
        if kind_of(file) is Kind.LABELME:
            return labelme.find_layout([file], finder_for(file), file)
        return coco.find_layout([file], file.parent)
    if suffix in table.SUFFIXES and box_table.is_box_table(table.peek_table(file)):
        return box_table.find_layout(file)
    if suffix in table.SUFFIXES or (suffix == ".txt" and listed_classes.holds_classes(file)):
        return listed_classes.find_layout(file)
    if is_class_list(file) or suffix == ".data":
        return _folder_layout(file.parent)
    if suffix == ".txt":
        if "ImageSets" in file.parts[-3:]:
            return voc.find_list_layout(file)
        if yolo.is_image_list(file):
            return yolo.find_list_layout(file)
        if (finder := finder_for(file)).by_stem(file) or starts_like_labels(file):
            return yolo.find_folder_layout([file], finder, file)
    remedy = "Unpack it first" if suffix in (".zip", ".tar", ".gz", ".tgz", ".7z") else "Convert it"
    raise InputError(
        f"{file}: neither labels in COCO, YOLO, Pascal VOC, labelme or CSV form nor a JPEG, PNG, TIFF, BMP or WebP "
        f"image. {remedy}."
    )


def _folder_layout(folder: Path) -> Layout:
    files = list_files(folder)
    finder = finder_for(folder, files)
    found = label_files_by_kind(files, finder)
    if not found:
        return _layout_without_label_files(files, folder)
    kind, *others = found
    layout = _layout_of_kind(kind, found[kind], files, finder, folder)
    for other in others:
        if other is not Kind.SAVED_COPY:
            layout = _with_notice(
                layout,
                f"{folder}: read its {kind.value} labels, not the {other.value} ones, such as {found[other][0]}. "
                "To use those, pass their file or folder.",
            )
    return layout


def _layout_without_label_files(files: list[Path], folder: Path) -> Layout:
    """The labels may lie beside the folder, give one class an image, or be absent."""
    if (mirror := label_folder(folder)) and any(map(starts_like_labels, mirror.rglob(LABEL_FILES))):
        return yolo.find_list_layout(folder)
    if city_layout := cityscapes.find_layout(files, folder):
        return city_layout
    layout = _unlabelled(files, folder)
    if cityscapes.images_among(files):
        return _with_notice(layout, "For the labels of these Cityscapes images, put gtFine beside leftImg8bit.")
    try:
        if classified := _classification_layout(files, folder):
            return replace(classified, notices=(*layout.notices, *classified.notices))
    except NotClasses as doubt:
        return replace(layout, doubt=str(doubt))
    if beside := next(filter(Path.is_file, (Path(f"{folder}{suffix}") for suffix in _OTHER_LABEL_SUFFIXES)), None):
        layout = replace(layout, doubt=f"Did you mean {beside.name}, which lies beside this folder?")
    if unknown := [file for file in files if file.suffix.lower() in _OTHER_LABEL_SUFFIXES]:
        return _with_notice(layout, f"Found no labels of a known form in {some(unknown)}.")
    return layout


def _classification_layout(files: list[Path], folder: Path) -> Layout | None:
    """From lists and CSV files, else from the names of folders. Raises NotClasses where they are in doubt or differ."""
    if label_files := listed_classes.label_files_among(files, folder):
        return listed_classes.find_folder_layout(label_files, files, folder)
    for file in files:
        if file.suffix.lower() in table.SUFFIXES and not class_table.is_predictions(start := table.peek_table(file)):
            class_table.require_no_boxes(start, file)
    return class_folders.find_layout(files, folder)


def _layout_of_kind(kind: Kind, own: list[Path], files: list[Path], finder: ImageFinder, folder: Path) -> Layout:
    if kind is Kind.YOLO_CONFIG:
        top = min(len(file.parts) for file in own)
        configs = [file for file in own if len(file.parts) == top]
        configs = [file for file in configs if file.stem in ("data", "dataset")] or configs
        if len(configs) > 1:
            raise InputError(f"{folder}: it holds several YOLO files ({some(configs)}). Pass the one that you mean.")
        return yolo.find_config_layout(configs[0])
    if kind is Kind.YOLO_LABELS:
        return yolo.find_folder_layout(files, finder, folder)
    if kind in (Kind.COCO, Kind.SAVED_COPY):
        return coco.find_layout(own, folder)
    # A label file too damaged to be recognised must be reported, or its image would pass as having no objects.
    recognised, places = set(own), {(file.parent, file.suffix.lower()) for file in own}
    label_files = [
        file
        for file in files
        if file in recognised or ((file.parent, file.suffix.lower()) in places and finder.by_stem(file))
    ]
    return (voc.find_layout if kind is Kind.VOC else labelme.find_layout)(label_files, finder, folder)


def _unlabelled(files: Sequence[Path], folder: Path) -> Layout:
    draft = Draft(images=[ImageEntry(file, name_within(file, folder)) for file in files if is_image(file)])
    layout = Layout(UNLABELLED, {"train": lambda with_labels: draft}, task=None)
    if foreign := [file for file in files if file.suffix.lower() in _OTHER_IMAGE_SUFFIXES]:
        return _with_notice(
            layout,
            f"Skipped {count(len(foreign), 'image')} in other formats ({some(foreign)}). Save them as JPEG or PNG.",
        )
    return layout


def _with_notice(layout: Layout, notice: str) -> Layout:
    return replace(layout, notices=(*layout.notices, notice))
