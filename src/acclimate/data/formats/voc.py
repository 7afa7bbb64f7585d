"""Pascal VOC data sets, with splits as folders or as lists under `ImageSets`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from acclimate.data.draft import Layout
from acclimate.data.finder import ImageFinder
from acclimate.data.folders import fold, is_image, list_files, name_within
from acclimate.data.formats import per_image
from acclimate.data.formats.class_lists import declare_classes
from acclimate.data.formats.per_image import FileFormat, Pair
from acclimate.data.formats.voc_labels import read_file, stated_image
from acclimate.data.label_files import read_lines
from acclimate.data.messages import count, some
from acclimate.data.splits import SPLITS, Split, split_called
from acclimate.errors import InputError


def find_layout(label_files: Sequence[Path], finder: ImageFinder, path: Path) -> Layout:
    pairs = per_image.pair_files(label_files, finder, stated_image)
    homes = {folder: _home(folder) for folder in {file.parent for file in label_files}}
    lists = {home: _split_lists(home) for home in set(homes.values()) if home is not None and path.is_dir()}
    listed: dict[Path, list[Pair]] = defaultdict(list)
    loose: list[Pair] = []
    for file, pair in zip(label_files, pairs, strict=True):
        home = homes[file.parent]
        (listed[home] if home is not None and lists.get(home) else loose).append(pair)

    groups, notices = per_image.group_by_folder(loose, finder, path) if loose else ({}, [])
    for home, own in listed.items():
        by_split = {split: _listed_pairs(files, own, home, finder) for split, files in lists[home].items()}
        if "train" in by_split and all(file.stem.lower() == "trainval" for file in lists[home]["train"]):
            validation = set(by_split.get("val", ()))
            by_split["train"] = [pair for pair in by_split["train"] if pair not in validation] or by_split["train"]
        for split, members in by_split.items():
            groups.setdefault(split, []).extend(members)
        used = {pair for members in by_split.values() for pair in members}
        if unlisted := [pair.label_file for pair in own if pair not in used]:
            notices.append(
                f"Left out {count(len(unlisted), 'label file')} that no split in ImageSets lists ({some(unlisted)})."
            )
    ordered = {split: groups[split] for split in SPLITS if groups.get(split)}
    if not ordered:
        raise InputError(f"{path}: the lists under ImageSets are empty. Fill or remove them.")
    return per_image.build_layout(_format(finder.folder), ordered, finder.folder, notices)


def find_list_layout(image_list: Path) -> Layout:
    """The images that one file under `ImageSets` lists."""
    home = next(folder for folder in image_list.parents if folder.name == "ImageSets").parent
    finder = ImageFinder(home)
    label_files = [file for file in list_files(home / "Annotations") if file.suffix.lower() == ".xml"]
    pairs = per_image.pair_files(label_files, finder, stated_image)
    groups: dict[Split, list[Pair]] = {"train": _listed_pairs([image_list], pairs, home, finder)}
    return per_image.build_layout(_format(home), groups, home, [])


def _format(folder: Path) -> FileFormat:
    return FileFormat("Pascal VOC", "object {}", read_file, partial(declare_classes, folder))


def _home(label_folder: Path) -> Path | None:
    """The folder that holds `Annotations`, and may hold `ImageSets`."""
    return next(
        (folder.parent for folder in (label_folder, *label_folder.parents) if folder.name == "Annotations"), None
    )


def _split_lists(home: Path) -> dict[Split, list[Path]]:
    """The lists of each split, without VOC's lists per class. CVAT's `default` counts as training beside a split."""
    files = sorted((home / "ImageSets/Main").glob("*.txt")) or sorted((home / "ImageSets").glob("*.txt"))
    lists: dict[Split, list[Path]] = {}
    for file in files:
        if split := split_called(file.stem):
            lists.setdefault(split, []).append(file)
    if lists and (default := [file for file in files if file.stem == "default"]):
        lists.setdefault("train", []).extend(default)
    if train := [file for file in lists.get("train", ()) if file.stem.lower() != "trainval"]:
        lists["train"] = train
    return lists


def _listed_pairs(lists: Sequence[Path], pairs: Sequence[Pair], home: Path, finder: ImageFinder) -> list[Pair]:
    labels = home / "Annotations"
    by_name = {fold(name_within(pair.label_file or pair.image, labels)): pair for pair in pairs}
    listed = []
    for file in lists:
        for line, text in read_lines(file):
            name = text.strip('"').replace("\\", "/")
            name = name.rpartition(".")[0] if is_image(Path(name)) and fold(f"{name}.xml") not in by_name else name
            if pair := by_name.get(fold(f"{name}.xml")):
                listed.append(pair)
            elif len(images := finder.by_stem(labels / f"{name}.xml")) == 1:
                listed.append(Pair(images[0], None))
            else:
                listed.append(Pair(file, None, f"{file}, line {line}: no image is called '{text}'. Remove the line."))
    return listed
