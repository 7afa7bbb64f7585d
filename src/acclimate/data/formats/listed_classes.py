"""Classification sets whose labels are in `path label` lists or CSV files."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from acclimate.data.draft import Layout
from acclimate.data.folders import fold, is_image, is_image_name
from acclimate.data.formats import class_folders, class_table, one_hot, table
from acclimate.data.formats.image_classes import Label, Line, NotClasses, build_layout
from acclimate.data.formats.label_lists import is_label_list, read_list
from acclimate.data.formats.listed_images import domain_of, locate
from acclimate.data.formats.numbered_classes import name_classes
from acclimate.data.messages import count, some
from acclimate.data.splits import Split, group_by_split, split_of_folders, split_of_name
from acclimate.errors import InputError

_NOT_LABELS = re.compile(r"readme|licen[cs]e|credits|notes|submission")


def holds_classes(file: Path, stems: Collection[str] = ()) -> bool:
    """Whether a text or CSV file gives images their classes. `stems` are those of the images around it."""
    if one_hot.is_one_hot(file):
        return True
    if not _is_table(file):
        return is_label_list(file)
    start = table.peek_table(file)
    column = class_table.file_column(start)
    if column is None or table.has_boxes(start):
        return False
    lists_images = any(map(is_image_name, start.column(column))) or start.header[column] not in ("id", "name")
    lists_images = lists_images or class_table.has_image_ids(start, column, stems)
    is_bare_pair = not start.header and all(sum(map(bool, cells)) == 2 for _, cells in start.rows)
    return lists_images and (class_table.has_class_column(start) or is_bare_pair)


def label_files_among(files: Sequence[Path], folder: Path) -> list[Path]:
    """A folder's lists and CSV files of classes. Predictions that were saved there are not its labels."""
    stems = {file.stem for file in files if is_image(file)}
    candidates = [
        file
        for file in files
        if file.suffix.lower() in table.SUFFIXES or (file.suffix.lower() == ".txt" and file.stem not in stems)
    ]
    candidates = [file for file in candidates if not _NOT_LABELS.search(fold(file.stem))]
    domain_lists = (above / f"{folder.name}List.txt" for above in (folder.parent / "list", folder.parent))
    found = [
        file
        for file in candidates
        if holds_classes(file, stems) and not class_table.is_predictions(table.peek_table(file))
    ]
    return found or [file for file in domain_lists if file.is_file() and holds_classes(file)][:1]


def find_folder_layout(label_files: Sequence[Path], files: Sequence[Path], folder: Path) -> Layout:
    """One file per split. Raises NotClasses for files that compete, since one may hold the target's labels."""

    def split_of(file: Path) -> Split | None:
        return split_of_name(file.stem) or split_of_folders(file.parts[len(folder.parts) : -1])

    groups = group_by_split(label_files, split_of)
    for group in groups.values():
        if len(group) > 1:
            raise NotClasses(f"{folder} holds several lists of classes ({some(group)}). Pass the one that you mean.")
    labels, notices = [], []
    for split, (file,) in groups.items():
        try:
            labels += locate(_read(file, split), file)
        except NotClasses as doubt:
            if split != "test" or len(groups) == 1:
                raise
            notices.append(f"Left out the test split. {doubt}")
    if not domain_of(label_files[0]):  # ImageCLEF-DA's folders are not its classes.
        class_folders.require_agreement(name_classes(labels, label_files[0])[0], files, folder)
    if apart := sorted(set(filter(is_image, files)) - {label.image for label in labels}):
        notices.append(f"Left out {count(len(apart), 'image')} not listed in {some(label_files)} ({some(apart)}).")
    return replace(_layout(labels, label_files[0]), notices=tuple(notices))


def find_layout(file: Path) -> Layout:
    """A table whose classes are in doubt still lists its images."""
    split = split_of_name(file.stem) or "train"
    try:
        return _layout(locate(_read(file, split), file), file)
    except NotClasses as doubt:
        content = table.read_table(file)
        columns = class_table.Columns(class_table.file_column(content) or 0)
        lines = {line.image: line for line in class_table.read_lines(content, columns, file, split)}
        return replace(_layout(locate(list(lines.values()), file), file), task=None, doubt=str(doubt))


def _is_table(file: Path) -> bool:
    """Spreadsheets save tables as .txt too, and scripts save lists as .csv."""
    start = table.peek_table(file)
    if file.suffix.lower() in table.SUFFIXES:
        return class_table.file_column(start) is not None or not is_label_list(file)
    return len(start.header) > 1 and class_table.has_class_column(start)


def _read(file: Path, split: Split) -> list[Line]:
    if not _is_table(file):
        return list(read_list(file, split))
    content = table.read_table(file)
    if one_hot.is_one_hot(file):
        return list(one_hot.read_lines(content, file, split))
    if not content.rows:
        raise InputError(f"{file}: it lists no images. Give one row for each image, with its file and its class.")
    return list(class_table.read_lines(content, class_table.find_columns(content, file), file, split))


def _layout(labels: Sequence[Label], file: Path) -> Layout:
    named, class_ids, notices = name_classes(labels, file)
    folders = {os.path.dirname(label.image) for label in labels if label.image}  # noqa: PTH120 - faster than Path
    folder = Path(os.path.commonpath([file.parent, *folders]))
    format_name = "CSV" if file.suffix.lower() in table.SUFFIXES else "a list of paths and labels"
    return build_layout(format_name, named, class_ids, folder, notices)
